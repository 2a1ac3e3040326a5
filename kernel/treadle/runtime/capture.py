"""Capturing work once, to replay it: on the CPU as prepared steps, and on a GPU as a CUDA graph."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self, TypeAlias

from treadle.base import recording
from treadle.base.errors import ArrayError, DeviceError
from treadle.memory.array import array
from treadle.memory.devices import CPU, Device, get_device
from treadle.memory.held_arrays import steady_view
from treadle.runtime.cpu.replay import Branch, Loop, Steps, Work
from treadle.runtime.cuda import capture as cuda
from treadle.runtime.cuda.context import Stream
from treadle.runtime.cuda.streams import ScopedStream


class CpuGraph:
    """Captured work, for `capture_launch`. It keeps alive the arrays and kernels that it uses."""

    device = CPU

    def __init__(self, steps: Sequence[Work]) -> None:
        self._replay = Steps(steps)


Graph: TypeAlias = CpuGraph | cuda.Graph
Body: TypeAlias = Callable[..., object] | Graph


def _is_for_cpu(device: Device | str | None, stream: Stream | None) -> bool:
    return stream is None and get_device(device).is_cpu


def capture_begin(
    device: Device | str | None = None, stream: Stream | None = None, force_module_load: bool | None = None
) -> None:
    """Start capturing, instead of running, this thread's work on a device, or all that is queued on `stream`."""
    if not _is_for_cpu(device, stream):
        return cuda.capture_begin(device, stream)
    if recording.state.capture is not None:
        raise DeviceError("a capture has already begun")
    recording.state.capture = recording.KeptWork()


def capture_end(device: Device | str | None = None, stream: Stream | None = None) -> Graph:
    """End the capture, and give what it caught."""
    if not _is_for_cpu(device, stream):
        return cuda.capture_end(device, stream)
    capture, recording.state.capture = recording.state.capture, None
    if capture is None:
        raise DeviceError("no capture has begun")
    return CpuGraph(capture.steps)


def capture_launch(graph: Graph, stream: Stream | None = None) -> None:
    """Replay, on the arrays and with the other arguments that were captured."""
    if isinstance(graph, cuda.Graph):
        return cuda.capture_launch(graph, stream)
    if not isinstance(graph, CpuGraph):
        raise DeviceError(f"capture_launch takes the graph of a finished capture, not {graph!r}")
    if stream is not None:
        raise DeviceError(f"a graph of the CPU cannot be launched on {stream.device}")
    recording.on_host(graph._replay)


class ScopedCapture:
    """Captures the work inside `with ScopedCapture() as capture:`, which is then `capture.graph`."""

    def __init__(
        self, device: Device | str | None = None, stream: Stream | None = None, force_module_load: bool | None = None
    ) -> None:
        self._device, self._stream = stream.device if stream else get_device(device), stream
        self.graph: Graph | None = None

    def __enter__(self) -> Self:
        capture_begin(self._device, self._stream)
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            self.graph = capture_end(self._device, self._stream)
        else:
            with contextlib.suppress(DeviceError):
                capture_end(self._device, self._stream)


def capture_if(
    condition: array,
    on_true: Body | None = None,
    on_false: Body | None = None,
    stream: Stream | None = None,
    **kwargs: Any,
) -> None:
    """Run one of two functions or graphs, by the first element of `condition`. In a capture, each replay chooses."""
    held = _checked(condition)
    _steer(Branch(held, _work_of(on_true, condition, kwargs), _work_of(on_false, condition, kwargs)), condition, stream)


def capture_while(condition: array, while_body: Body, stream: Stream | None = None, **kwargs: Any) -> None:
    """Repeat a function or a graph until the first element of `condition` is zero. In a capture, each replay does."""
    _steer(Loop(_checked(condition), _work_of(while_body, condition, kwargs)), condition, stream)


def _checked(condition: array) -> array:
    if not isinstance(condition, array) or not condition.size or getattr(condition.dtype, "_shape_", True):
        raise ArrayError(f"a condition is an array that has at least one number, not {condition!r}")
    if condition.device.is_cuda and condition.device._backend.is_capturing:
        raise DeviceError("capture_if and capture_while can be captured only on the CPU")
    held: array = steady_view(condition)
    return held


def _work_of(body: Body | None, condition: array, keywords: dict[str, Any]) -> Work:
    """In a capture a function is called once, now, and what it launches is kept."""
    if body is None:
        return Steps(())
    if isinstance(body, CpuGraph) and condition.device.is_cpu:
        return body._replay
    if isinstance(body, CpuGraph | cuda.Graph):
        return partial(capture_launch, body)
    if not callable(body):
        raise TypeError(f"a branch or a loop's body is a function or a captured graph, not {body!r}")
    capture = recording.state.capture
    if capture is None or not condition.device.is_cpu:
        return partial(body, **keywords)
    if recording.state.tape is not None:
        raise DeviceError("a tape cannot record a branch or a loop that each replay decides")
    outer, capture.steps = capture.steps, []
    try:
        body(**keywords)
        return Steps(capture.steps)
    finally:
        capture.steps = outer


def _steer(work: Work, condition: array, stream: Stream | None) -> None:
    if condition.device.is_cpu:
        return recording.on_host(work)
    with ScopedStream(stream, sync_enter=False) if stream else contextlib.nullcontext():
        work()
