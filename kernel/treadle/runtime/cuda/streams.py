"""Choosing the stream on which work is queued, and waiting for streams and events."""

from __future__ import annotations

from treadle.base.errors import DeviceError
from treadle.memory.devices import Device, ScopedDevice, get_device
from treadle.runtime.cuda.context import Event, Stream, context_of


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
    return context_of(device).stream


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
        gpu = context_of(device)
        gpu.wait([gpu.stream])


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
