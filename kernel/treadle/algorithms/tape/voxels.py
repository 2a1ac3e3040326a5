"""The gradients of volumes. As an array's does, each passes from a tape to those that recorded before it."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from treadle.memory.array import array


@dataclass(eq=False)
class _Voxels:
    values: array
    """A volume's bytes, with a gradient."""
    stored_at: int = 0
    """The turn of the last store."""
    left_by: int = 0
    """The turn of the last tape to go backwards through them."""


_by_buffer: WeakKeyDictionary[array, _Voxels] = WeakKeyDictionary()
_turns = itertools.count(1)


class StoredVoxels:
    """The volumes that one tape uses, of those that any tape has stored to."""

    def __init__(self) -> None:
        self._used: dict[_Voxels, int] = {}
        """With the turn of the last store that this tape saw."""
        self._stored: set[_Voxels] = set()
        self._turn = 0

    @property
    def has_stores(self) -> bool:
        return bool(self._stored)

    def note_store(self, buffer: array) -> None:
        if buffer not in _by_buffer:
            values = buffer._view(0, buffer.shape, buffer.strides)
            values.requires_grad = True
            _by_buffer[buffer] = _Voxels(values)
        _by_buffer[buffer].stored_at = next(_turns)
        self._stored.add(_by_buffer[buffer])

    def with_gradient(self, buffer: array) -> array:
        """What a step reads in place of one of geometry's arrays."""
        if (voxels := _by_buffer.get(buffer)) is None:
            return buffer
        self._used[voxels] = voxels.stored_at
        self._turn = next(_turns)
        return voxels.values

    def begin_backward(self) -> None:
        """Only what tapes after the last store have left is owed to it. The rest is from an earlier `backward`."""
        for voxels, stored_at in self._used.items():
            is_stale = voxels.left_by <= (self._turn if voxels in self._stored else stored_at)
            if is_stale and voxels.values.grad is not None:
                voxels.values.grad.zero_()
            voxels.left_by = self._turn
