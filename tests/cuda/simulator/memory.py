"""The address space that simulated GPUs see. Device addresses are not valid on the host, and are never reused."""

import bisect
from dataclasses import dataclass

import numpy as np

FIRST_DEVICE_ADDRESS = 0x4D << 48
GARBAGE = 0xCD


class Misuse(AssertionError):
    """The product did something that real hardware would punish, or might."""


@dataclass
class Allocation:
    start: int
    size: int
    data: np.ndarray | None
    ordinal: int | None
    """Its GPU; None for pinned host memory, which all reach."""


class Memory:
    def __init__(self):
        self._starts, self._allocations = [], {}
        self._next = FIRST_DEVICE_ADDRESS
        self._pinned = []  # Held for ever, so that the host does not reuse the address.

    def allocate(self, size, ordinal):
        data = np.full(-(-size // 8) * 8, GARBAGE, np.uint8)
        if ordinal is None:
            start = data.ctypes.data
            self._pinned.append(data)
        else:
            start, self._next = self._next, self._next + (size // 256 + 2) * 256
        bisect.insort(self._starts, start)
        self._allocations[start] = Allocation(start, size, data, ordinal)
        return start

    def free(self, start, ordinal):
        found = self._allocations.get(start)
        if found is None or found.data is None or found.ordinal != ordinal:
            raise Misuse(f"{start:#x} is freed twice, or was not allocated in this way")
        found.data = None

    def used(self, ordinal):
        return sum(
            each.size for each in self._allocations.values() if each.ordinal == ordinal and each.data is not None
        )

    def holding(self, address):
        at = bisect.bisect_right(self._starts, address) - 1
        found = self._allocations[self._starts[at]] if at >= 0 else None
        return found if found and address < found.start + found.size else None

    def find(self, address, size, ordinal):
        """The allocation that holds these bytes, which GPU `ordinal` must be able to reach."""
        found = self.holding(address)
        if found is None or address + size > found.start + found.size:
            what = "a host pointer" if address < FIRST_DEVICE_ADDRESS else "outside any allocation"
            raise Misuse(f"{address:#x} is used on the device, but is {what}")
        if found.data is None:
            raise Misuse(f"{address:#x} is used after it was freed")
        if found.ordinal not in (None, ordinal):
            raise Misuse(f"{address:#x} is on GPU {found.ordinal}, but is used on GPU {ordinal}")
        return found

    def view(self, address, size, ordinal):
        found = self.find(address, size, ordinal)
        return found.data[address - found.start :][:size]

    def pieces(self, addresses, size, ordinal):
        """For each allocation that some addresses fall in: which of them do, its bytes, and their offsets."""
        found = self.find(int(addresses.min()), size, ordinal)
        if int(addresses.max()) + size <= found.start + found.size:
            return [(slice(None), found.data, (addresses - np.uint64(found.start)).astype(np.int64))]
        pieces, left = [], np.arange(len(addresses))
        while len(left):
            found = self.find(int(addresses[left].min()), size, ordinal)
            inside = addresses[left] <= np.uint64(found.start + found.size - size)
            chosen, left = left[inside], left[~inside]
            pieces.append((chosen, found.data, (addresses[chosen] - np.uint64(found.start)).astype(np.int64)))
        return pieces
