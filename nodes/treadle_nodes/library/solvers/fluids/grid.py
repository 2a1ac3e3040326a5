"""A sparse grid that has cells only round some particles.

Places are in cells, whose middles are at whole numbers. A particle lies in the *cube* between eight middles, which goes
by the cell at its lowest corner. Cells are found through blocks of 4 x 4 x 4, and are numbered along a Z-order curve,
so that near ones are near in memory and every coarser cell is a run of them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_ogn import GraphError

FURTHEST = 1_000_000
"""In cells from the origin. A key has room for a little more."""
MOST_BLOCKS = 2**20
MOST_CELLS = 2**24
_HALF_RANGE = 2**18  # In blocks.


@wp.struct
class Cells:
    """The last cell stands for all that are missing. It is its own neighbour, and never holds anything."""

    coordinates: wp.array[wp.vec3i]
    neighbours: wp.array2d[int]  # By side and cell. The sides are -X, +X, -Y, +Y, -Z and +Z.
    corners: wp.array2d[wp.vec4i]  # Of each cell's cube, in two halves.


@wp.func
def outward(side: int):
    way = wp.vec3()
    way[side // 2] = float(2 * (side % 2) - 1)
    return way


@wp.func
def corner_offset(corner: int):
    return wp.vec3i(corner & 1, (corner >> 1) & 1, corner >> 2)


@wp.func
def floor_of(place: wp.vec3):
    return wp.vec3(wp.floor(place.x), wp.floor(place.y), wp.floor(place.z))


@wp.func
def _spread(number: int):
    """Its bits, with two zeros after each."""
    bits = wp.int64(number)
    bits = (bits | (bits << 32)) & 0x1F00000000FFFF
    bits = (bits | (bits << 16)) & 0x1F0000FF0000FF
    bits = (bits | (bits << 8)) & 0x100F00F00F00F00F
    bits = (bits | (bits << 4)) & 0x10C30C30C30C30C3
    return (bits | (bits << 2)) & 0x1249249249249249


@wp.func
def _key(block: wp.vec3i):
    x, y, z = block + wp.vec3i(_HALF_RANGE)
    return _spread(x) | (_spread(y) << 1) | (_spread(z) << 2)


@wp.func
def _block(key: wp.int64):
    block = wp.vec3i()
    for bit in range(19):
        block += corner_offset(int(key >> wp.int64(3 * bit)) & 7) * (1 << bit)
    return block - wp.vec3i(_HALF_RANGE)


@wp.func
def _slot(cell: wp.vec3i):
    """Its place in its block."""
    x, y, z = cell
    return (x & 1) | (y & 1) << 1 | (z & 1) << 2 | (x & 2) << 2 | (y & 2) << 3 | (z & 2) << 4


@wp.func
def _within_block(slot: int):
    return corner_offset(slot & 7) + 2 * corner_offset((slot >> 3) & 7)


@wp.func
def _slot_beside(links: wp.array2d[int], slot: int, offset: wp.vec3i):
    cell = _within_block(slot) + offset
    return 64 * links[slot >> 6, 13 + 9 * (cell.x >> 2) + 3 * (cell.y >> 2) + (cell.z >> 2)] + _slot(cell)


@wp.kernel
def _find_keys(places: wp.array[wp.vec3], keys: wp.array[wp.int64]):
    i = wp.tid()
    cell = wp.vec3i(floor_of(places[i]))
    is_near = wp.length(places[i]) < float(FURTHEST)
    keys[i] = wp.where(is_near, _key(wp.vec3i(cell.x >> 2, cell.y >> 2, cell.z >> 2)), wp.int64(-1))


@wp.kernel
def _widen(blocks: wp.array[wp.int64], wider: wp.array2d[wp.int64]):
    i = wp.tid()
    block = _block(blocks[i])
    for corner in range(8):
        wider[corner, i] = _key(block + corner_offset(corner))


@wp.func
def _hint_for(hints: wp.array[int], key: wp.int64):
    """Where a block's number is kept, unless another has taken that place. It saves most searches."""
    return int((key * 0x1E3779B97F4A7C15) >> 36) & (hints.shape[0] - 1)


@wp.kernel
def _link(blocks: wp.array[wp.int64], firsts: wp.array[wp.vec3i], links: wp.array2d[int], hints: wp.array[int]):
    i, count = wp.tid(), blocks.shape[0]
    block = _block(blocks[i])
    firsts[i] = 4 * block
    wp.atomic_max(hints, _hint_for(hints, blocks[i]), i)
    for way in range(27):
        key = _key(block + wp.vec3i(way // 9 - 1, way // 3 % 3 - 1, way % 3 - 1))
        other = wp.min(wp.lower_bound(blocks, key), count - 1)
        links[i, way] = wp.where(blocks[other] == key, other, count)


# Threads that meet in these two store the same value.
@wp.kernel(repeatable=False)
def _occupy(
    blocks: wp.array[wp.int64],
    hints: wp.array[int],
    keys: wp.array[wp.int64],
    places: wp.array[wp.vec3],
    slots: wp.array[int],
    occupied: wp.array[bool],
):
    i = wp.tid()
    block = hints[_hint_for(hints, keys[i])]
    if blocks[block] != keys[i]:
        block = wp.lower_bound(blocks, keys[i])
    slot = 64 * block + _slot(wp.vec3i(floor_of(places[i])))
    slots[i], occupied[slot] = slot, True


@wp.kernel(repeatable=False)
def _mark_corners(links: wp.array2d[int], cubes: wp.array[int], stride: int, needed: wp.array[bool]):
    cube = cubes[wp.tid()]
    for corner in range(8):
        needed[_slot_beside(links, cube, stride * corner_offset(corner))] = True


@wp.kernel
def _join(
    firsts: wp.array[wp.vec3i], links: wp.array2d[int], slots: wp.array[int], numbers: wp.array[int], cells: Cells
):
    i = wp.tid()
    slot = slots[i]
    cells.coordinates[i] = firsts[slot >> 6] + _within_block(slot)
    for side in range(6):
        cells.neighbours[side, i] = numbers[_slot_beside(links, slot, wp.vec3i(outward(side)))]
    for half in range(2):
        corners = wp.vec4i()
        for k in range(4):
            corners[k] = numbers[_slot_beside(links, slot, corner_offset(4 * half + k))]
        cells.corners[i, half] = corners


@wp.kernel
def _renumber(numbers: wp.array[int], slots: wp.array[int]):
    i = wp.tid()
    slots[i] = numbers[slots[i]]


def run_starts(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Where each run of equal values begins."""
    return np.concatenate([[True], values[1:] != values[:-1]])


def _distinct(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    keys = np.sort(keys[run_starts(keys)])
    return keys[run_starts(keys)]


def _check_count(count: int, most: int, what: str) -> None:
    if count > most:
        message = f"these particles need {count:,} {what}, and the limit is {most:,}"
        raise GraphError(message, hint="use a larger radius, or delete the spray", key="inputs.geometry")


class SparseGrid:
    """`cubes` has each particle's cube, and `keys` the place on the curve of each of the `count` real cells.

    With a `width` of 4, each particle has as many cells along each axis from its cube on.
    """

    def __init__(self, places: wp.array, width: int = 2) -> None:
        self.device = places.device
        keys = wp.empty(len(places), dtype=wp.int64, device=self.device)
        self.launch(_find_keys, len(places), places, keys)
        block_keys = self._blocks_round(keys.numpy())
        blocks, slot_count = self.upload(block_keys, wp.int64), 64 * (len(block_keys) + 1)
        firsts = wp.empty(len(blocks), dtype=wp.vec3i, device=self.device)
        links = wp.empty((len(blocks), 27), dtype=int, device=self.device)
        hints = wp.zeros(16 << len(blocks).bit_length(), dtype=int, device=self.device)
        self.launch(_link, len(blocks), blocks, firsts, links, hints)

        self.cubes = wp.empty(len(places), dtype=int, device=self.device)
        marks = wp.zeros(slot_count, dtype=bool, device=self.device)
        self.launch(_occupy, len(places), blocks, hints, keys, places, self.cubes, marks)
        for stride in range(1, width // 2 + 1):
            occupied = self.upload(np.flatnonzero(marks.numpy()), wp.int32)
            self.launch(_mark_corners, len(occupied), links, occupied, stride, marks)
        slots = np.flatnonzero(marks.numpy())
        count = self.count = len(slots)
        _check_count(count, MOST_CELLS, "cells")
        self.keys = block_keys[slots >> 6] << 6 | slots & 63

        table = np.full(slot_count, count, np.int32)
        table[slots] = np.arange(count)
        numbers = self.upload(table, wp.int32)
        neighbours = wp.full((6, count + 1), count, dtype=int, device=self.device)
        corners = wp.zeros((count + 1, 2), dtype=wp.vec4i, device=self.device)
        self.cells = Cells(self.zeros(wp.vec3i), neighbours, corners)
        self.launch(_join, count, firsts, links, self.upload(slots, wp.int32), numbers, self.cells)
        self.launch(_renumber, len(places), numbers, self.cubes)

    def _blocks_round(self, keys: NDArray[np.int64]) -> NDArray[np.int64]:
        held = _distinct(keys)
        if held[0] < 0:
            message = f"point {keys.argmin()} has run away: it is over {FURTHEST:,} cells from the others"
            raise GraphError(message, hint="delete the points that leave the scene", key="inputs.geometry")
        wider = wp.empty((8, len(held)), dtype=wp.int64, device=self.device)
        self.launch(_widen, len(held), self.upload(held, wp.int64), wider)
        blocks = _distinct(wider.numpy().ravel())
        _check_count(len(blocks), MOST_BLOCKS, "blocks of cells")
        return blocks

    def middles(self) -> wp.array:
        """Each cell's place."""
        return self.upload(self.cells.coordinates.numpy().astype(np.float32), wp.vec3)

    def zeros(self, dtype: Any, rows: int | None = None) -> wp.array:
        """A value for each cell, or several rows of them."""
        return wp.zeros((rows, self.count + 1) if rows else self.count + 1, dtype=dtype, device=self.device)

    def upload(self, values: NDArray[Any], dtype: Any) -> wp.array:
        return wp.array(values.astype(wp.dtype_to_numpy(dtype._scalar_), copy=False), dtype=dtype, device=self.device)

    def launch(self, kernel: wp.Kernel, count: int, *arguments: object) -> None:
        wp.launch(kernel, count, arguments, device=self.device)
