"""Marching cubes on just those tiles of a sparse grid that the surface passes through."""

from typing import NamedTuple

import numpy as np

import treadle as wp
from treadle_nodes.library.tables import ints, launch
from treadle_nodes.library.volumes.tiles import TILE, VOXELS
from treadle_ogn.toolkit import Array, typed

SIDE = TILE + 1
"""A tile's cubes reach the first voxels of the next tiles."""
TILES_AT_ONCE = 4096


class SparseSurface(NamedTuple):
    """Each point has a tile, and a place in voxels from that tile's corner."""

    tiles: Array
    places: Array
    triangles: Array


@wp.func
def _value(field: wp.array[float], voxel: int) -> float:
    return field[voxel] if voxel >= 0 else 0.0


@wp.kernel
def _find_plain(grid: wp.uint64, tiles: wp.array[wp.vec3i], kinds: wp.array[int], is_plain: wp.array[bool]) -> None:
    """Whether a tile and those that its cubes reach are all below the level, of kind 0, or all above, of kind 2."""
    tile = wp.tid()
    is_alike = kinds[tile] != 1
    for n in range(1, 8):
        corner = tiles[tile] + TILE * wp.vec3i(n >> 2, (n >> 1) & 1, n & 1)
        voxel = wp.volume_lookup_index(grid, corner.x, corner.y, corner.z)
        is_alike = is_alike and kinds[tile] == (kinds[voxel / VOXELS] if voxel >= 0 else 0)
    is_plain[tile] = is_alike


@wp.kernel
def _find_sides(
    grid: wp.uint64, tiles: wp.array[wp.vec3i], field: wp.array[float], level: float, sides: wp.array2d[float]
) -> None:
    tile, n = wp.tid()
    voxel = tiles[tile] + wp.vec3i(n / (SIDE * SIDE), n / SIDE % SIDE, n % SIDE)
    sides[tile, n] = wp.where(_value(field, wp.volume_lookup_index(grid, voxel.x, voxel.y, voxel.z)) > level, -1.0, 1.0)


@wp.kernel
def _name_edges(grid: wp.uint64, tiles: wp.array[wp.vec3i], middles: wp.array[wp.vec3], edges: wp.array[int]) -> None:
    """Three times the number of the edge's lower voxel, plus its axis; -1 in the gap between two stacked tiles."""
    i = wp.tid()
    lower = wp.vec3i(middles[i])
    axis = wp.where(middles[i].x > float(lower.x), 0, wp.where(middles[i].y > float(lower.y), 1, 2))
    voxel = tiles[lower.x / SIDE] + wp.vec3i(lower.x % SIDE, lower.y, lower.z)
    number = wp.volume_lookup_index(grid, voxel.x, voxel.y, voxel.z)
    edges[i] = wp.where(axis == 0 and lower.x % SIDE == TILE, -1, 3 * number + axis)


@wp.kernel
def _place(
    grid: wp.uint64,
    tiles: wp.array[wp.vec3i],
    field: wp.array[float],
    level: float,
    edges: wp.array[int],
    places: wp.array[wp.vec3],
) -> None:
    i = wp.tid()
    number, axis = edges[i] / 3, edges[i] % 3
    lower, step = wp.vec3i((number >> 6) & 7, (number >> 3) & 7, number & 7), wp.vec3i()
    step[axis] = 1
    upper = tiles[number / VOXELS] + lower + step
    here, there = field[number], _value(field, wp.volume_lookup_index(grid, upper.x, upper.y, upper.z))
    places[i] = wp.vec3(lower) + wp.vec3(step) * wp.clamp((level - here) / (there - here), 0.01, 0.99)


def surface_above(grid: wp.Volume, tiles: Array, field: Array, level: float) -> SparseSurface:
    """The closed surface round the values above a level. The grid must also hold the voxels before each of those.

    Tiles are stacked along X, and only their signs are marched, so that each vertex names its edge exactly.
    """
    is_above, corners = field > level, [np.zeros((0, 3), np.int32)]
    kinds, is_plain = ints(is_above.any(axis=1)) + is_above.all(axis=1), np.empty(len(tiles), bool)
    launch(_find_plain, len(tiles), grid.id, tiles, kinds, is_plain)
    field, mixed = field.ravel(), tiles[~is_plain]
    for first in range(0, len(mixed), TILES_AT_ONCE):
        some = mixed[first : first + TILES_AT_ONCE]
        sides = np.empty((len(some), SIDE**3), np.float32)
        launch(_find_sides, sides.shape, grid.id, some, field, level, sides)
        if not (is_crossed := np.ptp(sides, axis=1) > 0).any():
            continue
        middles, indices = wp.MarchingCubes.extract(typed(sides[is_crossed].reshape(-1, SIDE, SIDE), wp.float32))
        edges = np.empty(len(middles), np.int32)
        launch(_name_edges, len(edges), grid.id, some[is_crossed], middles, edges)
        triples = indices.numpy().reshape(-1, 3)
        across = sum(middles.numpy()[:, 0].astype(np.float64)[triples.T]) / 3 % SIDE
        corners.append(edges[triples.compress((across > 0) & (across < TILE), axis=0)])
    named = np.concatenate(corners).ravel()
    edges = np.sort(named)
    edges = edges[np.diff(edges, prepend=-1) > 0]
    triangles = np.searchsorted(edges, named)
    places = np.empty((len(edges), 3), np.float32)
    launch(_place, len(edges), grid.id, tiles, field, level, edges, places)
    return SparseSurface(edges // (3 * VOXELS), places, ints(triangles).reshape(-1, 3))
