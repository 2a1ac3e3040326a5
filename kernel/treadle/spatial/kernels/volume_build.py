"""From points to the leaves that hold them."""

from typing import Any

from treadle.builtins.library import atomic_min, atomic_or, tid, trunc, where
from treadle.frontend.definitions import builtin
from treadle.memory.array import array, array2d
from treadle.runtime.kernel import kernel
from treadle.types.api import float64, int64, mat33d, uint32, vec3d, vec3i

UPPER_SHIFT = 12
BITS_IN_UPPER = 27
"""A leaf's slot in its lower node, and that node's in its upper one."""


@kernel
def find_voxels(points: array2d[Any], inverse: mat33d, origin: vec3d, voxels: array[vec3i], least: array[int]):
    """`least` gets the least upper node on each axis, the complement of the greatest, and the first stray point."""
    i = tid()
    point, voxel = vec3d(), vec3i()
    for axis in range(3):
        point[axis] = float64(points[i, axis])
    place = inverse * (point - origin)
    for axis in range(3):
        nearest = trunc(place[axis] + float64(where(place[axis] < 0.0, -0.5, 0.5)))
        if not -2147483648.0 <= nearest < 2147483648.0:
            atomic_min(least, 6, i)
        voxel[axis] = int(nearest)
        atomic_min(least, axis, voxel[axis] >> UPPER_SHIFT)
        atomic_min(least, 3 + axis, ~(voxel[axis] >> UPPER_SHIFT))
    voxels[i] = voxel


@builtin
def _slot(voxel: vec3i, shift: int, bits: int) -> int:
    slot = 0
    for axis in range(3):
        slot = slot << bits | (voxel[axis] >> shift) & ((1 << bits) - 1)
    return slot


@kernel
def find_keys(voxels: array[vec3i], low: vec3i, size: vec3i, bit: int, keys: array[uint32], order: array[int]):
    """The 32 bits from `bit` of a number that puts leaves in the grid's order. Upper nodes span `size` from `low`."""
    i = tid()
    if bit == 0:
        order[i] = i
    voxel, upper = voxels[order[i]], int64(0)
    for axis in range(3):
        upper = upper * int64(size[axis]) + int64((voxel[axis] >> UPPER_SHIFT) - low[axis])
    lowest = upper << int64(BITS_IN_UPPER) | int64(_slot(voxel, 7, 5) << 12 | _slot(voxel, 3, 4))
    keys[i] = uint32(where(bit == 0, lowest, upper >> int64(bit - BITS_IN_UPPER)))


@builtin
def _corner(voxel: vec3i) -> vec3i:
    return vec3i(voxel.x & ~7, voxel.y & ~7, voxel.z & ~7)


@kernel
def mark_leaves(voxels: array[vec3i], order: array[int], in_order: array[vec3i], marks: array[int]):
    i = tid()
    in_order[i] = voxels[order[i]]
    marks[i] = int(i == 0 or _corner(in_order[i]) != _corner(voxels[order[max(i - 1, 0)]]))


@kernel(repeatable=False)
def list_corners(voxels: array[vec3i], leaves_so_far: array[int], corners: array[vec3i]):
    i = tid()
    if i == 0 or leaves_so_far[max(i - 1, 0)] != leaves_so_far[i]:
        corners[leaves_so_far[i] - 1] = _corner(voxels[i])


@kernel(repeatable=False)  # The order in which bits are set does not show.
def mark_voxels(voxels: array[vec3i], leaves_so_far: array[int], masks: array2d[int]):
    i = tid()
    slot = _slot(voxels[i], 0, 3)
    atomic_or(masks, leaves_so_far[i] - 1, slot >> 5, 1 << (slot & 31))
