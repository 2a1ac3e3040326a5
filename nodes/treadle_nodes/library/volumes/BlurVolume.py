"""A Gaussian blur, one axis at a time."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.library.tables import floats, launch
from treadle_nodes.library.volumes.tiles import VOXELS, voxel_in_tile
from treadle_nodes.library.volumes.voxels import Voxels, grown
from treadle_ogn import Context, Inputs, Outputs
from treadle_ogn.toolkit import check_finite, check_least, check_size

DEVIATIONS = 3
MOST_REACH = 256


@wp.kernel
def _blur(
    volume: wp.uint64, tiles: wp.array[wp.vec3i], step: wp.vec3i, weights: wp.array[float], values: wp.array2d[Any]
) -> None:
    tile, n = wp.tid()
    voxel = tiles[tile] + voxel_in_tile(n)
    own, change = wp.volume_lookup(volume, voxel.x, voxel.y, voxel.z, values.dtype), values.dtype(0.0)
    for k in range(len(weights)):
        other = voxel + step * (k - len(weights) / 2)
        change += weights[k] * (wp.volume_lookup(volume, other.x, other.y, other.z, values.dtype) - own)
    values[tile, n] = own + change


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "radius")
    check_least(inputs, radius=0)
    volume, grid = inputs.volume, Voxels(inputs.volume, "inputs.volume")
    tiles, deviations = grid.tiles(), inputs.radius / np.linalg.norm(grid.matrix, axis=0)
    check_size(deviations.max() * DEVIATIONS, "voxels of reach", "use a smaller radius", MOST_REACH)
    for step, deviation in zip(np.eye(3, dtype=int), deviations, strict=True) if inputs.radius else ():
        reach = int(np.ceil(deviation * DEVIATIONS))
        weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / deviation) ** 2)
        tiles = grown(tiles, step * reach)
        values = grid.blank(len(tiles), VOXELS)
        launch(_blur, values.shape, volume.id, tiles, wp.vec3i(*step), floats(weights / weights.sum()), values)
        volume = grid.holding(tiles, values.numpy())
    outputs.volume = volume
