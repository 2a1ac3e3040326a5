"""Following real values through the launches of one run of a node."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import treadle as wp
from treadle.hosting import copies_of
from treadle_ogn.engine.gradients import launches
from treadle_ogn.engine.gradients.cells import Cell, Key, Operation, is_real
from treadle_ogn.launching.plans import RecordedLaunch


class KnownValues:
    """The cells of the values that a node has been given or has launched, by identity. A constant has None."""

    def __init__(self) -> None:
        self.meshes: dict[int, dict[str, Cell]] = {}
        self._cells: dict[object, Cell | None] = {}

    def __contains__(self, value: Any) -> bool:
        return _place(value) in self._cells or id(value) in self._cells

    def __getitem__(self, value: Any) -> Cell | None:
        return self._cells.get(_place(value), self._cells.get(id(value)))

    def add_input(self, value: Any, cell: Cell | None) -> None:
        for each in (value, *(copies_of(value) if isinstance(value, wp.array) else ())):
            self._cells[id(each)] = cell or self._cells.get(id(each))

    def add_launch(self, record: RecordedLaunch, named: Callable[..., Any], unknown: Cell | None) -> None:
        """`unknown` is the cell of an array that the node made in some other way. It has all the node's inputs."""
        names, sources = record.launch.slots, dict[Key, Cell]()
        for slot, value in record.origins.items():
            sources |= {(names[slot], part): cell for part, cell in self.meshes.get(id(value), {}).items()}
            points = record.mesh_points.get(slot)
            if points is not None and (cell := unknown if points not in self else self[points]):  # noqa: SIM401
                sources[names[slot], "points"] = cell
            is_unknown = isinstance(value, wp.array) and value not in self and slot not in record.results
            if cell := unknown if is_unknown and is_real(value) else self[value]:
                sources[names[slot], None] = cell
        operation = Operation(sources, partial(named, partial(launches.backward, record, list(sources))))
        for slot, value in record.results.items():
            if is_real(value):
                self._cells[_place(value)] = unknown and Cell(unknown.inputs, operation, (names[slot], None))


def _place(value: Any) -> object:
    """An array that a launch wrote is known by its memory, since wires carry a read-only view of it."""
    return (value.ptr, value.shape, value.strides, value.dtype) if isinstance(value, wp.array) else id(value)
