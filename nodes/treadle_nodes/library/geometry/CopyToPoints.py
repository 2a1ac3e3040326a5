"""A copy of some geometry at each point of another."""

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_nodes.library.surfaces import real_geometry
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import (
    check_finite,
    check_size,
    composed,
    copied,
    data_names,
    direction,
    topology_of,
    typed,
    vectors,
)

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
    model, target = inputs.geometry, real_geometry(inputs.target, context, _TARGET)
    topology, places = topology_of(model, "inputs.geometry"), vectors(target, key=_TARGET)
    copies = len(places)
    check_size(copies * max(topology.sizes.values()), "points or corners", "use fewer points or a simpler model")
    turns, scales = _turns(inputs, context, target, copies), _scales(inputs, target, copies)

    def placed(name: str, shifts: wp.array) -> wp.array:
        values = vectors(model, name, "inputs.geometry")
        result = context.empty(copies * len(values), wp.vec3)
        context.run(place, len(result), values, turns, typed(scales, wp.vec3), shifts, name == "normals", result)
        return result

    given = {"points": placed("points", places)}
    if "normals" in model and model.domain("normals") != "whole":
        given["normals"] = placed("normals", places)
    if _on_points(model, "velocities"):
        moving = _on_points(target, "velocities")
        given["velocities"] = placed("velocities", vectors(target, "velocities") if moving else wp.zeros_like(places))
    names = [name for name in data_names(target) if _on_points(target, name) and name not in _PLACING]
    taken_over = {name: target.attribute(name) for name in names} | {"copyIndex": np.arange(copies, dtype=np.int32)}
    if topology.point_count and not len(topology.faces):
        model = _with_placing(model, inputs, context, target)
    matrices = composed(places.numpy(), turns.numpy(), scales)
    outputs.geometry = copied(model, matrices, Bundle(taken_over), given)


def _with_placing(model: Bundle, inputs: Inputs, context: Context, target: Bundle) -> Bundle:
    """Bare points may be the target of more copies, which must take their copy's turn and size as well."""
    count = len(model["points"])
    is_turned = _on_points(target, "orientations") or (inputs.alignToNormals and _on_points(target, "normals"))
    if is_turned and "orientations" not in model:
        model = model.with_attribute("orientations", _turns(inputs, context, model, count))
    is_scaled = inputs.scale != 1 or "scales" in target or (inputs.scaleByWidths and "widths" in target)
    if is_scaled and "scales" not in model:
        model = model.with_attribute("scales", np.ones((count, 3), np.float32))
    return model


def _on_points(geometry: Bundle, name: str) -> bool:
    return name in geometry and geometry.domain(name) == "point"


def _turns(inputs: Inputs, context: Context, target: Bundle, copies: int) -> wp.array:
    if _on_points(target, "orientations"):
        if (values := target["orientations"].numpy()).shape != (copies, 4):
            raise GraphError("'orientations' must be a list of quaternions", key=_TARGET)
        return typed(values, wp.quat)
    turns = wp.full(copies, wp.quat(0.0, 0.0, 0.0, 1.0), wp.quat, device=context.device)
    if inputs.alignToNormals and _on_points(target, "normals"):
        context.run(upright, copies, vectors(target, "normals", _TARGET), turns)
    return turns


def _scales(inputs: Inputs, target: Bundle, copies: int) -> NDArray[np.float32]:
    scales = np.full((copies, 3), inputs.scale, np.float32)
    for name in ("scales", "widths") if inputs.scaleByWidths else ("scales",):
        if name in target:
            values, domain = target[name].numpy(), target.domain(name)
            if values.shape[1:] not in ((), (3,)) or not (domain == "point" or (domain, len(values)) == ("whole", 1)):
                raise GraphError(f"'{name}' must be one number or 3-vector for each point, or for all", key=_TARGET)
            scales *= values[:, np.newaxis] if values.ndim == 1 else values
    return scales
