"""Blend each point's value with those of its neighbours."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.library.attributes import check_finite, check_least, remembered, typed
from treadle_nodes.library.topology import Topology, integers, running_starts, topology_of
from treadle_ogn import Context, GraphError, Inputs, Outputs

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
    topology, outputs.geometry = topology_of(geometry, context), geometry
    if not (topology.sizes["face"] and inputs.iterations and inputs.strength):
        return
    domain, values = geometry.domain(name), geometry[name]
    if domain != "point" or values.ndim != 1 or values.dtype not in (wp.float32, wp.vec2, wp.vec3, wp.vec4):
        raise GraphError(f"'{name}' must be a float or a vector of floats on each point", key="inputs.attribute")
    if inputs.influence.size and inputs.influence.shape != values.shape:
        raise GraphError(f"expected one value for each of the {len(values)} points", key="inputs.influence")
    starts, neighbours, boundary = remembered(context, "edges", (topology,), lambda: _edges(topology))
    freedom = inputs.influence.numpy().clip(0, 1) if inputs.influence.size else np.ones(len(values), np.float32)
    if inputs.pinBoundary:
        freedom[boundary] = 0.0
    tables = [each.to(context.device) for each in (starts, neighbours, typed(freedom, wp.float32))]
    steps = [min(inputs.strength, 1.0)]
    if inputs.preserveVolume:  # Beyond a half, the pair of steps would make the finest ripples grow.
        steps = [steps[0] * 0.5, 1.0 / (_PASS_BAND - 2.0 / steps[0])]
    buffers = [context.empty(len(values), values.dtype) for _ in range(2)]
    for _ in range(inputs.iterations):
        for strength in steps:
            context.run(relax, len(values), *tables, strength, values, buffers[0])
            values = buffers[0]
            buffers.reverse()
    outputs.geometry = geometry.with_attribute(name, values)


def _edges(topology: Topology) -> tuple[wp.array, wp.array, np.ndarray]:
    """Where each point's neighbours start, those neighbours, and the points on edges that have one face."""
    here, there = topology.indices.astype(np.int64), topology.indices[topology.next_corners].astype(np.int64)
    edges = np.concatenate([here << 32 | there, there << 32 | here])[np.tile(here != there, 2)]
    edges, uses = np.unique(edges, return_counts=True)
    starts = running_starts(np.bincount(edges >> 32, minlength=topology.point_count))
    return integers(starts), integers(edges & 0xFFFFFFFF), edges[uses == 1] >> 32
