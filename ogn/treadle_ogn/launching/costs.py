"""What a node's launches have cost, some of which is known only after the node has run."""

from __future__ import annotations

from typing import Any

import treadle as wp
from treadle.hosting import FusedKernel
from treadle_ogn.model.records import Node


class Stopwatch:
    """One node's time on one GPU."""

    def __init__(self, device: wp.Device) -> None:
        self.device = device
        self.is_clean, self.is_running = True, False
        self._start, self._end = (wp.Event(device, enable_timing=True) for _ in range(2))

    def start(self) -> None:
        self.is_clean = self.is_running = True
        wp.record_event(self._start)

    def stop(self) -> None:
        self.is_running = False
        wp.record_event(self._end)

    def seconds(self) -> float:
        return wp.get_event_elapsed_time(self._start, self._end) / 1000


class Account:
    """A node as the queue and the GPUs know it: whom a launch is for, and who pays for it."""

    __slots__ = (
        "compile_seconds", "fused_groups", "fused_into", "is_removed", "late_stopwatch", "node", "seconds", "state",
        "stopwatch", "total_compile_seconds", "total_seconds",
    )  # fmt: skip

    state: Any

    def __init__(self, node: Node) -> None:
        self.node = node
        self.seconds = self.total_seconds = self.compile_seconds = self.total_compile_seconds = 0.0
        self.stopwatch: Stopwatch | None = None
        self.late_stopwatch: Stopwatch | None = None
        self.fused_into: Account | None = None
        self.fused_groups: dict[object, dict[object, FusedKernel]] | None = None
        """The groups that it has lately ended, each with a kernel for each choice of arrays to store."""
        self.is_removed = False

    def charge(self, seconds: float) -> None:
        self.seconds += seconds
        self.total_seconds += seconds

    def take_readbacks(self) -> None:
        """All that it queued on GPUs has ended without a fault."""
