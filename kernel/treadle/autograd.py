"""Jacobians of kernels and of functions that launch them, and checks of gradients against finite differences."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from treadle.algorithms.tape.footprint import footprint_of
from treadle.algorithms.tape.history import put, snapshot
from treadle.algorithms.tape.tape import Tape
from treadle.base import recording
from treadle.memory.array import array
from treadle.memory.devices import Device
from treadle.memory.host_memory import HostArray
from treadle.runtime.kernel import Kernel
from treadle.runtime.launch import BoundLaunch, launch, run
from treadle.types.scalars import FLOAT_TYPES

__all__ = ["gradcheck", "gradcheck_tape", "jacobian", "jacobian_fd", "jacobian_plot"]

Mask = Sequence[tuple[int | str, int | str]] | None
Jacobians = dict[tuple[int, int], HostArray]


class _Subject(NamedTuple):
    name: str
    evaluate: Callable[[], Sequence[Any]]
    """Gives the outputs."""
    inputs: Sequence[Any]
    input_names: Sequence[str]
    output_names: Sequence[str]
    restored: Sequence[Any]
    """What each evaluation must find as it was."""
    mask: Mask

    def pairs(self, outputs: Sequence[Any]) -> list[tuple[int, int]]:
        pairs = [(i, o) for i, a in enumerate(self.inputs) for o, b in enumerate(outputs) if _varies(a) and _varies(b)]
        if not self.mask:
            return pairs
        asked = {(_place(i, self.input_names), _place(o, self.output_names)) for i, o in self.mask}
        return [pair for pair in pairs if pair in asked]


def _varies(value: Any) -> bool:
    return isinstance(value, array) and value.requires_grad and getattr(value.dtype, "_scalar_", None) in FLOAT_TYPES


def _place(key: int | str, names: Sequence[str]) -> int:
    if isinstance(key, str) and key not in names:
        raise ValueError(f"the mask names {key}, which is not one of: {', '.join(names)}")
    return names.index(key) if isinstance(key, str) else key


def _subject(
    function: Any, dim: Any, inputs: Any, outputs: Any, mask: Mask, restore_inputs: bool, **options: Any
) -> _Subject:
    inputs, outputs = list(inputs or ()), list(outputs or ())
    if not any(map(_varies, inputs)):
        raise ValueError("a Jacobian needs an input that is an array of floats with requires_grad=True")
    if not isinstance(function, Kernel):

        def call() -> Sequence[Any]:
            result = function(*inputs)
            return outputs if result is None else result if isinstance(result, list | tuple) else [result]

        names, restored = list(inspect.signature(function).parameters), inputs * restore_inputs + outputs
        return _Subject(getattr(function, "__name__", "the function"), call, inputs, names, (), restored, mask)
    if dim is None or not any(map(_varies, outputs)):
        raise ValueError("a kernel's Jacobian needs dim, and an output with requires_grad=True")
    options["device"] = options["device"] or next(filter(_varies, inputs)).device

    def evaluate() -> Sequence[Any]:
        launch(function, dim, inputs, outputs, **options)
        return list(outputs)

    names, split = [each.name for each in function._definition.parameters], len(inputs)
    return _Subject(function.key, evaluate, inputs, names[:split], names[split:], inputs + outputs, mask)


def _recorded_subject(bound: BoundLaunch, mask: Mask) -> _Subject:
    """A tape does not know which arguments were called outputs, so they are those that the kernel writes."""
    footprint, kernel = footprint_of(bound.instance), bound.instance.kernel
    written = {id(bound.arrays[at]) for at in footprint.written}
    read = {id(bound.arrays[at]) for at in footprint.read}
    named = [(each.name, value) for each, value in zip(kernel._definition.parameters, bound.arguments, strict=True)]
    ins = {name: value for name, value in named if id(value) in read or id(value) not in written}
    outs = {name: value for name, value in named if id(value) in written}

    def evaluate() -> Sequence[Any]:
        (recording.state.tape.record_launch if recording.state.tape else run)(bound)
        return list(outs.values())

    return _Subject(kernel.key, evaluate, list(ins.values()), list(ins), list(outs), bound.arrays, mask)


@contextmanager
def _restoring(values: Sequence[Any]) -> Iterator[None]:
    kept = [(each, snapshot(each)) for each in values if isinstance(each, array) and not each._read_only]
    try:
        yield
    finally:
        for each, before in kept:
            put(each, before)


def _numbers(values: Any) -> HostArray:
    return np.array(values.numpy(), np.float64).ravel()


def _store(values: Any, numbers: HostArray) -> None:
    values.assign(numbers.reshape(values.shape + values.dtype._shape_))


def _blank(subject: _Subject, outputs: Sequence[Any]) -> Jacobians:
    sizes = {(i, o): (_numbers(outputs[o]).size, _numbers(subject.inputs[i]).size) for i, o in subject.pairs(outputs)}
    return {pair: np.full(shape, np.nan) for pair, shape in sizes.items()}


def _first(most: int, count: int) -> range:
    return range(min(most, count) if most > 0 else count)


@recording.paused()
def _by_adjoints(subject: _Subject, most_outputs: int) -> Jacobians:
    with _restoring(subject.restored):
        with Tape() as tape:
            outputs = subject.evaluate()
        if stopped := [x.instance.kernel.key for x in tape._kernel_launches if not x.instance.kernel._enable_backward]:
            raise ValueError(f"{stopped[0]} has enable_backward=False, so it has no gradient")
        found = _blank(subject, outputs)
        gradients = [each.grad for each in (*subject.inputs, *outputs, *tape.gradients) if _varies(each)]
        with _restoring(gradients):
            for output, count in {o: len(matrix) for (_, o), matrix in found.items()}.items():
                for row in _first(most_outputs, count):
                    for each in gradients:
                        each.zero_()
                    _store(outputs[output].grad, np.eye(1, count, row))
                    tape.backward()
                    for (i, o), matrix in found.items():
                        if o == output:
                            matrix[row] = _numbers(subject.inputs[i].grad)
    return found


@recording.paused()
def _by_differences(subject: _Subject, most_inputs: int, eps: float) -> Jacobians:
    def moved(values: array, start: HostArray, column: int, step: float) -> tuple[float, dict[int, HostArray]]:
        """The number as its type rounds it, and the outputs there."""
        with _restoring([*subject.restored, values]):
            _store(values, np.where(np.arange(len(start)) == column, start + step, start))
            place, outputs = _numbers(values)[column], subject.evaluate()
            return place, {o: _numbers(outputs[o]) for _, o in found}

    with _restoring(subject.restored):
        found = _blank(subject, subject.evaluate())
    for source in dict.fromkeys(i for i, _ in found):
        values = subject.inputs[source]
        start = _numbers(values)
        for column in _first(most_inputs, len(start)):
            (high, above), (low, below) = (moved(values, start, column, step) for step in (eps, -eps))
            if high == low:
                raise ValueError(f"eps={eps} is too small to change {start[column]} in {values!r}")
            for (i, o), matrix in found.items():
                if i == source:
                    matrix[:, column] = (above[o] - below[o]) / (high - low)
    return found


def _as_arrays(subject: _Subject, found: Jacobians) -> dict[tuple[int, int], array]:
    inputs = subject.inputs
    return {(i, o): array(each, inputs[i].dtype._scalar_, device=inputs[i].device) for (i, o), each in found.items()}


class _Check(NamedTuple):
    eps: float
    atol: float
    rtol: float
    raise_exception: bool
    most_inputs: int
    most_outputs: int
    show_summary: bool

    def passes(self, subject: _Subject) -> bool:
        exact = _by_adjoints(subject, self.most_outputs)
        estimated, faults = _by_differences(subject, self.most_inputs, self.eps), []
        for (i, o), matrix in exact.items():
            part = np.ix_(*map(_first, (self.most_outputs, self.most_inputs), matrix.shape))
            ours, theirs = matrix[part], estimated[i, o][part]
            wrong = np.argwhere(~(abs(ours - theirs) <= self.atol + self.rtol * abs(theirs)))
            line = f"{subject.name}: {_label(subject.output_names, o, 'output')} by "
            line += _label(subject.input_names, i, "input")
            if len(wrong):
                at = tuple(wrong[0].tolist())
                line += f" is {ours[at]:g} at {at}, but finite differences give {theirs[at]:g}"
                faults.append(line)
            if self.show_summary:
                print(line if len(wrong) else f"{line} agrees to {abs(ours - theirs).max(initial=0):.2g}")
        if faults and self.raise_exception:
            raise ValueError(f"the gradient check failed for {'; '.join(faults)}")
        return not faults


def _label(names: Sequence[str], at: int, kind: str) -> str:
    return names[at] if at < len(names) else f"{kind} {at}"


def jacobian(
    function: Any,
    dim: int | Sequence[int] | None = None,
    inputs: Sequence[Any] | None = None,
    outputs: Sequence[Any] | None = None,
    input_output_mask: Mask = None,
    device: Device | str | None = None,
    max_blocks: int = 0,
    block_dim: int | None = None,
    max_outputs_per_var: int = -1,
    *,
    restore_inputs: bool = True,
) -> dict[tuple[int, int], array]:
    """A matrix for each (input, output), with a row for each number of the output. Rows left out are NaN."""
    options = {"device": device, "max_blocks": max_blocks, "block_dim": block_dim}
    subject = _subject(function, dim, inputs, outputs, input_output_mask, restore_inputs, **options)
    return _as_arrays(subject, _by_adjoints(subject, max_outputs_per_var))


def jacobian_fd(
    function: Any,
    dim: int | Sequence[int] | None = None,
    inputs: Sequence[Any] | None = None,
    outputs: Sequence[Any] | None = None,
    input_output_mask: Mask = None,
    device: Device | str | None = None,
    max_blocks: int = 0,
    block_dim: int | None = None,
    max_inputs_per_var: int = -1,
    eps: float = 1e-4,
    *,
    restore_inputs: bool = True,
) -> dict[tuple[int, int], array]:
    """`jacobian`, by central differences."""
    options = {"device": device, "max_blocks": max_blocks, "block_dim": block_dim}
    subject = _subject(function, dim, inputs, outputs, input_output_mask, restore_inputs, **options)
    return _as_arrays(subject, _by_differences(subject, max_inputs_per_var, eps))


def jacobian_plot(
    jacobians: Mapping[tuple[int, int], array],
    kernel: Kernel,
    inputs: Sequence[Any] | None = None,
    show_plot: bool = True,
    show_colorbar: bool = True,
    scale_colors_per_submatrix: bool = False,
    title: str | None = None,
    colormap: str = "coolwarm",
    log_scale: bool = False,
) -> Any:
    """A Matplotlib figure of a kernel's Jacobians, with outputs down and inputs across. `inputs` lets it name both."""
    from matplotlib import colors, pyplot

    if not isinstance(kernel, Kernel) or not jacobians:
        raise ValueError("a plot needs a kernel, and at least one of its Jacobians")
    names = [each.name for each in kernel._definition.parameters]
    output_names = names[len(inputs) :] if inputs else []
    across, down = (sorted(set(places)) for places in zip(*jacobians, strict=True))
    figure, grid = pyplot.subplots(len(down), len(across), squeeze=False, layout="constrained")
    figure.suptitle(title or kernel.key)
    matrices = {pair: np.ma.masked_invalid(each.numpy()) for pair, each in jacobians.items()}
    peaks = {pair: float(abs(each.filled(0)).max(initial=0)) for pair, each in matrices.items()}
    for (row, column), axes in np.ndenumerate(grid):
        if (pair := (across[column], down[row])) not in matrices:
            axes.set_axis_off()
            continue
        peak = (peaks[pair] if scale_colors_per_submatrix else max(peaks.values())) or 1.0
        scale = colors.SymLogNorm(peak * 1e-6, vmin=-peak, vmax=peak) if log_scale else colors.Normalize(-peak, peak)
        image = axes.imshow(matrices[pair], cmap=colormap, norm=scale, aspect="auto")
        axes.set(xlabel=_label(names, pair[0], "input"), ylabel=_label(output_names, pair[1], "output"))
        axes.locator_params(integer=True)
        if show_colorbar:
            figure.colorbar(image, ax=axes)
    if show_plot:
        pyplot.show()
    return figure


def gradcheck(
    function: Any,
    dim: int | Sequence[int] | None = None,
    inputs: Sequence[Any] | None = None,
    outputs: Sequence[Any] | None = None,
    *,
    eps: float = 1e-4,
    atol: float = 1e-3,
    rtol: float = 1e-2,
    raise_exception: bool = True,
    input_output_mask: Mask = None,
    device: Device | str | None = None,
    max_blocks: int = 0,
    block_dim: int | None = None,
    max_inputs_per_var: int = -1,
    max_outputs_per_var: int = -1,
    show_summary: bool = True,
    restore_inputs: bool = True,
) -> bool:
    """Whether `jacobian` is within `atol + rtol * |fd|` of `jacobian_fd`. If not, it raises `ValueError` by default."""
    options = {"device": device, "max_blocks": max_blocks, "block_dim": block_dim}
    subject = _subject(function, dim, inputs, outputs, input_output_mask, restore_inputs, **options)
    check = _Check(eps, atol, rtol, raise_exception, max_inputs_per_var, max_outputs_per_var, show_summary)
    return check.passes(subject)


def gradcheck_tape(
    tape: Tape,
    *,
    eps: float = 1e-4,
    atol: float = 1e-3,
    rtol: float = 1e-2,
    raise_exception: bool = True,
    input_output_masks: Mapping[str, Mask] | None = None,
    blacklist_kernels: Sequence[str] | None = None,
    whitelist_kernels: Sequence[str] | None = None,
    max_inputs_per_var: int = -1,
    max_outputs_per_var: int = -1,
    show_summary: bool = True,
    reverse_launches: bool = False,
    skip_to_launch_index: int = 0,
) -> bool:
    """`gradcheck` for each launch on a tape, at the values that its arrays have now. Kernels are named by `key`."""
    check = _Check(eps, atol, rtol, raise_exception, max_inputs_per_var, max_outputs_per_var, show_summary)
    verdicts = []
    for bound in tape._kernel_launches[:: -1 if reverse_launches else 1][skip_to_launch_index:]:
        key = bound.instance.kernel.key
        is_wanted = key in (whitelist_kernels or [key]) and key not in (blacklist_kernels or ())
        if is_wanted and bound.instance.kernel._enable_backward:
            verdicts.append(check.passes(_recorded_subject(bound, (input_output_masks or {}).get(key))))
    return all(verdicts)
