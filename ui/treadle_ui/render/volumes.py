"""A volume as geometry: the surface of a distance field, and the voxels of any other."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_ogn import Bundle
from treadle_ogn.hosting import volume_corners, voxel_positions
from treadle_ui import kernels
from treadle_ui.colormap import finite_range
from treadle_ui.values import voxel_columns

MOST_SAMPLES = 256**3
MOST_VOXELS = 500_000
_BOX_EDGES = [(corner, corner | axis) for corner in range(8) for axis in (1, 2, 4) if not corner & axis]


def volume_shape(volume: wp.Volume) -> Bundle:
    if not volume.get_tile_count():
        return Bundle()
    tiles = volume.get_tiles().numpy().astype(np.int64)
    return (volume.dtype is wp.float32 and _surface(volume, tiles.min(axis=0), tiles.max(axis=0) + 8)) or _voxels(
        volume
    )


def volume_outline(volume: wp.Volume) -> NDArray[np.float32] | None:
    """The ends of the edges of the box round its tiles."""
    return corners[np.ravel(_BOX_EDGES)] if len(corners := volume_corners(volume)) else None


def _surface(volume: wp.Volume, low: NDArray[Any], high: NDArray[Any]) -> Bundle | None:
    """A distance field is above zero far away, and comes to within a voxel of it. A density is zero far away."""
    stride = math.ceil((math.prod((high - low).tolist()) / MOST_SAMPLES) ** (1 / 3))
    first = low - stride
    field = wp.empty(tuple(((high - first) // stride + 2).tolist()), wp.float32, device=volume.device)
    wp.launch(kernels.read_voxels, field.shape, [volume.id, wp.vec3i(*first), stride, field], device=volume.device)
    samples = field.numpy()
    least = (finite_range(samples) or (math.inf,))[0]
    level = 0.0 if least < 0 else 0.75 * stride * max(volume.get_voxel_size())  # With no inside, a thin shell.
    if not least < level < samples[0, 0, 0]:
        return None
    points, indices = (each.numpy() for each in wp.MarchingCubes.extract(field, level))
    return Bundle({"points": voxel_positions(volume, first + stride * points), "faceVertexIndices": indices})


def _voxels(volume: wp.Volume) -> Bundle:
    """A ball for each voxel that is not zero, which fills the share of it that its value is of the greatest."""
    columns = voxel_columns(volume)
    values = columns.get("value", np.ones(len(columns["position"])))
    with np.errstate(all="ignore"):
        amounts = np.linalg.norm(values.reshape(len(values), -1).astype(np.float64), axis=1)
        kept = np.flatnonzero(amounts != 0)
        thinning = max(len(kept) / MOST_VOXELS, 1.0)
        if thinning > 1:  # At random, since every n-th would make stripes.
            kept = np.sort(np.random.default_rng(0).choice(kept, MOST_VOXELS, replace=False))
        shares = np.nan_to_num(amounts[kept] / (finite_range(amounts) or (1.0, 1.0))[1], nan=1.0, posinf=1.0)
    arrays = {"points": columns["position"][kept], "widths": max(volume.get_voxel_size()) * np.cbrt(thinning * shares)}
    arrays |= {"value": values[kept]} if "value" in columns else {}
    return Bundle(arrays)
