"""A copy of some geometry at each point of another."""

import numpy as np

import treadle as wp
from treadle_nodes.library.attributes import (
    check_finite,
    check_size,
    data_names,
    replaced,
    selected,
    typed,
    vectors,
)
from treadle_nodes.library.shading import direction
from treadle_nodes.library.topology import Topology, topology_of
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs

_PLACING = ("normals", "orientations", "scales", "widths")
_TARGET = "inputs.target"


@wp.kernel
def upright(normals: wp.array[wp.vec3], turns: wp.array[wp.quat]) -> None:
    """The turn of each copy, where the target has normals but no orientations."""
    i = wp.tid()
    up, normal = wp.vec3(0.0, 1.0, 0.0), direction(normals[i])
    turns[i] = wp.quat_between_vectors(up, wp.where(normal == wp.vec3(), up, normal))


@wp.kernel
def place(
    values: wp.array[wp.vec3],
    turns: wp.array[wp.quat],
    scales: wp.array[wp.vec3],
    shifts: wp.array[wp.vec3],
    are_normals: bool,
    result: wp.array[wp.vec3],
) -> None:
    """Run over all the copies for each of the model's points, normals and velocities, which are `values`."""
    i = wp.tid()
    copy = i / len(values)
    value, turn, scale = values[i % len(values)], wp.normalize(turns[copy]), scales[copy]
    if are_normals:
        across = wp.vec3(scale.y * scale.z, scale.z * scale.x, scale.x * scale.y) * wp.sign(scale.x * scale.y * scale.z)
        result[i] = direction(wp.quat_rotate(turn, wp.cw_mul(value, across)))
    else:
        result[i] = wp.quat_rotate(turn, wp.cw_mul(value, scale)) + shifts[copy]


KERNELS = (upright, place)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "scale")
    model, target, topology = inputs.geometry, inputs.target, topology_of(inputs.geometry, context)
    places = vectors(target, key=_TARGET)
    copies, size = len(places), len(vectors(model))
    check_size(copies * max(topology.sizes.values()), "points or corners", "use fewer points or a simpler model")
    turns, scales = _turns(inputs, context, copies), _scales(inputs, copies)

    def placed(name: str, shifts: wp.array) -> wp.array:
        values = vectors(model, name)
        result = context.empty(copies * len(values), wp.vec3)
        context.run(place, len(result), values, turns, typed(scales, wp.vec3), shifts, name == "normals", result)
        return result

    arrays = {"points": placed("points", places)}
    if "normals" in model and model.domain("normals") != "whole":
        arrays["normals"] = placed("normals", places)
    if _on_points(model, "velocities"):
        moving = _on_points(target, "velocities")
        arrays["velocities"] = placed("velocities", vectors(target, "velocities") if moving else wp.zeros_like(places))
    taken_over = [name for name in data_names(target) if _on_points(target, name) and name not in (*_PLACING, *arrays)]
    arrays |= {name: typed(target[name].numpy().repeat(size, axis=0), target[name].dtype) for name in taken_over}
    arrays["copyIndex"] = np.arange(copies, dtype=np.int32).repeat(size)
    if _on_points(model, "widths") and model["widths"].numpy().ndim == 1:
        arrays["widths"] = typed(
            np.outer(np.cbrt(abs(scales.prod(axis=1))), model["widths"].numpy()).ravel(), wp.float32
        )
    if "faceVertexIndices" in model:
        arrays["faceVertexIndices"] = (
            size * np.arange(copies, dtype=np.int32)[:, np.newaxis] + topology.indices
        ).ravel()
    for name in model:
        if name not in arrays and model.domain(name) != "whole":
            values = model[name].numpy()
            arrays[name] = typed(np.tile(values, (copies, *[1] * (values.ndim - 1))), model[name].dtype)
    result = replaced(model, arrays, dict.fromkeys([*taken_over, "copyIndex"], "point"))
    outputs.geometry = _turned_over(result, topology, scales.prod(axis=1) < 0)


def _on_points(geometry: Bundle, name: str) -> bool:
    return name in geometry and geometry.domain(name) == "point"


def _turns(inputs: Inputs, context: Context, copies: int) -> wp.array:
    target = inputs.target
    if _on_points(target, "orientations"):
        if (values := target["orientations"].numpy()).shape != (copies, 4):
            raise GraphError("'orientations' must be a list of quaternions", key=_TARGET)
        return typed(values, wp.quat)
    turns = wp.full(copies, wp.quat(0.0, 0.0, 0.0, 1.0), wp.quat, device=context.device)
    if inputs.alignToNormals and _on_points(target, "normals"):
        context.run(upright, copies, vectors(target, "normals", _TARGET), turns)
    return turns


def _scales(inputs: Inputs, copies: int) -> np.ndarray:
    scales = np.full((copies, 3), inputs.scale, np.float32)
    for name in ("scales", "widths") if inputs.scaleByWidths else ("scales",):
        if name in inputs.target:
            values, domain = inputs.target[name].numpy(), inputs.target.domain(name)
            if values.shape[1:] not in ((), (3,)) or not (domain == "point" or (domain, len(values)) == ("whole", 1)):
                raise GraphError(f"'{name}' must be one number or 3-vector for each point, or for all", key=_TARGET)
            scales *= values[:, np.newaxis] if values.ndim == 1 else values
    return scales


def _turned_over(copies: Bundle, topology: Topology, mirrored: np.ndarray) -> Bundle:
    """The mirrored copies' faces are reversed, so that they still face outwards."""
    if not mirrored.any():
        return copies
    size = topology.sizes["corner"]
    corners = np.where(mirrored[:, np.newaxis], topology.reversed_corners(), np.arange(size))
    return selected(copies, {"corner": (corners + size * np.arange(len(mirrored))[:, np.newaxis]).ravel()})
