"""Kernels that convert vectors as they cross to or from a host."""

# mypy: ignore-errors

import treadle as wp


@wp.kernel
def transform_vectors(source: wp.array[wp.vec3], linear: wp.mat33, offset: wp.vec3, unit: bool, out: wp.array[wp.vec3]):
    i = wp.tid()
    moved = linear * source[i] + offset
    out[i] = wp.normalize(moved) if unit else moved


@wp.kernel
def turn_z_up(source: wp.array[wp.vec3], out: wp.array[wp.vec3]):
    i = wp.tid()
    v = source[i]
    out[i] = wp.vec3(v[0], -v[2], v[1])
