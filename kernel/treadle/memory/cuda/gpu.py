"""One GPU in use: its primary context, which other libraries share, and waiting for it in a way that can be stopped."""

from __future__ import annotations

import ctypes
import threading
import time
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

from treadle.base.cancellation import entered
from treadle.base.errors import Cancelled, DeviceError
from treadle.memory.cuda.control import Control
from treadle.memory.cuda.discovery import Card, attribute
from treadle.memory.cuda.driver import Driver
from treadle.memory.cuda.memory import DevicePool, PinnedPool
from treadle.memory.cuda.streams import Event, Stream
from treadle.memory.devices import Device
from treadle.runtime.faults import FaultSite

SPINNING_SECONDS = 0.002
SLEEPING_SECONDS = 0.0002
MOST_IDLE_PINNED_BYTES = 512 * 2**20


class _Local(threading.local):
    def __init__(self) -> None:
        self.streams: list[Stream] = []
        self.control: Control | None = None


def is_cancelled() -> bool:
    return bool(ctypes.c_int64.from_address(entered.flag_address).value)


class Gpu:
    """`with gpu as driver:` makes its context current, and then puts back whatever was."""

    def __init__(self, device: Device, card: Card) -> None:
        self.device, self.driver = device, card.driver
        self.context = self.driver.cuDevicePrimaryCtxRetain(self.driver.cuDeviceGet(card.ordinal))
        self.scratch_limit = attribute(self.driver, card.ordinal, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.local = _Local()
        self.clock = 0
        """Counts the work queued, on all streams."""
        self.fault_sites: dict[int, Sequence[FaultSite]] = {}
        self.captures: set[object] = set()
        """Those in progress, on any thread. Freeing or unloading anything waits for the GPU, which would spoil them."""
        self.lock = threading.RLock()
        self._busy: dict[Stream, None] = {}
        self._unchecked: dict[Control, threading.Thread] = {}
        self._dropped: deque[tuple[str, Any, int]] = deque()
        self._held: list[object] = []
        self.memory = DevicePool(self, card.total_memory // 4)
        self.pinned = PinnedPool(self, MOST_IDLE_PINNED_BYTES)
        # This one is ordered with CUDA's legacy stream, which is the default of PyTorch and CuPy.
        self.default_stream = Stream._own(self, "CU_STREAM_DEFAULT")
        self.side_stream = Stream._own(self, "CU_STREAM_NON_BLOCKING")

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

    def own_control(self) -> Control:
        if self.local.control is None:
            self.local.control = Control(self)
        return self.local.control

    def watch(self, control: Control) -> None:
        """This thread is to hear of the control's fault."""
        self._unchecked[control] = threading.current_thread()

    def _watched(self) -> list[Control]:
        """This thread's controls, and those that a thread ended without checking."""
        me = threading.current_thread()
        return [control for control, thread in list(self._unchecked.items()) if thread is me or not thread.is_alive()]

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

    def abandon(self) -> None:
        """Stop all that this thread has queued, and leave the GPU ready for more."""
        controls = self._watched()
        if not controls:
            return
        for control in controls:
            control.cancel()
        self._settle(self._running())
        for control in controls:
            control.reset()
            self._unchecked.pop(control, None)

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

    def raise_fault(self) -> None:
        for control in self._watched():
            if control.has_stopped:
                self._settle(self._running(), politely=True)
                error = control.error()
                control.reset()
                raise error

    def wait(self, streams: Sequence[Stream]) -> None:
        """Wait for some streams, and raise the fault of any launch that this thread made."""
        self._settle(streams, politely=True)
        self.raise_fault()
        if not self._busy:
            self._held.clear()
            for control in self._watched():
                self._unchecked.pop(control, None)
            if self._dropped and not self._unchecked:
                self._destroy_dropped()

    def synchronize(self) -> None:
        self.stream._refuse_capture()
        self.wait(self._running())

    def _destroy_dropped(self) -> None:
        with self.lock, self as driver:
            while self._dropped and not self._busy and not self.captures:
                function, handle, kernel_number = self._dropped.popleft()
                self.fault_sites.pop(kernel_number, None)
                getattr(driver, function)(handle)
