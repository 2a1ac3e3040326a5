"""A volume from a dense block of values."""

import numpy as np

import treadle as wp
from treadle_nodes.library.volumes.tiles import MOST_VOXELS, TILE, VOXELS, volume_of
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import check_finite, check_size


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "voxelSize", "origin", "background")
    if not inputs.voxelSize > 0:
        raise GraphError(f"the voxel size must be above zero, not {inputs.voxelSize}", key="inputs.voxelSize")
    values = inputs.array.numpy() if isinstance(inputs.array, wp.array) else np.asarray(inputs.array)
    if values.ndim < 3 or values.shape[3:] not in ((), (3,)) or values.dtype.kind not in "biuf":
        raise GraphError("expected an array of numbers or 3-vectors with three dimensions", key="inputs.array")
    blocks, element = [-(-size // TILE) for size in values.shape[:3]], values.shape[3:]
    check_size(np.prod(blocks, dtype=float) * VOXELS, "voxels", "use a smaller array", MOST_VOXELS)
    padded = np.full((*(TILE * each for each in blocks), *element), inputs.background, np.float32)
    padded[tuple(map(slice, values.shape[:3]))] = values
    split = padded.reshape(blocks[0], TILE, blocks[1], TILE, blocks[2], TILE, *element)
    rows = np.moveaxis(split, (2, 4), (1, 2)).reshape(-1, VOXELS, *element)
    tiles, background = np.indices(blocks).reshape(3, -1).T * TILE, np.full(element, inputs.background)
    outputs.volume = volume_of(tiles, rows, background, np.eye(3) * inputs.voxelSize, inputs.origin)
