"""A copy of some geometry at each point of another."""

import numpy as np

import treadle as wp
from treadle_nodes.library.geometry.placing import PLACING, TARGET, on_points, scales_of, target_of, turns_of, upright
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import (
    check_finite,
    check_size,
    composed,
    copied,
    data_names,
    direction,
    origin_of,
    picked,
    rebuilt,
    topology_of,
    typed,
    vectors,
    with_origin,
)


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
    model, target = inputs.geometry, target_of(inputs, context)
    numbers = np.arange(len(vectors(target, key=TARGET)), dtype=np.int32)
    if inputs.selection and len(numbers):
        numbers = numbers[picked(target, inputs.selection, "point")]
        target = rebuilt(target, {"point": numbers})
    topology, places = topology_of(model, "inputs.geometry"), vectors(target, key=TARGET)
    copies = len(places)
    check_size(copies * max(topology.sizes.values()), "points or corners", "use fewer points or a simpler model")
    turns, scales = turns_of(inputs, context, target, copies), scales_of(inputs, target, copies)

    def placed(name: str, shifts: wp.array) -> wp.array:
        values = vectors(model, name, "inputs.geometry")
        result = context.empty(copies * len(values), wp.vec3)
        context.run(place, len(result), values, turns, typed(scales, wp.vec3), shifts, name == "normals", result)
        return result

    given = {"points": placed("points", places)}
    if "normals" in model and model.domain("normals") != "whole":
        given["normals"] = placed("normals", places)
    if on_points(model, "velocities"):
        moving = on_points(target, "velocities")
        given["velocities"] = placed("velocities", vectors(target, "velocities") if moving else wp.zeros_like(places))
    names = [name for name in data_names(target) if on_points(target, name) and name not in PLACING]
    taken_over = {name: target.attribute(name) for name in names} | {"copyIndex": numbers}
    if topology.point_count and not len(topology.faces):
        model = _with_placing(model, inputs, context, target)
    matrices = composed(places.numpy(), turns.numpy(), scales)
    outputs.geometry = with_origin(copied(model, matrices, Bundle(taken_over), given), origin_of(target))


def _with_placing(model: Bundle, inputs: Inputs, context: Context, target: Bundle) -> Bundle:
    """Bare points may be the target of more copies, which must take their copy's turn and size as well."""
    count = len(model["points"])
    is_turned = on_points(target, "orientations") or (inputs.alignToNormals and on_points(target, "normals"))
    if is_turned and "orientations" not in model:
        model = model.with_attribute("orientations", turns_of(inputs, context, model, count))
    is_scaled = inputs.scale != 1 or "scales" in target or (inputs.scaleByWidths and "widths" in target)
    if is_scaled and "scales" not in model:
        model = model.with_attribute("scales", np.ones((count, 3), np.float32))
    return model
