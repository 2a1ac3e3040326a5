"""Read a volume at some points."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import chosen

FAR_AWAY = 1.0e9


@wp.func
def voxel_at(volume: wp.uint64, point: wp.vec3) -> wp.vec3:
    place = wp.volume_world_to_index(volume, point)
    return wp.where(wp.isfinite(place) and wp.max(wp.abs(place)) < FAR_AWAY, place, wp.vec3(FAR_AWAY))


@wp.kernel
def sample(volume: wp.uint64, points: wp.array[wp.vec3], mode: int, values: wp.array[Any]) -> None:
    i = wp.tid()
    values[i] = wp.volume_sample(volume, voxel_at(volume, points[i]), mode, values.dtype)


@wp.kernel
def find_gradients(
    volume: wp.uint64, points: wp.array[wp.vec3], to_world: wp.mat33, gradients: wp.array[wp.vec3]
) -> None:
    i = wp.tid()
    slope = wp.vec3()
    wp.volume_sample_grad_f(volume, voxel_at(volume, points[i]), wp.Volume.LINEAR, slope)
    gradients[i] = to_world * slope


KERNELS = (sample, find_gradients)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    volume, points, geometry = inputs.volume, inputs.points, inputs.geometry
    mode = chosen(inputs, "interpolation", {"linear": wp.Volume.LINEAR, "closest": wp.Volume.CLOSEST})
    dtype = wp.float32 if volume is None else volume.dtype
    if dtype is None:
        raise GraphError("this is an index grid, which holds no values", key="inputs.volume")
    if inputs.gradientName and dtype is not wp.float32:
        raise GraphError("only a volume of floats has a gradient", key="inputs.gradientName")
    values = wp.zeros(len(points), dtype, device=context.device)
    gradients = wp.zeros(len(points) if inputs.gradientName else 0, wp.vec3, device=context.device)
    if volume is not None:
        context.run(sample, len(points), volume.id, points, mode, values)
    if volume is not None and inputs.gradientName:
        matrix = np.array(volume.get_grid_info().transform_matrix, np.float64).reshape(3, 3)
        context.run(find_gradients, len(points), volume.id, points, wp.mat33(*np.linalg.pinv(matrix).T.flat), gradients)
    if len(geometry):
        geometry = geometry.with_attribute(inputs.name, values, "point")
        if inputs.gradientName:
            geometry = geometry.with_attribute(inputs.gradientName, gradients, "point")
    outputs.geometry, outputs.values, outputs.gradients = geometry, values, gradients
