"""Sparse volumes as tiles: the first voxel of each, and a row of its values."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.library.tables import ints, launch
from treadle_ogn.toolkit import Array, typed

TILE = 8  # Fixed by NanoVDB.
VOXELS = TILE**3
MOST_VOXELS = 2**28
# Further from the origin, a float cannot tell neighbouring voxels apart.
FURTHEST_VOXEL = 2**23


@wp.func
def voxel_in_tile(n: int) -> wp.vec3i:
    return wp.vec3i(n >> 6, (n >> 3) & 7, n & 7)


@wp.kernel
def _store(volume: wp.uint64, tiles: wp.array[wp.vec3i], values: wp.array2d[Any]) -> None:
    tile, n = wp.tid()
    voxel = tiles[tile] + voxel_in_tile(n)
    wp.volume_store(volume, voxel.x, voxel.y, voxel.z, values[tile, n])


def volume_of(tiles: Array, values: Array, background: Any, matrix: Array, origin: Any = (0.0, 0.0, 0.0)) -> wp.Volume:
    """A volume of floats or vectors, without the tiles that hold only the background."""
    is_used = (values != np.float32(background)).any(axis=tuple(range(1, values.ndim)))
    tiles, dtype = ints(tiles[is_used]), wp.float32 if values.ndim == 2 else wp.vec3
    background = float(background) if values.ndim == 2 else wp.vec3(*map(float, background))
    volume = wp.Volume.allocate_by_tiles(tiles, None, background, origin, "cpu", matrix)
    launch(_store, (len(tiles), VOXELS), volume.id, tiles, typed(values[is_used], dtype))
    return volume
