"""Evenly spaced points along curves."""

import numpy as np

from treadle_nodes.library.curves.polylines import Polylines
from treadle_nodes.library.tables import floats, ints, ratios, spread
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import (
    Mix,
    check_least,
    check_size,
    deleted,
    for_each_part,
    rebuilt,
    running_starts,
    topology_of,
    with_changed,
)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_least(inputs, segments=0)
    if not (inputs.segments or inputs.length > 0):
        raise GraphError(f"the length must be above zero, not {inputs.length}", key="inputs.length")
    outputs.geometry = for_each_part(
        inputs.geometry,
        lambda part: with_changed(part, "curve", lambda curves: _resampled(curves, inputs), inputs.selection),
        inputs.selection,
    )


def _resampled(geometry: Bundle, inputs: Inputs) -> Bundle:
    geometry = deleted(geometry, "curve", topology_of(geometry).curves.counts.numpy() == 0)
    old = Polylines(geometry)
    wanted = np.full(len(old.counts), inputs.segments) if inputs.segments else np.rint(old.totals / inputs.length)
    wanted = np.where(old.counts > 1, np.maximum(wanted, np.where(old.is_closed, 3, 1)), 0)
    check_size(wanted.sum(dtype=float), "points", "use a greater length or fewer segments", 2**27)
    counts = ints(wanted + 1)
    owners, steps = spread(counts)
    shares = ratios(steps, wanted[owners])
    first, last = old.starts[owners], old.lasts[owners]
    goals = old.running[first] + shares * old.totals[owners]
    before = (np.searchsorted(old.running, goals, side="right") - 1).clip(first, np.maximum(last - 1, first))
    weights = ratios(goals - old.running[before], old.sizes[before]).clip(0, 1)
    vertices, weights = np.stack([before, old.following[before]], axis=1), np.stack([1 - weights, weights], axis=1)
    is_point = ~(old.is_closed[owners] & (shares == 1))
    indices = np.cumsum(is_point) - 1
    indices[~is_point] = indices[running_starts(counts)[:-1][old.is_closed]]
    sources = {
        "point": Mix.of_rows(old.indices[vertices[is_point]], weights[is_point]),
        "curveVertex": Mix.of_rows(vertices, weights),
    }
    result = rebuilt(
        geometry,
        {**sources, "curve": np.arange(len(counts))},
        curveVertexCounts=counts,
        curveVertexIndices=ints(indices),
    )
    made = {"tangents": floats(Polylines(result).tangents()[is_point]), "curveU": floats(shares[is_point])}
    return result.without(*made).with_attributes(made)
