"""Capturing launches and copies once, to replay them as one CUDA graph."""

from __future__ import annotations

import contextlib
from typing import Any

from treadle.base.errors import DeviceError
from treadle.memory.devices import Device
from treadle.runtime.cuda.context import Capture, Stream
from treadle.runtime.cuda.gpu import gpu_of


class Graph(Capture):
    """Captured work, for `capture_launch`. It keeps alive the arrays and kernels that it uses."""

    def __init__(self, stream: Stream, *, is_private: bool) -> None:
        super().__init__()
        self.device = stream.device
        self._control = gpu_of(stream.device).new_control()
        self._origin, self._is_private = stream, is_private
        self._executable: Any = None


def capture_begin(device: Device | str | None = None, stream: Stream | None = None) -> None:
    """Start capturing, instead of running, this thread's work on a GPU, or all that is queued on `stream`."""
    gpu = stream._gpu if stream else gpu_of(device)
    if (stream or gpu.stream).is_capturing:
        raise DeviceError("a capture has already begun")
    gpu.synchronize()
    # A stream of its own leaves other threads, and other libraries, free to go on.
    origin = stream or Stream._own(gpu, "CU_STREAM_NON_BLOCKING")
    graph = Graph(origin, is_private=stream is None)
    with gpu.lock, gpu as driver:
        # The relaxed mode lets pools grow and kernels load meanwhile.
        driver.cuStreamBeginCapture(origin._handle, driver.bindings.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        gpu.captures.add(graph)
    graph._enlist(origin)
    if stream is None:
        gpu.local.streams.append(origin)


def capture_end(device: Device | str | None = None, stream: Stream | None = None) -> Graph:
    """End the capture, and give what it caught."""
    origin = stream or gpu_of(device).stream
    gpu, graph = origin._gpu, origin._graph
    if not isinstance(graph, Graph) or graph._origin is not origin:
        raise DeviceError("no capture has begun")
    with contextlib.suppress(DeviceError):  # A spoilt capture must still be ended, which reports it.
        for branch in graph._streams[1:]:
            origin.wait_stream(branch)  # The driver refuses a capture with a loose end.
    while graph._streams:
        graph._streams.pop()._graph = None
    if graph._is_private:
        gpu.local.streams.remove(origin)
    with gpu as driver:
        try:
            template = driver.cuStreamEndCapture(origin._handle)
        finally:
            gpu.captures.discard(graph)
        try:
            graph._executable = driver.cuGraphInstantiate(template, 0)
        finally:
            driver.cuGraphDestroy(template)
    gpu.destroy_with(graph, "cuGraphExecDestroy", graph._executable)
    return graph


def capture_launch(graph: Graph, stream: Stream | None = None) -> None:
    """Queue a replay, on the arrays and with the other arguments that were captured."""
    gpu = gpu_of(graph.device)
    stream = stream or gpu.stream
    if stream.device is not graph.device:
        raise DeviceError(f"a graph of {graph.device} cannot be launched on {stream.device}")
    if stream.is_capturing:
        raise DeviceError("a graph cannot be launched while launches are being captured")
    with gpu as driver:
        driver.cuGraphLaunch(graph._executable, stream._handle)
    gpu.watch(graph._control)
    stream._queued()
