"""Work that nodes have queued on GPUs, and whose results are trusted only once it has ended without a fault.

The engine waits once, when all is queued. A fault then cannot be laid at any one node's door, and later launches
were skipped; so all that was unconfirmed is done again, with a wait after each node.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import treadle as wp
from treadle_ogn.launching.costs import Account, Stopwatch

Shares = Sequence[tuple[Account, float]]


class LateFault(BaseException):
    """A kernel faulted, and it may have been an earlier node's. No node's own handler should catch this."""


class GpuWork:
    def __init__(self) -> None:
        self.waits_for_each_node = False
        self.steps: dict[Account, Stopwatch | None] = {}
        self.frames: dict[Any, int] = {}
        """The frame that each simulation has cached on the strength of those steps."""
        self._shared: dict[Stopwatch, Shares] = {}

    @contextmanager
    def timed(self, device: wp.Device, shares: Shares) -> Iterator[None]:
        """Time work that is done for these steps after they have run."""
        if device.is_cpu:
            started = perf_counter()
            yield
            _share_out(perf_counter() - started, shares)
            return
        last = shares[-1][0]
        if last.late_stopwatch is None or last.late_stopwatch.device is not device:
            last.late_stopwatch = Stopwatch(device)
        for step, _ in shares:
            self.steps.setdefault(step, None)
        last.late_stopwatch.start()
        yield
        last.late_stopwatch.stop()
        self._shared[last.late_stopwatch] = shares

    def confirm(self) -> None:
        if not self.steps:
            return
        try:
            wp.synchronize()
        except wp.KernelError:
            raise LateFault from None
        for step, stopwatch in self.steps.items():
            step.take_readbacks()
            if stopwatch:
                # The GPU's clock also ran while the node was compiled, which only the host's can tell apart.
                step.charge(stopwatch.seconds() - step.seconds if stopwatch.is_clean else 0.0)
        for stopwatch, shares in self._shared.items():
            _share_out(stopwatch.seconds(), shares)
        self.forget()

    def forget(self) -> None:
        self.steps.clear()
        self.frames.clear()
        self._shared.clear()


def _share_out(seconds: float, shares: Shares) -> None:
    for step, share in shares:
        step.charge(seconds * share)
