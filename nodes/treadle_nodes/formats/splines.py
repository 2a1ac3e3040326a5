"""Smooth curves as polylines whose points lie on them, about as many as they have control points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from treadle_nodes.formats.columns import expand_runs, first_true, run_starts
from treadle_nodes.formats.errors import Unfit
from treadle_ogn.geometry.arrays import Array

# Each row has the weights of a segment's four control points for one power of its parameter, from zero up.
BASES = {
    "bezier": np.array([[1, 0, 0, 0], [-3, 3, 0, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]),
    "bspline": np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6,
    "catmullRom": np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2,
}
_BEZIER_STEPS = 6
_HIGHEST_ORDER = 32


class Blend(NamedTuple):
    """Each new row is a weighted sum of a few of `size` old ones."""

    size: int
    rows: Array
    weights: Array

    def __call__(self, values: Array) -> Array:
        if values.dtype.kind != "f":
            return np.asarray(values[np.take_along_axis(self.rows, self.weights.argmax(axis=1)[:, None], 1)[:, 0]])
        return np.asarray(np.einsum("nk,nk...->n...", self.weights, values[self.rows]), values.dtype)


class Polylines(NamedTuple):
    counts: Array
    """Of points. A closed curve has one more vertex."""
    is_closed: bool
    from_controls: Blend | None = None
    from_joints: Blend | None = None
    """For values at the ends of segments."""

    def chains(self) -> tuple[Array, Array]:
        """The counts and indices of the curves."""
        counts = self.counts + (self.is_closed & (self.counts > 0))
        places = expand_runs(np.zeros(len(counts), np.int64), counts) % np.repeat(self.counts, counts)
        return counts.astype(np.int32), (np.repeat(run_starts(self.counts), counts) + places).astype(np.int32)


def cubic_polylines(counts: Array, basis: str, wrap: str) -> Polylines:
    """`wrap` is "nonperiodic", "periodic" or "pinned". A curve with too few control points is left empty."""
    is_bezier, is_closed = basis == "bezier", wrap == "periodic"
    is_pinned, (stride, steps) = wrap == "pinned" and not is_bezier, (3, _BEZIER_STEPS) if is_bezier else (1, 1)
    segments = np.maximum(counts // stride if is_closed else counts - 1 if is_pinned else (counts - 4) // stride + 1, 0)
    joints = segments + ((segments > 0) & (not is_closed))
    sizes = segments * steps + joints - segments
    curve, along = np.repeat(np.arange(len(counts)), sizes), expand_runs(np.zeros(len(sizes), np.int64), sizes) / steps
    segment = np.minimum(along.astype(np.int64), segments[curve] - 1)
    t = (along - segment)[:, None]
    rows, weights = segment[:, None] * stride + np.arange(4) - is_pinned, t ** np.arange(4) @ BASES[basis]
    if is_pinned:  # Beyond each end stands the mirror image of the point next to it.
        for end, mirror in ((0, [-1, 2, -1, 0]), (3, [0, -1, 2, -1])):
            is_beyond = (rows[:, end] < 0) | (rows[:, end] >= counts[curve])
            weights[is_beyond] += weights[is_beyond, end, None] * mirror
    rows = rows % counts[curve, None] + run_starts(counts)[curve, None]
    ends = (segment[:, None] + [0, 1]) % joints[curve, None] + run_starts(joints)[curve, None]
    at_joints = Blend(int(joints.sum()), ends, np.hstack([1 - t, t]))
    return Polylines(sizes, is_closed, Blend(int(counts.sum()), rows, weights), at_joints)


def nurbs_polylines(counts: Array, orders: Array, knots: Array, pulls: Array | None = None) -> Polylines:
    """`pulls` are the control points' weights. A curve with few of them for its order gets more points."""
    if len(orders) != len(counts) or len(knots) != (counts + orders).sum():
        raise Unfit("the curves' orders and knots do not fit their points")
    if (bad := first_true((orders < 2) | (orders > np.minimum(counts, _HIGHEST_ORDER)))) is not None:
        raise Unfit(f"curve {bad} has {counts[bad]} points and the order {orders[bad]}")
    steps = np.where((orders > 2) & (counts < 2 * orders), _BEZIER_STEPS, 1)
    spans = counts - orders + 1
    sizes = spans * steps + 1
    curve = np.repeat(np.arange(len(counts)), sizes)
    along, order = expand_runs(np.zeros(len(sizes), np.int64), sizes) / steps[curve], orders[curve]
    span = np.minimum(along.astype(np.int64), spans[curve] - 1)
    at = run_starts(counts + orders)[curve] + span + order - 1
    u = knots[at] + (along - span) * (knots[at + 1] - knots[at])
    weights = np.zeros((len(curve), int(orders.max(initial=1))))
    weights[:, 0] = 1
    for degree in range(1, weights.shape[1]):  # The recurrence of Cox and de Boor.
        live, carried = np.flatnonzero(order > degree), 0.0
        for k in range(degree):
            low, high = knots[at[live] + k + 1 - degree], knots[at[live] + k + 1]
            share = np.divide(u[live] - low, high - low, out=np.ones(len(live)), where=high > low) * weights[live, k]
            weights[live, k], carried = carried + weights[live, k] - share, share
        weights[live, degree] = carried
    rows = np.minimum(span[:, None] + np.arange(weights.shape[1]), counts[curve, None] - 1)
    rows += run_starts(counts)[curve, None]
    if pulls is not None and len(pulls) == counts.sum() and (pulls > 0).all():
        weights *= pulls[rows]
        weights /= weights.sum(axis=1, keepdims=True)
    return Polylines(sizes, False, Blend(int(counts.sum()), rows, weights))
