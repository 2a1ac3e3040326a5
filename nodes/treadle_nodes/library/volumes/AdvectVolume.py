"""Carry a volume's values along a flow."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.library.tables import launch
from treadle_nodes.library.volumes.tiles import VOXELS, voxel_in_tile
from treadle_nodes.library.volumes.voxels import Voxels, grown
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import check_finite, check_size

MOST_REACH = 1024
VOXELS_A_STEP = 2.0
FAINTEST = 1e-6
"""Of the greatest value. Without this, blending would spread a volume for ever."""


@wp.func
def _flow(velocity: wp.uint64, volume: wp.uint64, wind: wp.vec3, place: wp.vec3) -> wp.vec3:
    """In voxels a second."""
    total = wind
    if velocity != 0:
        there = wp.volume_world_to_index(velocity, wp.volume_index_to_world(volume, place))
        total += wp.volume_sample_v(velocity, there, wp.Volume.LINEAR)
    return wp.volume_world_to_index_dir(volume, total)


@wp.kernel
def _advect(
    volume: wp.uint64,
    velocity: wp.uint64,
    wind: wp.vec3,
    seconds: float,
    steps: int,
    tiles: wp.array[wp.vec3i],
    values: wp.array2d[Any],
) -> None:
    """Each voxel follows the flow backwards, by midpoint steps, and takes the value there."""
    tile, n = wp.tid()
    place = wp.vec3(tiles[tile] + voxel_in_tile(n))
    for _ in range(steps):
        place -= seconds * _flow(velocity, volume, wind, place - 0.5 * seconds * _flow(velocity, volume, wind, place))
    values[tile, n] = wp.volume_sample(volume, place, wp.Volume.LINEAR, values.dtype)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "wind", "deltaSeconds")
    grid, speeds, flow_id = Voxels(inputs.volume, "inputs.volume"), np.zeros((1, 3)), 0
    if inputs.velocity is not None:
        if inputs.velocity.dtype is not wp.vec3:
            raise GraphError("expected a volume of vectors", key="inputs.velocity")
        flow, flow_id = Voxels(inputs.velocity, "inputs.velocity"), inputs.velocity.id
        speeds = np.vstack([flow.read(flow.tiles(), flow).reshape(-1, 3), flow.background])
        if not np.isfinite(speeds).all():
            raise GraphError("a velocity is not finite", key="inputs.velocity")
    reach = abs((speeds + inputs.wind) @ np.linalg.inv(grid.matrix).T).max(axis=0) * abs(inputs.deltaSeconds)
    check_size(reach.max(), "voxels of travel", "use a shorter time", MOST_REACH)
    steps = max(int(np.ceil(reach.max() / VOXELS_A_STEP)), 1) if flow_id else 1
    tiles = grown(grid.tiles(), np.ceil(reach))
    result, motion = (
        grid.blank(len(tiles), VOXELS),
        (flow_id, wp.vec3(*inputs.wind), inputs.deltaSeconds / steps, steps),
    )
    launch(_advect, result.shape, inputs.volume.id, *motion, tiles, result)
    values = result.numpy()
    changes = abs(values - grid.background)
    outputs.volume = grid.holding(tiles, np.where(changes < FAINTEST * changes.max(initial=0), grid.background, values))
