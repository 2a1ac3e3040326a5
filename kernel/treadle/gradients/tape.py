"""Recording launches, and running them backwards."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from treadle import recording
from treadle.arrays.api import clone, copy
from treadle.arrays.array import array
from treadle.errors import LaunchError
from treadle.gradients.adjoint_launch import held_arrays, run_adjoint
from treadle.gradients.drawing import Step, draw
from treadle.gradients.kernels.copying import copy_elements
from treadle.runtime.launch import BoundLaunch, bind
from treadle.runtime.overlap import address_range, may_overlap
from treadle.types.structs import StructBase


@dataclass
class _Reader:
    originals: Sequence[array]
    values: list[array]
    """What was read: the originals, or copies once those have changed."""
    lost: list[array] = field(default_factory=list, kw_only=True)
    """Held arrays that changed afterwards. They cannot be swapped for copies."""


@dataclass
class _RecordedLaunch(_Reader):
    bound: BoundLaunch
    held: Sequence[array]
    retained: Sequence[int] = ()

    def __post_init__(self) -> None:
        self.descriptions = [each._fields for each in self.originals]

    def backward(self) -> None:
        name = self.bound.instance.kernel.key
        if not self.bound.instance.kernel._enable_backward:
            warnings.warn(f"{name} has enable_backward=False, so no gradient passes through it", stacklevel=3)
        elif any(each._fields != fields for each, fields in zip(self.originals, self.descriptions, strict=True)):
            raise LaunchError(f"an array that {name} used has been resized or retyped since")
        elif self.lost:
            raise LaunchError(f"{name} may read an array through a mesh or a struct, and that array has changed since")
        else:
            run_adjoint(
                self.bound._replace(arrays=self.values),
                [each.grad for each in self.originals],
                self.held,
                self.retained,
            )


class Tape:
    """Records the launches and copies made inside `with tape:`, so that `backward` can find gradients.

    An array that a recorded launch read is copied just before anything on the tape overwrites it.
    """

    def __init__(self) -> None:
        self.gradients: dict[Any, Any] = {}
        """The gradient of each array and struct that was used."""
        self.launches: list[Step] = []
        self._scopes: list[str] = []
        self._readers: dict[tuple[int, int], list[tuple[_Reader, int | array]]] = {}
        """By their range of memory, the values that are still needed: an argument's number, or a held array."""

    def __enter__(self) -> Self:
        if recording.state.tape is not None:
            raise RuntimeError("another tape is already recording on this thread")
        recording.state.tape = self
        return self

    def __exit__(self, *exception: object) -> None:
        recording.state.tape = None

    def backward(self, loss: array | None = None, grads: Mapping[array, array] | None = None) -> None:
        """Add to each array's `grad` the gradient of `loss`, an array of one number, or of outputs weighted by `grads`.

        The gradient of an array that was stored to is used up, and left zero, unless it has `retain_grad`.
        """
        with recording.paused():
            if loss is not None:
                if loss.size != 1 or loss.dtype._shape_ or loss.grad is None:
                    raise ValueError("a loss is an array of one number, made with requires_grad=True")
                loss.grad.fill_(1)
            for output, weights in (grads or {}).items():
                if output.grad is None:
                    raise ValueError("an output that is given a gradient must be made with requires_grad=True")
                copy(output.grad, weights)
            self.gradients = {each: self.get_adjoint(each) for each in self.gradients}
            for step in reversed(self.launches):
                step.backward()

    def zero(self) -> None:
        """Set to zero the gradient of everything that was used."""
        with recording.paused():
            for each in {*self.gradients, *(x for step in self.launches for x in (*step.reads, *step.writes))}:
                if isinstance(each, array) and each.grad is not None:
                    each.grad.zero_()

    def reset(self) -> None:
        """Zero the gradients, and forget what was recorded."""
        self.zero()
        self.launches, self._scopes, self._readers = [], [], {}

    def record_func(self, backward: Callable[[], None], arrays: Sequence[array]) -> None:
        """Record an operation of your own. `backward` must pass gradients between the `grad` of these arrays."""
        if any(each.grad is None for each in arrays):
            raise ValueError("each array of a recorded function must be made with requires_grad=True")
        self._record(getattr(backward, "__name__", "function"), backward, arrays, ())

    def record_scope_begin(self, scope_name: str, metadata: object = None) -> None:
        """Group what follows, in the drawing, until `record_scope_end`."""
        self._scopes.append(scope_name)

    def record_scope_end(self, remove_scope_if_empty: bool = True) -> None:
        self._scopes.pop()

    def visualize(
        self,
        filename: str | Path | None = None,
        simplify_graph: bool = True,
        array_labels: Mapping[array, str] | None = None,
    ) -> str:
        """The flow of data in Graphviz's DOT language. `simplify_graph` draws repeats of one step as one."""
        text = draw(self.launches, array_labels or {}, simplify_graph)
        if filename is not None:
            Path(filename).write_text(text, encoding="utf-8")
        return text

    def get_adjoint(self, value: Any) -> Any:
        """An array's gradient, or a struct that holds those of a struct's arrays."""
        if not isinstance(value, StructBase):
            return getattr(value, "grad", None)
        adjoint = type(value)()
        for name in value._members_:
            if (gradient := self.get_adjoint(getattr(value, name))) is not None:
                setattr(adjoint, name, gradient)
        return adjoint

    def _record(self, name: str, backward: Callable[[], None], reads: Sequence[array], writes: Sequence[array]) -> None:
        self.launches.append(Step(name, backward, reads, writes, tuple(self._scopes)))
        self.gradients.update({each: each.grad for each in (*reads, *writes) if each.grad is not None})

    def record_launch(self, launch: BoundLaunch) -> None:
        lowered = launch.instance.lowered()
        effects, bases = lowered.effects, [each.data for each in lowered.arrays[: len(launch.arrays)]]
        record = _RecordedLaunch(launch.arrays, list(launch.arrays), launch._replace(arguments=()), held_arrays(launch))
        reads = [at for at, base in enumerate(bases) if base in effects.read]
        writes = [each for each, base in zip(launch.arrays, bases, strict=True) if base in effects.written]
        record.retained = [
            at for at, base in enumerate(bases) if base in effects.keep_gradients and self._is_new(launch.arrays[at])
        ]
        self._watch(record, reads)
        for each in writes:
            self.about_to_write(each)
        # The gradient of a minimum or a maximum needs the array as the launch leaves it.
        self._watch(record, [at for at, base in enumerate(bases) if base in effects.extremes])
        self._watch(record, [each for each in record.held if each.grad is not None])
        self._record(
            launch.instance.kernel.key, record.backward, [*(launch.arrays[at] for at in reads), *record.held], writes
        )
        self.gradients.update(
            {each: self.get_adjoint(each) for each in launch.arguments if isinstance(each, StructBase)}
        )
        self.gradients.update({each: each.grad for each in launch.arrays if each.grad is not None})

    def _is_new(self, values: array) -> bool:
        return not any(may_overlap(values, each) for step in self.launches for each in (*step.reads, *step.writes))

    def record_operation(
        self, name: str, backward: Callable[[Sequence[array]], None], reads: Sequence[array], target: array
    ) -> None:
        record = _Reader(reads, list(reads))
        self._watch(record, range(len(reads)))
        self.about_to_write(target)
        self._record(name, lambda: backward(record.values), reads, [target])

    def _watch(self, record: _Reader, needed: Sequence[int | array]) -> None:
        for each in needed:
            values = record.originals[each] if isinstance(each, int) else each
            self._readers.setdefault(address_range(values), []).append((record, each))

    def about_to_write(self, target: array) -> None:
        start, end = address_range(target)
        copies: dict[tuple[Any, ...], array] = {}
        for span in [span for span in self._readers if span[0] < end and start < span[1]]:
            for record, needed in self._readers.pop(span):
                if not isinstance(needed, int):
                    record.lost += [needed] * may_overlap(needed, target)
                    continue
                values = record.originals[needed]
                key = (values._fields, values.dtype)
                if key not in copies:
                    with recording.paused():
                        copies[key] = clone(values, requires_grad=False)
                record.values[needed] = copies[key]

    def record_overwrite(self, target: array) -> None:
        self.about_to_write(target)
        if target.grad is not None and not target.retain_grad:
            self._record("fill", lambda: _gradient(target).zero_(), (), [target])

    def record_copy(self, target: array, source: array) -> None:
        def backward() -> None:
            taken = clone(_gradient(target), source.device).flatten()
            if not target.retain_grad:
                _gradient(target).zero_()
            if source.grad is not None:
                # The adjoint of a kernel that copies adds one gradient to the other, for any type of element.
                total = clone(source.grad).flatten()
                run_adjoint(bind(copy_elements, total.size, [total, taken], total.device), [total, taken], ())
                copy(source.grad, total.reshape(source.shape))

        self.about_to_write(target)
        if target.grad is not None:
            self._record("copy", backward, [source], [target])


def _gradient(values: array) -> array:
    assert values.grad is not None
    return values.grad
