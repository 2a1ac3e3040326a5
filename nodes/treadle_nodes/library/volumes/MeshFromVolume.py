"""The surface on which a volume has some value."""

import math
from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.library.volumes.voxels import FAR_AWAY
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import check_finite, check_size, chosen, direction

MOST_SAMPLES = 2**28


@wp.kernel
def read_block(volume: wp.uint64, first: wp.vec3i, sign: float, field: wp.array3d[float]) -> None:
    """The values that marching cubes runs on, from voxel `first`. `sign` makes them rise outwards."""
    i, j, k = wp.tid()
    field[i, j, k] = sign * wp.volume_lookup_f(volume, first.x + i, first.y + j, first.z + k)


@wp.kernel
def to_world(
    volume: wp.uint64,
    first: wp.vec3,
    sign: float,
    slopes: wp.mat33,
    points: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
) -> None:
    """Take the surface's points from the block's voxels to the world, and give them normals."""
    i = wp.tid()
    place, slope = first + points[i], wp.vec3()
    for axis in range(3):  # Differences across a whole voxel vary smoothly, as a blend's own slope does not.
        step = wp.vec3()
        step[axis] = 0.5
        for side in range(-1, 2, 2):
            slope[axis] += float(side) * wp.volume_sample_f(volume, place + float(side) * step, wp.Volume.LINEAR)
    points[i] = wp.volume_index_to_world(volume, place)
    normals[i] = direction(sign * (slopes * slope))


KERNELS = (read_block, to_world)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "threshold")
    volume, sign = inputs.volume, chosen(inputs, "inside", {"auto": 0.0, "below": 1.0, "above": -1.0})
    if volume is not None and volume.dtype is not wp.float32:
        raise GraphError(f"expected a volume of floats, not {volume.get_grid_info().type_str}", key="inputs.volume")
    points: Any
    normals: Any
    indices: Any
    if volume is None or not volume.get_tile_count():
        points = normals = np.zeros((0, 3), np.float32)
        indices = np.zeros(0, np.int32)
    else:
        if not sign:
            background = _block(context, volume, [FAR_AWAY] * 3, (1, 1, 1), 1.0).numpy().item()
            sign = 1.0 if background > inputs.threshold else -1.0
        points, normals, indices = _surface(context, volume, inputs.threshold, sign)
    counts = np.full(len(indices) // 3, 3, np.int32)
    outputs.geometry = Bundle(
        {"points": points, "faceVertexCounts": counts, "faceVertexIndices": indices, "normals": normals}
    )


def _block(context: Context, volume: wp.Volume, first: list[int], shape: tuple[int, ...], sign: float) -> wp.array:
    field = wp.zeros(shape, wp.float32, device=context.device)
    context.run(read_block, shape, volume.id, wp.vec3i(*first), sign, field)
    return field


def _surface(
    context: Context, volume: wp.Volume, threshold: float, sign: float
) -> tuple[wp.array, wp.array, np.ndarray]:
    tiles = volume.get_tiles().numpy().astype(np.int64)
    first = tiles.min(axis=0) - 1  # A layer of background on every side closes the surface.
    shape = tuple((tiles.max(axis=0) + 9 - first).tolist())
    check_size(math.prod(shape), "samples of the volume's bounding box", "use a larger voxel size", MOST_SAMPLES)
    points, indices = wp.MarchingCubes.extract(_block(context, volume, first.tolist(), shape, sign), sign * threshold)
    matrix = np.array(volume.get_grid_info().transform_matrix, np.float64).reshape(3, 3)
    normals, slopes = context.empty(len(points), wp.vec3), wp.mat33(*np.linalg.pinv(matrix).T.flat)
    context.run(to_world, len(points), volume.id, wp.vec3(*first), sign, slopes, points, normals)
    return points, normals, indices.numpy().reshape(-1, 3)[:, :: -1 if np.linalg.det(matrix) < 0 else 1].ravel()
