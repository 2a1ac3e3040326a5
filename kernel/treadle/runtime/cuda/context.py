"""A GPU's primary context, which other libraries share, with its streams and events. Every wait can be stopped."""

from __future__ import annotations

import ctypes
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from typing import Any

from treadle.base.cancellation import entered
from treadle.base.errors import Cancelled, DeviceError
from treadle.memory.devices import Card, Device, get_device
from treadle.runtime.cuda.driver import Driver

SPINNING_SECONDS = 0.002
SLEEPING_SECONDS = 0.0002
WORK_BETWEEN_MARKS = 128
"""The driver blocks, deaf to a cancel, once a stream's queue is full. So we keep at most twice this much in it."""


def is_cancelled() -> bool:
    return bool(ctypes.c_int64.from_address(entered.flag_address).value)


def context_of(device: Device | str | None) -> Context:
    """With no device named, that of the default one if it is a GPU, else of the first GPU. This starts it."""
    found = get_device("cuda" if device is None else device)
    if found.is_cpu:
        raise DeviceError("this needs a CUDA device, not the CPU")
    context: Context = found._backend.gpu  # type: ignore[attr-defined]
    return context


class _Local(threading.local):
    def __init__(self) -> None:
        self.streams: list[Stream] = []


class Context(ABC):
    """`with context as driver:` makes it current, and then puts back whatever was."""

    def __init__(self, device: Device, card: Card) -> None:
        self.device = device
        self.driver: Driver = card.driver
        self.context = self.driver.cuDevicePrimaryCtxRetain(self.driver.cuDeviceGet(card.ordinal))
        self.local = _Local()
        self.clock = 0
        """Counts the work queued, on all streams."""
        self.captures: set[object] = set()
        """Those in progress, on any thread. Freeing or unloading anything waits for the GPU, which would spoil them."""
        self.lock = threading.RLock()
        self._busy: dict[Stream, None] = {}
        self._dropped: deque[tuple[str, Any, int]] = deque()
        self._held: list[object] = []
        # This one is ordered with CUDA's legacy stream, which is the default of PyTorch and CuPy.
        self.default_stream = Stream._own(self, "CU_STREAM_DEFAULT")
        self.side_stream = Stream._own(self, "CU_STREAM_NON_BLOCKING")

    @abstractmethod
    def wait(self, streams: Sequence[Stream]) -> None: ...

    @abstractmethod
    def raise_fault(self) -> None: ...

    @abstractmethod
    def abandon(self) -> None: ...

    def __enter__(self) -> Driver:
        if not self.driver.is_usable:
            raise DeviceError(f"{self.device} cannot be used in a forked process; start it with the method 'spawn'")
        self.driver.cuCtxPushCurrent(self.context)
        return self.driver

    def __exit__(self, *exception: object) -> None:
        self.driver.cuCtxPopCurrent()

    @property
    def stream(self) -> Stream:
        streams = self.local.streams
        return streams[-1] if streams else self.default_stream

    def free_and_total_memory(self) -> tuple[int, int]:
        with self as driver:
            free, total = driver.cuMemGetInfo()
        return free, total

    def destroy_with(self, owner: object, function: str, handle: Any, kernel_number: int = 0) -> None:
        """Destroy a handle once its owner is gone and the GPU is idle."""
        weakref.finalize(owner, self._dropped.append, (function, handle, kernel_number)).atexit = False

    def hold_until_idle(self, thing: object) -> None:
        if self._busy:
            self._held.append(thing)

    def note_work(self, stream: Stream) -> None:
        with self.lock:
            self.clock = stream._latest = self.clock + 1
            self._busy[stream] = None

    def streams_behind(self, clock: int) -> list[Stream]:
        """Those that may still be doing work that was queued by then."""
        return [stream for stream in list(self._busy) if stream._finished < min(clock, stream._latest)]

    def poll(self, awaited: Stream | Event) -> None:
        """Wait by asking, since the driver's own waits hear neither Ctrl-C nor a cancel."""
        began = time.perf_counter()
        try:
            while not awaited.is_complete:
                if is_cancelled() and awaited is not self.side_stream:
                    raise Cancelled("the launch was cancelled")
                if time.perf_counter() - began > SPINNING_SECONDS:
                    time.sleep(SLEEPING_SECONDS)
        except DeviceError:
            raise
        except BaseException:  # Whatever a signal handler raises, too.
            self.abandon()
            raise

    def _running(self) -> list[Stream]:
        return [stream for stream in list(self._busy) if not stream.is_capturing]

    def _settle(self, streams: Sequence[Stream], *, politely: bool = False) -> None:
        for stream in streams:
            clock = self.clock
            if politely:
                self.poll(stream)
            with self as driver:
                driver.cuStreamSynchronize(stream._handle)  # This also flushes what kernels printed.
            with self.lock:
                stream._finished, stream._unmarked, stream._mark = max(stream._finished, clock), 0, None
                if stream._latest <= clock:
                    self._busy.pop(stream, None)

    def synchronize(self) -> None:
        self.stream._refuse_capture()
        self.wait(self._running())


class Capture:
    """Work that streams keep instead of running it, with the objects that a replay would need."""

    def __init__(self) -> None:
        self._kept: list[Any] = []
        self._streams: list[Stream] = []

    def _enlist(self, stream: Stream) -> None:
        self._streams.append(stream)
        stream._graph = self


class Event:
    """A mark to put in a stream, for the host or another stream to wait for. Timing makes it a little slower."""

    def __init__(self, device: Device | str | None = None, *, enable_timing: bool = False) -> None:
        self._gpu = gpu = context_of(device)
        self.device, self.enable_timing = gpu.device, enable_timing
        flags = gpu.driver.bindings.CUevent_flags
        with gpu:
            self._handle = gpu.driver.cuEventCreate(
                int(flags.CU_EVENT_DEFAULT if enable_timing else flags.CU_EVENT_DISABLE_TIMING)
            )
        gpu.destroy_with(self, "cuEventDestroy", self._handle)
        self._graph: Capture | None = None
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
        self._open(context_of(device), cuda_stream)

    def _open(self, gpu: Context, handle: int | None = None, flags: str = "CU_STREAM_DEFAULT") -> None:
        self._gpu, self.device = gpu, gpu.device
        if handle is None:
            with gpu:
                self._handle = gpu.driver.cuStreamCreate(int(getattr(gpu.driver.bindings.CUstream_flags, flags)))
            gpu.destroy_with(self, "cuStreamDestroy", self._handle)
        else:
            self._handle = gpu.driver.bindings.CUstream(handle)
        self._graph: Capture | None = None
        self._latest = self._finished = 0
        """The GPU's clock when work was last queued here, and that up to which it is known to have ended."""
        self._unmarked = 0
        self._mark: tuple[Event, int] | None = None
        self._mark_events: list[Event] = []

    @classmethod
    def _own(cls, gpu: Context, flags: str) -> Stream:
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
