"""Reusing a node's output arrays once nothing holds them."""

import sys
from typing import Any, Protocol

import treadle as wp
from treadle_ogn.geometry.arrays import frozen_array


class Buffer:
    """One allocation, as the array that a kernel writes and as the read-only one that wires carry."""

    __slots__ = ("_owner", "frozen", "idle", "layout", "writable")

    def __init__(self, shape: tuple[int, ...], dtype: Any, device: wp.Device) -> None:
        self.writable = wp.empty(shape, dtype=dtype, device=device)
        self.frozen = frozen_array(self.writable)
        self._owner = self.writable._owner  # Every view of the memory refers to this.
        if device.is_cpu:  # An array keeps its first NumPy view, which must not pass for a holder.
            self.writable.numpy(), self.frozen.numpy()
        self.layout = (shape, dtype, device)
        self.idle = self.holders()

    def holders(self) -> int:
        return sys.getrefcount(self.writable) + sys.getrefcount(self.frozen) + sys.getrefcount(self._owner)


def start_output(output: wp.array, original: wp.array | None) -> None:
    """Fill an output that its kernel may not write all of."""
    if original is None:
        output.zero_()
    else:
        wp.copy(output, original)


class Destination(Protocol):
    """Where a launch puts its results. What it takes has a `writable` and a `frozen`, as a Buffer does."""

    def take(self, shape: tuple[int, ...], dtype: Any, device: wp.Device) -> Any: ...

    def end_run(self) -> None: ...


class BufferPool:
    """One node's buffers. Those of its last two runs are kept, since bundles downstream may still hold the last."""

    __slots__ = ("_last", "_older", "_taken")

    def __init__(self) -> None:
        self._taken: list[Buffer] = []
        self._last: list[Buffer] = []
        self._older: list[Buffer] = []

    def begin_run(self) -> None:
        self._taken, self._last, self._older = [], self._taken, self._last

    def end_run(self) -> None:
        self._older.clear()
        if self._last:
            self._last = [buffer for buffer in self._last if buffer.holders() != buffer.idle]

    def retake(self) -> list[Buffer]:
        """A whole run that takes the same kinds of buffer as the last, in the same order."""
        for buffer in self._taken:
            if buffer.holders() != buffer.idle or buffer.frozen._copies:
                layouts = [each.layout for each in self._taken]
                self.begin_run()
                for layout in layouts:
                    self.take(*layout)
                self.end_run()
                break
        return self._taken

    def take(self, shape: tuple[int, ...], dtype: Any, device: wp.Device) -> Buffer:
        for spares in (self._last, self._older):
            for index, spare in enumerate(spares):
                if spare.layout == (shape, dtype, device) and spare.holders() == spare.idle:
                    spare.frozen._copies = {}
                    self._taken.append(spares.pop(index))
                    return spare
        self._taken.append(Buffer(shape, dtype, device))
        return self._taken[-1]
