"""Blend each point's value with those of its neighbours."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.library.attribute_names import named
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import (
    check_finite,
    check_least,
    deformed,
    seen_through,
    shares,
    topology_of,
    typed,
    with_models_changed,
)

# Taubin's pass band: shapes of a lower frequency than this keep their size.
_PASS_BAND = 0.1


@wp.kernel
def relax(
    starts: wp.array[int],
    neighbours: wp.array[int],
    freedom: wp.array[float],
    strength: float,
    values: wp.array[Any],
    result: wp.array[Any],
) -> None:
    """One pass. A point's neighbours are `neighbours[starts[i]:starts[i + 1]]`."""
    i = wp.tid()
    own = values[i]
    pull, count = values.dtype(0.0), 0.0
    for k in range(starts[i], starts[i + 1]):
        difference = values[neighbours[k]] - own
        if wp.isfinite(difference):
            pull += difference
            count += 1.0
    result[i] = own + pull * (strength * freedom[i] / wp.max(count, 1.0))


KERNELS = (relax,)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_least(inputs, iterations=0, strength=0)
    check_finite(inputs, "strength")
    geometry, name = inputs.geometry, inputs.attribute
    if selection := inputs.selection.strip("! "):
        geometry = seen_through(geometry, [selection])
    models = with_models_changed(
        Bundle(instances=geometry.instances),
        lambda model: _smoothed(model, None, inputs, context) if name in model and not selection else model,
    )
    if selection and (geometry.count("point") or geometry.instances):
        named(geometry, selection, "inputs.selection")
    if name in geometry or not geometry.instances:
        geometry = _smoothed(geometry, inputs.influence if inputs.influence.size else None, inputs, context)
    outputs.geometry = geometry.with_components(models.instances) if models else geometry


def _smoothed(geometry: Bundle, influence: wp.array | None, inputs: Inputs, context: Context) -> Bundle:
    topology, name = topology_of(geometry, "inputs.geometry"), inputs.attribute
    if not ((len(topology.faces) or len(topology.curves)) and inputs.iterations and inputs.strength):
        return geometry
    domain, values = geometry.domain(name), geometry[name]
    if domain != "point" or values.ndim != 1 or values.dtype not in (wp.float32, wp.vec2, wp.vec3, wp.vec4):
        raise GraphError(f"'{name}' must be a float or a vector of floats on each point", key="inputs.attribute")
    if influence is not None and influence.shape != values.shape:
        raise GraphError(f"expected one value for each of the {len(values)} points", key="inputs.influence")
    freedom = np.ones(len(values), np.float32) if influence is None else influence.numpy().clip(0, 1)
    if inputs.selection:
        freedom *= shares(geometry, inputs.selection, "point")
    if inputs.pinBoundary:
        freedom[topology.boundary.numpy()] = 0.0
    tables = [each.to(context.device) for each in (*topology.neighbours, typed(freedom, wp.float32))]
    steps = [min(inputs.strength, 1.0)]
    if inputs.preserveVolume:  # Beyond a half, the pair of steps would make the finest ripples grow.
        steps = [steps[0] * 0.5, 1.0 / (_PASS_BAND - 2.0 / steps[0])]
    buffers = [context.empty(len(values), values.dtype) for _ in range(2)]
    for _ in range(inputs.iterations):
        for strength in steps:
            context.run(relax, len(values), *tables, strength, values, buffers[0])
            values = buffers[0]
            buffers.reverse()
    return deformed(geometry, values) if name == "points" else geometry.with_attribute(name, values)
