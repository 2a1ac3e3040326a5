"""The words through which running kernels report a fault and hear of a cancel (see codegen/ptx_entry.py)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from treadle.base.errors import Cancelled, TreadleError
from treadle.codegen.lanes import MOST_FAULT_NUMBERS
from treadle.codegen.ptx_entry import CANCEL_WORD, FAULT_WORDS, KERNEL_WORD, STOP_BYTES
from treadle.runtime.cuda.pools import DevicePool, PinnedPool, pinned_bytes
from treadle.runtime.faults import FaultSite


class Control:
    """Each thread and each captured graph has its own, so that one's fault stops nobody else's launches."""

    def __init__(self, memory: DevicePool, pinned: PinnedPool, fault_sites: Mapping[int, Sequence[FaultSite]]) -> None:
        self._gpu, self._fault_sites = memory.gpu, fault_sites
        self._stop_word = memory.take(STOP_BYTES, None)
        self._report = pinned.take(8 * (FAULT_WORDS + MOST_FAULT_NUMBERS))
        self._words = pinned_bytes(self._report).view(np.int64)
        self.addresses = self._stop_word.ptr, self._report.ptr
        self.reset()

    def reset(self) -> None:
        """No kernel may be using it."""
        self._words[:] = 0
        with self._gpu as driver:
            driver.cuMemsetD8Async(self._stop_word.ptr, 0, 4, self._gpu.side_stream._handle)
        self._gpu.poll(self._gpu.side_stream)

    def cancel(self) -> None:
        self._words[CANCEL_WORD] = 1

    @property
    def has_stopped(self) -> bool:
        return bool(self._words[KERNEL_WORD] or self._words[CANCEL_WORD])

    def error(self) -> TreadleError:
        if not self._words[KERNEL_WORD]:  # A second Ctrl-C came before the first was dealt with.
            return Cancelled("the launch was cancelled")
        site, *numbers = self._words[FAULT_WORDS:].tolist()
        fault = self._fault_sites[int(self._words[KERNEL_WORD])][int(site)]
        return fault.error(numbers)
