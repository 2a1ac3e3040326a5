"""The turn and the size that each point of a target gives to a copy."""

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_nodes.library.surfaces import real_geometry
from treadle_ogn import Bundle, Context, GraphError, Inputs
from treadle_ogn.toolkit import adapt, direction, typed, vectors

PLACING = ("normals", "orientations", "scales", "widths")
TARGET = "inputs.target"


@wp.kernel
def upright(normals: wp.array[wp.vec3], turns: wp.array[wp.quat]) -> None:
    """The turn of each copy, where the target has normals but no orientations."""
    i = wp.tid()
    up, normal = wp.vec3(0.0, 1.0, 0.0), direction(normals[i])
    turns[i] = wp.quat_between_vectors(up, wp.where(normal == wp.vec3(), up, normal))


def on_points(geometry: Bundle, name: str) -> bool:
    return name in geometry and geometry.domain(name) == "point"


def target_of(inputs: Inputs, context: Context) -> Bundle:
    """With real points, which have normals wherever it keeps those."""
    target = real_geometry(inputs.target, context, TARGET)
    if "normals" not in target or target.domain("normals") in ("point", "whole"):
        return target
    return target.with_attribute("normals", adapt(target, "normals", "point", TARGET), "point")


def turns_of(inputs: Inputs, context: Context, target: Bundle, copies: int) -> wp.array:
    if on_points(target, "orientations"):
        if (values := target["orientations"].numpy()).shape != (copies, 4):
            raise GraphError("'orientations' must be a list of quaternions", key=TARGET)
        return typed(values, wp.quat)
    turns = wp.full(copies, wp.quat(0.0, 0.0, 0.0, 1.0), wp.quat, device=context.device)
    if inputs.alignToNormals and on_points(target, "normals"):
        context.run(upright, copies, vectors(target, "normals", TARGET), turns)
    return turns


def scales_of(inputs: Inputs, target: Bundle, copies: int) -> NDArray[np.float32]:
    scales = np.full((copies, 3), inputs.scale, np.float32)
    for name in ("scales", "widths") if inputs.scaleByWidths else ("scales",):
        if name in target:
            values, domain = target[name].numpy(), target.domain(name)
            if values.shape[1:] not in ((), (3,)) or not (domain == "point" or (domain, len(values)) == ("whole", 1)):
                raise GraphError(f"'{name}' must be one number or 3-vector for each point, or for all", key=TARGET)
            scales *= values[:, np.newaxis] if values.ndim == 1 else values
    return scales
