"""A launch that has not happened yet, and the arrays that stand for its results."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import treadle as wp
from treadle.base import recording
from treadle.memory.shapes import packed_strides
from treadle.runtime.fused import Stage
from treadle.types.layout import layout_of
from treadle.types.patterns import ArrayType
from treadle.types.structs import filled_struct
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.launching.buffers import Destination, start_output
from treadle_ogn.launching.readback import Readback

if TYPE_CHECKING:
    from treadle_ogn.launching.kernel_launch import LaunchLayout

_NEED_MEMORY = frozenset({"_address", "_owner", "_fields", "_strided", "_reach", "_span", "_overlaps_itself"})


class ShapeOnly(wp.array):
    """A read-only array that knows its shape and type, and calls `_keep` when anything wants its memory."""

    _read_only = True

    def __init__(self, shape: tuple[int, ...], dtype: Any, device: wp.Device) -> None:
        vars(self).update(_copies={}, _array_type_=ArrayType(dtype, len(shape)))
        vars(self).update(dtype=dtype, shape=shape, ndim=len(shape), size=math.prod(shape), device=device)
        vars(self).update(strides=packed_strides(shape, layout_of(dtype).size))

    def __getattr__(self, name: str) -> Any:
        if name not in _NEED_MEMORY:
            raise AttributeError(f"'array' object has no attribute '{name}'")
        self._keep()
        return getattr(self, name)

    def _in_memory(self) -> wp.array | None:
        return None

    def _keep(self) -> None:
        raise NotImplementedError

    def _become(self, array: wp.array) -> None:
        self.__dict__ = dict(vars(array))
        self.__class__ = wp.array  # type: ignore[assignment]


class Promise(ShapeOnly):
    """A result of a deferred launch. Once anything wants its memory, it becomes a plain array."""

    def __init__(self, launch: DeferredLaunch, name: str, dtype: Any) -> None:
        super().__init__(launch.shape, dtype, launch.device)
        self._launch, self._name = launch, name

    def _in_memory(self) -> wp.array | None:
        return self._launch.results.get(self._name)

    def _keep(self) -> None:
        self._launch.asked.add(self._name)
        self._become(self._launch.result(self._name))


def keep_promises(value: Any) -> Any:
    """A wire's value, with all its arrays in memory."""
    if type(value) is Readback:
        return value.value_now()
    for each in value._arrays.values() if type(value) is Bundle else (value,):
        if type(each) is Promise:
            each._keep()
    return value


class DeferredLaunch:
    """It holds its inputs until all its results are in memory, so one that fusion left out can be computed later."""

    def __init__(
        self, stage: Stage, layout: LaunchLayout, inputs: Any, device: wp.Device, pool: Destination, wanted: set[str]
    ) -> None:
        self.stage, self.layout, self.device, self.pool = stage, layout, device, pool
        self.shape: tuple[int, ...] = layout.writes[0][2]
        self._input_type, self.members = type(inputs), dict(vars(inputs))
        self.wanted = wanted
        """The outputs whose memory was asked for after the node's last run, and so probably will be again."""
        self.asked: set[str] = set()
        self.results: dict[str, wp.array] = {}
        self.flush: Callable[[], None] | None = None
        """While the launch is in a queue, this runs that."""

    def promised_inputs(self) -> Iterator[tuple[str, Promise]]:
        return ((name, value) for name, value in self.members.items() if type(value) is Promise)

    def result(self, name: str) -> wp.array:
        if self.flush:
            self.flush()
        if name not in self.results:
            self.run_alone()
        return self.results[name]

    def run_alone(self) -> None:
        inputs = self.inputs(leaving_out=())
        outputs, results = self.outputs([name for name, *_ in self.layout.writes])
        with recording.paused():
            for name, _, _, _, start in self.layout.writes:
                if start != "unset":
                    start_output(vars(outputs)[name], vars(inputs)[name] if start == "copy" else None)
            self.layout.launch(self.stage.instance.kernel, inputs, outputs, self.device)
        self.finish(results)

    def inputs(self, leaving_out: Sequence[str]) -> Any:
        """The struct that the kernel reads."""
        struct = filled_struct(self._input_type, self.members)
        for name, promise in self.promised_inputs():
            vars(struct)[name] = None if name in leaving_out else promise._launch.result(promise._name)
        return struct

    def outputs(self, stored: Sequence[str]) -> tuple[Any, dict[str, wp.array]]:
        """The struct that the kernel writes, and its arrays as wires will carry them."""
        members: dict[str, wp.array | None] = {}
        results = {}
        for name, _, shape, dtype, _ in self.layout.writes:
            members[name] = None
            if name in stored:
                buffer = self.pool.take(shape, dtype, self.device)
                members[name], results[name] = buffer.writable, buffer.frozen
        return filled_struct(self.layout.output_type, members), results

    def finish(self, results: dict[str, wp.array]) -> None:
        self.results |= results
        if len(self.results) == len(self.layout.writes):
            self.members = {}
