"""The weighted mean of an attribute within a distance."""

import numpy as np

import treadle as wp
from treadle_nodes.library.attribute_names import named
from treadle_nodes.library.tables import floats, launch, units
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import adapt, check_finite, check_least, deformed, realized, role_of, shares, typed


@wp.kernel
def _blur(
    grid: wp.uint64, places: wp.array[wp.vec3], radius: float, values: wp.array[wp.vec4], means: wp.array[wp.vec4]
) -> None:
    i = wp.tid()
    change, total = wp.vec4(), float(0.0)
    for other in wp.hash_grid_query(grid, places[i], radius):
        height = 1.0 - wp.length_sq(places[other] - places[i]) / (radius * radius)
        if height > 0.0 and wp.isfinite(values[other]):
            change += height * height * (values[other] - values[i])
            total += height * height
    means[i] = values[i] + change / wp.max(total, 1.0)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "radius")
    check_least(inputs, radius=0, iterations=0)
    outputs.geometry = geometry = realized(inputs.geometry)
    if not (geometry.count("point") and inputs.radius and inputs.iterations):
        return
    name, domain = inputs.name, named(geometry, inputs.name, "inputs.name")
    values, role = geometry[name].numpy(), role_of(geometry, name)
    if domain == "whole" or geometry.is_string(name) or role in ("id", "orientation") or values[:1].size > 4:
        raise GraphError(f"'{name}' must be a number or a vector for each element", key="inputs.name")
    if not len(values):
        return
    places = typed(adapt(geometry, "points", domain, "inputs.geometry").numpy(), wp.vec3)
    grid = wp.HashGrid(128, 128, 128, device="cpu")
    grid.build(places, inputs.radius)
    columns, freedom = values.reshape(len(values), -1), floats(shares(geometry, inputs.selection, domain))
    rows, means = floats(columns.take(range(4), axis=1, mode="clip")), np.empty((len(values), 4), np.float32)
    for _ in range(inputs.iterations):
        launch(_blur, len(rows), grid.id, places, inputs.radius, rows, means)
        rows += freedom[:, np.newaxis] * (means - rows)
    result = floats(rows[:, : columns.shape[1]].reshape(values.shape))
    result = units(result) if role == "normal" else result
    blurred = geometry.attribute(name, result) if values.dtype.kind == "f" else result
    outputs.geometry = (
        deformed(geometry, blurred) if name == "points" else geometry.with_attribute(name, blurred, domain)
    )
