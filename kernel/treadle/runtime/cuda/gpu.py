"""One GPU in use: its context, its pools of memory, and the faults of its launches."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence

from treadle.memory.devices import Card, Device
from treadle.runtime.cuda.context import Context, Stream, context_of
from treadle.runtime.cuda.control import Control
from treadle.runtime.cuda.discovery import attribute
from treadle.runtime.cuda.pools import DevicePool, PinnedPool
from treadle.runtime.faults import FaultSite

MOST_IDLE_PINNED_BYTES = 512 * 2**20
_RESIDENT = ("MULTIPROCESSOR_COUNT", "MAX_THREADS_PER_MULTIPROCESSOR")


class _OwnControl(threading.local):
    control: Control | None = None


class Gpu(Context):
    def __init__(self, device: Device, card: Card) -> None:
        super().__init__(device, card)
        self.scratch_limit = card.shared_bytes
        self.has_watchdog = bool(attribute(self.driver, card.ordinal, "KERNEL_EXEC_TIMEOUT"))
        """It drives a display. A long launch would make the system reset it, which ends CUDA for this process."""
        self.resident_threads = math.prod(attribute(self.driver, card.ordinal, name) for name in _RESIDENT)
        self.fault_sites: dict[int, Sequence[FaultSite]] = {}
        self.memory = DevicePool(self, card.total_memory // 4)
        self.pinned = PinnedPool(self, MOST_IDLE_PINNED_BYTES)
        self._own = _OwnControl()
        self._unchecked: dict[Control, threading.Thread] = {}

    def new_control(self) -> Control:
        return Control(self.memory, self.pinned, self.fault_sites)

    def own_control(self) -> Control:
        if self._own.control is None:
            self._own.control = self.new_control()
        return self._own.control

    def watch(self, control: Control) -> None:
        """This thread is to hear of the control's fault."""
        self._unchecked[control] = threading.current_thread()

    def _watched(self) -> list[Control]:
        """This thread's controls, and those that a thread ended without checking."""
        me = threading.current_thread()
        return [control for control, thread in list(self._unchecked.items()) if thread is me or not thread.is_alive()]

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

    def _destroy_dropped(self) -> None:
        with self.lock, self as driver:
            while self._dropped and not self._busy and not self.captures:
                function, handle, kernel_number = self._dropped.popleft()
                self.fault_sites.pop(kernel_number, None)
                getattr(driver, function)(handle)


def gpu_of(device: Device | str | None) -> Gpu:
    gpu = context_of(device)
    assert isinstance(gpu, Gpu)
    return gpu
