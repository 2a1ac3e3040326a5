"""Streams, which run their work in order, and events, which mark a place in one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from treadle.base.errors import DeviceError
from treadle.memory.devices import Device, ScopedDevice, get_device

if TYPE_CHECKING:
    from treadle.memory.cuda.capture import Graph
    from treadle.memory.cuda.gpu import Gpu

WORK_BETWEEN_MARKS = 128
"""The driver blocks, deaf to a cancel, once a stream's queue is full. So we keep at most twice this much in it."""


def gpu_of(device: Device | str | None) -> Gpu:
    """With no device named, the default one if it is a GPU, else the first GPU."""
    return get_device("cuda" if device is None else device)._gpu


class Event:
    """A mark to put in a stream, for the host or another stream to wait for. Timing makes it a little slower."""

    def __init__(self, device: Device | str | None = None, *, enable_timing: bool = False) -> None:
        self._gpu = gpu = gpu_of(device)
        self.device, self.enable_timing = gpu.device, enable_timing
        flags = gpu.driver.bindings.CUevent_flags
        with gpu:
            self._handle = gpu.driver.cuEventCreate(
                int(flags.CU_EVENT_DEFAULT if enable_timing else flags.CU_EVENT_DISABLE_TIMING)
            )
        gpu.destroy_with(self, "cuEventDestroy", self._handle)
        self._graph: Graph | None = None
        self._recorded = False

    @property
    def cuda_event(self) -> int:
        """The driver's handle."""
        return int(self._handle)

    @property
    def is_complete(self) -> bool:
        """Whether the work before the mark has ended."""
        if self._graph is not None:
            raise DeviceError("an event that was recorded in a capture can only be waited for by a stream")
        with self._gpu:
            return self._gpu.driver.has_finished("cuEventQuery", self._handle)


class Stream:
    """A queue of launches and copies on one GPU. `cuda_stream` adopts another library's, by its handle."""

    def __init__(self, device: Device | str | None = None, *, cuda_stream: int | None = None) -> None:
        self._open(gpu_of(device), cuda_stream)

    def _open(self, gpu: Gpu, handle: int | None = None, flags: str = "CU_STREAM_DEFAULT") -> None:
        self._gpu, self.device = gpu, gpu.device
        if handle is None:
            with gpu:
                self._handle = gpu.driver.cuStreamCreate(int(getattr(gpu.driver.bindings.CUstream_flags, flags)))
            gpu.destroy_with(self, "cuStreamDestroy", self._handle)
        else:
            self._handle = gpu.driver.bindings.CUstream(handle)
        self._graph: Graph | None = None
        self._latest = self._finished = 0
        """The GPU's clock when work was last queued here, and that up to which it is known to have ended."""
        self._unmarked = 0
        self._mark: tuple[Event, int] | None = None
        self._mark_events: list[Event] = []

    @classmethod
    def _own(cls, gpu: Gpu, flags: str) -> Stream:
        stream = cls.__new__(cls)
        stream._open(gpu, None, flags)
        return stream

    @property
    def cuda_stream(self) -> int:
        """The driver's handle."""
        return int(self._handle)

    @property
    def is_capturing(self) -> bool:
        """Whether work is being captured into a graph, instead of run."""
        return self._graph is not None

    @property
    def is_complete(self) -> bool:
        """Whether all that was queued has ended."""
        self._refuse_capture()
        with self._gpu:
            return self._gpu.driver.has_finished("cuStreamQuery", self._handle)

    def _refuse_capture(self) -> None:
        if self._graph is not None:
            raise DeviceError("results cannot be read or waited for while launches are being captured")

    def _queued(self, *used: Any) -> None:
        """Note work that has just been queued, with the objects that a replay of it would need."""
        if self._graph is not None:
            self._graph._kept.append(used)
            return
        self._gpu.note_work(self)
        self._unmarked += 1
        if self._unmarked >= WORK_BETWEEN_MARKS:
            self._unmarked, earlier, latest = 0, self._mark, self._latest
            self._mark_events = self._mark_events[::-1] or [Event(self.device), Event(self.device)]
            self._mark = self.record_event(self._mark_events[0]), latest
            if earlier is not None and earlier[1] > self._finished:
                self._gpu.poll(earlier[0])
                self._finished = max(self._finished, earlier[1])

    def record_event(self, event: Event | None = None) -> Event:
        """Put an event, by default a new one, after all that is queued."""
        event = event or Event(self.device)
        if event.device is not self.device:
            raise DeviceError(f"an event of {event.device} cannot be recorded in a stream of {self.device}")
        with self._gpu:
            self._gpu.driver.cuEventRecord(event._handle, self._handle)
        event._graph, event._recorded = self._graph, True
        return event

    def wait_event(self, event: Event) -> None:
        """Hold what is queued from now on until the event is reached. The host does not wait."""
        if event._graph is not None and not event._graph._streams:
            raise DeviceError("this event was recorded in a capture that has ended")
        if self._graph is not None and event._recorded and event._graph is not self._graph:
            raise DeviceError("captured work cannot wait for work outside its capture")
        with self._gpu:
            self._gpu.driver.cuStreamWaitEvent(self._handle, event._handle, 0)
        if event._graph is not None and self._graph is None:
            event._graph._enlist(self)
        self._queued(event)

    def wait_stream(self, other: Stream, event: Event | None = None) -> None:
        """Hold what is queued from now on until all that is now in `other` has ended."""
        self.wait_event(other.record_event(event))


class ScopedStream:
    """Inside `with ScopedStream(stream):`, this thread queues its work on that stream, and defaults to its device.

    With `sync_enter` the stream first waits for the one that it replaces; with `sync_exit`, that one waits for it.
    """

    def __init__(self, stream: Stream | None, sync_enter: bool = True, sync_exit: bool = False) -> None:
        self.stream, self._sync_enter, self._sync_exit = stream, sync_enter, sync_exit
        self._device = ScopedDevice(stream.device if stream else None)

    def __enter__(self) -> Stream | None:
        if self.stream is not None:
            gpu = self.stream._gpu
            if self._sync_enter and gpu.stream is not self.stream:
                self.stream.wait_stream(gpu.stream)
            gpu.local.streams.append(self.stream)
            self._device.__enter__()
        return self.stream

    def __exit__(self, *exception: object) -> None:
        if self.stream is not None:
            gpu = self.stream._gpu
            self._device.__exit__()
            gpu.local.streams.pop()
            if self._sync_exit and gpu.stream is not self.stream:
                gpu.stream.wait_stream(self.stream)


def get_stream(device: Device | str | None = None) -> Stream:
    """The stream on which this thread queues a GPU's work."""
    return gpu_of(device).stream


def set_stream(stream: Stream, device: Device | str | None = None, sync: bool = False) -> None:
    """Choose a GPU's stream for all work outside a `ScopedStream`. With `sync`, it first waits for the old one."""
    if device is not None and get_device(device) is not stream.device:
        raise DeviceError(f"a stream of {stream.device} cannot be used on {get_device(device)}")
    if sync:
        stream.wait_stream(stream._gpu.default_stream)
    stream._gpu.default_stream = stream


def record_event(event: Event | None = None) -> Event:
    """Record an event in the current stream."""
    return get_stream(event.device if event else None).record_event(event)


def wait_event(event: Event) -> None:
    """Make the current stream wait for an event."""
    get_stream().wait_event(event)


def wait_stream(other: Stream, event: Event | None = None) -> None:
    """Make the current stream wait for another."""
    get_stream().wait_stream(other, event)


def synchronize_stream(stream_or_device: Stream | Device | str | None = None) -> None:
    """Wait for a stream, or a device's current one, and raise any fault."""
    if isinstance(stream_or_device, Stream):
        stream_or_device._gpu.wait([stream_or_device])
    elif (device := get_device(stream_or_device)).is_cuda:
        device._gpu.wait([device._gpu.stream])


def synchronize_event(event: Event) -> None:
    """Wait for the work before an event, and raise any fault."""
    event._gpu.poll(event)
    event._gpu.raise_fault()


def get_event_elapsed_time(start_event: Event, end_event: Event, synchronize: bool = True) -> float:
    """The milliseconds between two recorded events that have `enable_timing`."""
    if not all(event.enable_timing and event._recorded for event in (start_event, end_event)):
        raise DeviceError("only events that were made with enable_timing=True, and recorded, can be timed")
    if synchronize:
        synchronize_event(start_event)
        synchronize_event(end_event)
    with end_event._gpu as driver:
        return float(driver.cuEventElapsedTime(start_event._handle, end_event._handle))
