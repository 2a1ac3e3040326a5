"""Pools of device memory and of pinned host memory. The driver is asked only when no block of the size is free."""

from __future__ import annotations

import ctypes
import threading
from collections import defaultdict, deque

import numpy as np

from treadle.base.errors import AllocationError
from treadle.memory.host_memory import HostArray
from treadle.runtime.cuda.context import Context, Stream

SMALLEST_BLOCK = 512
SIZES_PER_DOUBLING = 8


def size_class(size: int) -> int:
    step = max(SMALLEST_BLOCK, (1 << size.bit_length()) // (2 * SIZES_PER_DOUBLING))
    return max(-(-size // step), 1) * step


class Block:
    """Memory that returns to its pool when dropped, which may be on any thread and so calls nothing."""

    __slots__ = ("pool", "ptr", "size")

    def __init__(self, pool: Pool, ptr: int, size: int) -> None:
        self.pool, self.ptr, self.size = pool, ptr, size

    def __del__(self) -> None:
        self.pool.returned.append((self.ptr, self.size, self.pool.gpu.clock))


class Pool:
    def __init__(self, gpu: Context, most_idle_bytes: int) -> None:
        self.gpu = gpu
        self.returned: deque[tuple[int, int, int]] = deque()
        self.idle_bytes = 0
        self._most_idle_bytes = most_idle_bytes
        self._idle: defaultdict[int, deque[tuple[int, int]]] = defaultdict(deque)
        """By size, each idle block's address and the GPU's clock when it was dropped, the oldest first."""
        self._lock = threading.RLock()

    def _create(self, size: int) -> int:
        raise NotImplementedError

    def _destroy(self, ptr: int) -> None:
        raise NotImplementedError

    def _collect(self) -> None:
        while self.returned:
            ptr, size, dropped = self.returned.popleft()
            self._idle[size].append((ptr, dropped))
            self.idle_bytes += size

    def _reuse(self, size: int, *, only_unused: bool) -> tuple[int, int] | None:
        with self._lock:
            self._collect()
            blocks = self._idle.get(size)
            if not blocks or (only_unused and self.gpu.streams_behind(blocks[0][1])):
                return None
            self.idle_bytes -= size
            return blocks.popleft()

    def _fresh(self, size: int) -> Block:
        gpu = self.gpu
        if self.idle_bytes > self._most_idle_bytes and not gpu.captures:
            self.release()
        try:
            return Block(self, self._create(size), size)
        except AllocationError:
            if gpu.captures:
                raise
        self.release()
        return Block(self, self._create(size), size)

    def release(self) -> None:
        """Hand the idle blocks back to the driver."""
        with self._lock:
            self._collect()
        idle_by = self.gpu.clock
        self.gpu.synchronize()
        with self._lock, self.gpu.lock:
            for size, blocks in self._idle.items():
                while blocks and blocks[0][1] <= idle_by and not self.gpu.captures:
                    self.idle_bytes -= size
                    self._destroy(blocks.popleft()[0])


class DevicePool(Pool):
    """A dropped block is handed out again at once: whatever uses it next is queued behind its last use."""

    def _create(self, size: int) -> int:
        with self.gpu as driver:
            return int(driver.cuMemAlloc(size))

    def _destroy(self, ptr: int) -> None:
        with self.gpu as driver:
            driver.cuMemFree(ptr)

    def take(self, wanted: int, stream: Stream | None) -> Block:
        """A block for work on `stream`; with none, one that nothing queued can still be using."""
        size = size_class(wanted)
        # Waiting for a stream that is being captured would draw this one into the capture.
        found = self._reuse(size, only_unused=stream is None or bool(self.gpu.captures))
        if found is not None:
            block = Block(self, found[0], size)
            for other in self.gpu.streams_behind(found[1]):
                if stream is not None and other is not stream:
                    stream.wait_stream(other)
            return block
        try:
            if size > self.gpu.device.total_memory:
                raise AllocationError
            return self._fresh(size)
        except AllocationError:
            free, total = self.gpu.free_and_total_memory()
            raise AllocationError(
                f"{self.gpu.device} is out of memory: {wanted / 2**20:,.1f} MiB are needed, "
                f"and {free / 2**20:,.1f} of its {total / 2**20:,.1f} MiB are free"
            ) from None


class PinnedPool(Pool):
    """Host memory that the GPU reaches at the same address. The host writes it at once, so it must be out of use."""

    def _create(self, size: int) -> int:
        with self.gpu as driver:
            flags = driver.bindings.CU_MEMHOSTALLOC_PORTABLE | driver.bindings.CU_MEMHOSTALLOC_DEVICEMAP
            return int(driver.cuMemHostAlloc(size, flags))

    def _destroy(self, ptr: int) -> None:
        with self.gpu as driver:
            driver.cuMemFreeHost(ptr)

    def take(self, wanted: int) -> Block:
        size = size_class(wanted)
        found = self._reuse(size, only_unused=True)
        if found is None and self.idle_bytes > self._most_idle_bytes // 2 and not self.gpu.stream.is_capturing:
            self.gpu.synchronize()
            found = self._reuse(size, only_unused=True)
        return self._fresh(size) if found is None else Block(self, found[0], size)


def pinned_bytes(block: Block) -> HostArray:
    """A pinned block in NumPy, good for as long as the block is held."""
    return np.frombuffer(memoryview((ctypes.c_char * block.size).from_address(block.ptr)), np.uint8)
