"""The tables that geometry ids index, so that a kernel is never handed a raw address."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from treadle.base import recording
from treadle.memory.array import array
from treadle.memory.devices import Device
from treadle.memory.held_arrays import Held, steady_view
from treadle.types.layout import layout_of
from treadle.types.patterns import ArrayType

SLOT_BITS = 24
"""An id is its slot in these low bits, under a generation that no other id of any kind has had."""

_generations = itertools.count(1)
_tables: dict[str, Table] = {}


class _Entry(NamedTuple):
    id: int
    device: Device
    record: bytes
    buffers: Mapping[str, array]


class _HeldById(Held):
    def __init__(self) -> None:
        super().__init__()
        self.by_id: dict[int, list[array]] = {}

    def reachable_from(self, ids: Sequence[int] | None) -> Iterator[array]:
        return self.reachable() if ids is None else (each for id in ids for each in self.by_id.get(id, ()))


class Table:
    """One kind of geometry. A launch gets a snapshot, which keeps alive every array that it points to.

    There is no lock, because the garbage collector may call `remove` at any point of any thread.
    """

    def __init__(self, kind: str, entry_type: Any, stored_member: str | None = None) -> None:
        self.kind = kind
        self.stored_member = stored_member
        """The buffer, if any, that kernels may store to."""
        self.name = f"the table of {kind} ids"
        self.type = ArrayType(entry_type, 1)
        self._entries: dict[int, _Entry] = {}
        self._new_slots = itertools.count(1)
        self._free_slots: list[int] = []
        self._snapshots: dict[Device, array] = {}
        _tables[kind] = self

    def __reduce__(self) -> tuple[Any, ...]:
        """A kernel that is kept between runs names the tables that it uses."""
        return _table_of, (self.kind,)

    def new_id(self) -> int:
        try:
            slot = self._free_slots.pop()
        except IndexError:
            slot = next(self._new_slots)
        return next(_generations) << SLOT_BITS | slot

    def store(self, id: int, device: Device, members: Mapping[str, Any]) -> None:
        """Set what kernels see of an id. An array becomes a `Buffer`, and a member left out is zero."""
        record = np.zeros((), layout_of(self.type.dtype).numpy)
        record["id"], buffers = id, {}
        for name, value in members.items():
            if isinstance(value, array):
                record[name], buffers[name] = _buffer(value), steady_view(value)
            elif value is not None:
                record[name] = value
        self._entries[_slot_of(id)] = _Entry(id, device, record.tobytes(), buffers)
        self._snapshots = {}

    def remove(self, id: int) -> None:
        self._entries.pop(_slot_of(id), None)
        self._snapshots = {}
        self._free_slots.append(_slot_of(id))

    def on(self, device: Device) -> array:
        snapshots = self._snapshots  # A change from now on replaces this dictionary, so it is never stale.
        if device not in snapshots:
            snapshots[device] = self.moved(self.entries_on(device), device, lambda values: None)
        return snapshots[device]

    def entries_on(self, device: Device) -> list[_Entry]:
        return [entry for entry in self._entries.copy().values() if entry.device == device]

    def moved(self, entries: Sequence[_Entry], device: Device, replacement: Callable[[array], array | None]) -> array:
        """A table of these entries, in which each array that has a `replacement` gives way to it."""
        element, held = layout_of(self.type.dtype).numpy, _HeldById()
        by_slot, blank = {_slot_of(entry.id): entry.record for entry in entries}, bytes(element.itemsize)
        rows = np.frombuffer(
            bytearray().join([by_slot.get(at, blank) for at in range(max(by_slot, default=0) + 1)]), element
        )
        for entry in entries:
            for name, values in entry.buffers.items():
                if (other := replacement(values)) is not None:
                    rows[name][_slot_of(entry.id)], values = _buffer(other), other
                held.arrays[id(values)] = values
                held.by_id.setdefault(entry.id, []).append(values)
        table = array(rows, self.type.dtype, device=device)
        table._held = held
        return table


def _buffer(values: array) -> tuple[int, int, int]:
    return values.ptr or 0, values.strides[0], len(values)


def _table_of(kind: str) -> Table:
    return _tables[kind]


def _slot_of(id: int) -> int:
    return id & (1 << SLOT_BITS) - 1


class Registered:
    """Geometry that kernels reach through its `id`, for as long as this object lives."""

    device: Device
    _table: Table
    _id = 0

    @property
    def id(self) -> int:
        """What a kernel takes as a `uint64`."""
        return self._id

    def _publish(self, **members: Any) -> None:
        if self.device.is_cpu and (capture := recording.state.capture):
            capture.keep(partial(self._publish, **members))
            if self._id:
                return
        self._id = self._id or self._table.new_id()
        self._table.store(self._id, self.device, members)

    def __del__(self) -> None:
        id, self._id = self._id, 0
        if id:
            self._table.remove(id)

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled; make another from its arrays")
