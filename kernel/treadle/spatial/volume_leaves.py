"""Finding a new volume's leaves, on its device. Only a few bytes for each leaf come to the host."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from treadle.algorithms.whole_arrays import array_scan, radix_sort_pairs
from treadle.memory.api import array, empty, full, zeros
from treadle.memory.devices import Device
from treadle.memory.host_memory import HostArray
from treadle.memory.number_types import scalars_of
from treadle.runtime.launch import launch
from treadle.spatial.checks import GeometryError
from treadle.spatial.kernels import volume_build as kernels
from treadle.spatial.nanovdb.building import check_size
from treadle.spatial.nanovdb.layout import LEAF_VOXELS, GridType
from treadle.spatial.volume_arguments import Transform
from treadle.types.api import float32, float64, int32, mat33d, uint32, vec3d, vec3i
from treadle.types.layout import LONGEST_AXIS
from treadle.types.nesting import as_numpy

MOST_POINTS = 2**29
_KEY_BITS = 32
_IN_VOXELS = Transform(np.eye(3), np.zeros(3))


class Voxels(NamedTuple):
    """With the first upper node that they touch, and how many they span, on each axis."""

    places: array
    first_upper: list[int]
    uppers: list[int]


def _rows_of(points: Any, device: Device) -> tuple[array, bool]:
    """Rows of three numbers, and whether they were given as floats."""
    if isinstance(points, array) and getattr(points.dtype, "_scalar_", None) in (float32, float64, int32):
        shape, has_floats = (*points.shape, *points.dtype._shape_), points.dtype._scalar_ is not int32
    else:
        host = points.numpy() if isinstance(points, array) else as_numpy(points)
        shape, has_floats = host.shape, host.dtype.kind == "f"
        host = np.ascontiguousarray(host, host.dtype if host.dtype in (np.float32, np.int32) else float)
        points = array(host.reshape(-1), device=device, copy=False)
    if shape[-1:] != (3,):
        raise GeometryError(f"a volume's points need three coordinates each, not the shape {shape}")
    if (count := math.prod(shape[:-1])) > MOST_POINTS:
        raise GeometryError(f"a volume is made from at most {MOST_POINTS:,} points, not {count:,}")
    return scalars_of(points.to(device).contiguous()).reshape(count, 3), has_floats


def nearest_voxels(points: Any, placing: Transform, device: Device, in_world: bool | None = None) -> Voxels:
    """Unless `in_world` says otherwise, floats are places in the world, and integers are voxels already."""
    rows, has_floats = _rows_of(points, device)
    matrix, origin = placing if (has_floats if in_world is None else in_world) else _IN_VOXELS
    places, least = empty(len(rows), vec3i, device), full(7, LONGEST_AXIS, int32, device)
    arguments = [rows, mat33d(np.linalg.inv(matrix)), vec3d(origin), places, least]
    launch(kernels.find_voxels, len(rows), arguments, device=device)
    *bounds, stray = least.numpy().tolist()
    if stray < len(rows):
        point = rows[stray].numpy().tolist()
        raise GeometryError(f"point {stray}, {point}, is not finite or lies too many voxels from the origin")
    return Voxels(places, bounds[:3], [~last + 1 - first for first, last in zip(bounds[:3], bounds[3:], strict=True)])


def find_leaves(kind: GridType, voxels: Voxels) -> tuple[HostArray, HostArray]:
    """The first voxel of each leaf, in the grid's order, and the bits of its active voxels."""
    count, device = len(voxels.places), voxels.places.device
    if not count:
        return np.zeros((0, 3), np.int32), np.zeros((0, LEAF_VOXELS // 8), np.uint8)
    keys, order = empty(2 * count, uint32, device), empty(2 * count, int32, device)
    bits = kernels.BITS_IN_UPPER + (math.prod(voxels.uppers) - 1).bit_length()
    for bit in range(0, bits, _KEY_BITS):
        arguments = [voxels.places, vec3i(*voxels.first_upper), vec3i(*voxels.uppers), bit, keys, order]
        launch(kernels.find_keys, count, arguments, device=device)
        radix_sort_pairs(keys, order, count, 0, min(bits - bit, _KEY_BITS))
    in_order, so_far = empty(count, vec3i, device), empty(count, int32, device)
    launch(kernels.mark_leaves, count, [voxels.places, order, in_order, so_far], device=device)
    array_scan(so_far, so_far)
    leaves = int(so_far[-1:].numpy()[0])
    check_size(leaves * kind.leaf.itemsize)
    corners = empty(leaves, vec3i, device)
    launch(kernels.list_corners, count, [in_order, so_far, corners], device=device)
    if not kind.only_active:
        return corners.numpy(), np.full((leaves, LEAF_VOXELS // 8), 0xFF, np.uint8)
    masks = zeros((leaves, LEAF_VOXELS // 32), int32, device)
    launch(kernels.mark_voxels, count, [in_order, so_far, masks], device=device)
    return corners.numpy(), masks.numpy().view(np.uint8)
