"""A grid for finding the points near a place."""

from __future__ import annotations

import math
import operator
from typing import Any

from treadle.algorithms.whole_arrays import radix_sort_pairs
from treadle.base.recording import paused
from treadle.memory.api import array, clone, empty
from treadle.memory.devices import Device, get_device
from treadle.memory.held_arrays import revise
from treadle.runtime.launch import launch
from treadle.spatial.checks import GeometryError, checked_array
from treadle.spatial.kernels import hash_grid as kernels
from treadle.spatial.table import Registered
from treadle.types.annotations import canonical
from treadle.types.api import float32, int32, vec3i
from treadle.types.composites import shaped
from treadle.types.scalars import FLOAT_TYPES

MOST_CELLS = 2**29
MOST_POINTS = 2**28
CELLS_FOR_A_CPU_THREAD = 8192


class HashGrid(Registered):
    """Cells that tile all of space by wrapping round `dim_x` by `dim_y` by `dim_z` of them.

    `dtype` is the float type of the points' coordinates.
    """

    _table = kernels.GRIDS

    def __init__(
        self, dim_x: int, dim_y: int, dim_z: int, device: Device | str | None = None, dtype: Any = None
    ) -> None:
        self._size = tuple(map(operator.index, (dim_x, dim_y, dim_z)))
        if min(self._size) < 1 or math.prod(self._size) > MOST_CELLS:
            raise GeometryError(f"a hash grid has from 1 to {MOST_CELLS:,} cells, not {dim_x} x {dim_y} x {dim_z}")
        self.device = get_device(device)
        self.dtype = float32 if dtype is None else canonical(dtype)
        if self.dtype not in FLOAT_TYPES:
            raise GeometryError(f"a hash grid's dtype must be a float type, not {dtype!r}")
        self._starts: array | None = None
        self._cells = self._order = empty(0, int32, self.device)
        self._publish(size=self._size)

    def reserve(self, num_points: int, with_groups: bool = False) -> None:
        """Make room for this many points now, so that `build` need not."""
        if num_points > MOST_POINTS:
            raise GeometryError(f"a hash grid holds at most {MOST_POINTS:,} points, not {num_points:,}")
        room = 2 * num_points  # Sorting needs as much again.
        if len(self._order) < room:
            self._cells, self._order = (empty(room, int32, self.device) for _ in range(2))

    @paused()
    def build(self, points: array, radius: float, groups: array | None = None) -> None:
        """Sort `points` into cells of width `radius`, which is best near that of the queries.

        A point that is not finite is never found. `groups` gives each point an `int32` that queries can ask for.
        """
        points, groups = _flattened(points), _flattened(groups)
        count = len(checked_array("a hash grid's points", points, shaped((3,), self.dtype), self.device))
        if groups is not None and len(checked_array("a hash grid's groups", groups, int32, self.device)) != count:
            raise GeometryError(f"a hash grid has {count} points but {len(groups)} groups")
        if not 1e-37 < radius < 1e37:
            raise GeometryError(f"a hash grid's radius must be positive and finite, not {radius}")
        if self._starts is None:
            self._starts = empty(math.prod(self._size) + 1, int32, self.device)
        self.reserve(count)
        device, cells, order, starts = self.device, self._cells, self._order, self._starts
        cells_per_unit, span = 1.0 / float(radius), CELLS_FOR_A_CPU_THREAD if device.is_cpu else 1
        launch(kernels.number_cells, count, [points, cells_per_unit, vec3i(*self._size), cells, order], device=device)
        radix_sort_pairs(cells, order, count, 0, (len(starts) - 1).bit_length())
        launch(kernels.find_cell_starts, (-(-len(starts) // span), 1), [cells, count, span, starts], device=device)
        listed = order[:count] if count else None
        revise(listed, starts)
        self._publish(
            order=listed,
            starts=starts,
            groups=groups,
            cells_per_unit=cells_per_unit,
            size=self._size,
        )


def _flattened(given: Any) -> Any:
    if not isinstance(given, array) or given.ndim == 1:
        return given
    return (given if given.is_contiguous else clone(given)).flatten()
