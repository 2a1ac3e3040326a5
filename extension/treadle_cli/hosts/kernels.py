"""Kernels that convert vectors as they cross to or from a host."""

# mypy: ignore-errors

import treadle as wp


@wp.struct
class Placing:
    values: wp.array[wp.vec3]
    linear: wp.mat33
    offset: wp.vec3
    unit: bool


@wp.struct
class Turning:
    values: wp.array[wp.vec3]
    y_up: bool


@wp.struct
class Vectors:
    values: wp.array[wp.vec3]


@wp.kernel
def transform_vectors(inputs: Placing, outputs: Vectors):
    i = wp.tid()
    moved = inputs.linear * inputs.values[i] + inputs.offset
    outputs.values[i] = wp.normalize(moved) if inputs.unit else moved


@wp.kernel
def turn_z_up(inputs: Turning, outputs: Vectors):
    i = wp.tid()
    v = inputs.values[i]
    outputs.values[i] = wp.vec3(v[0], -v[2], v[1]) if inputs.y_up else v
