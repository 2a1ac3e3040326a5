"""A cloth's springs.

Its edges are stiff, so they are solved in turn, in batches within which no two share a point. The braces against shear
and bending are soft enough for each point to add up its own, all at once.
"""

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_nodes.library.solvers.surfaces import Shading, Surface
from treadle_ogn import GraphError

STRETCH, SHEAR, BEND = range(3)
MOST_AT_A_POINT = 1024


@wp.struct
class Braces:
    """Row k holds every point's k-th brace."""

    counts: wp.array[int]
    others: wp.array2d[int]
    lengths: wp.array2d[float]
    bends: wp.array2d[bool]
    crowding: wp.array2d[float]  # By how much to weaken it, so that the sums at its ends cannot overshoot.


class Springs:
    def __init__(self, surface: Surface) -> None:
        count, point = len(surface.rest), surface.point
        quads = surface.size > 3
        families = [
            np.stack([point, point[surface.ahead]], axis=1),
            np.stack([point[quads], point[surface.ahead[surface.ahead[quads]]]], axis=1),
            _across_edges(surface),
        ]
        kinds = np.repeat([STRETCH, SHEAR, BEND], list(map(len, families)))
        ends = np.sort(np.concatenate(families), axis=1)
        _, first = np.unique(ends[:, 0] * count + ends[:, 1], return_index=True)
        first = first[ends[first, 0] != ends[first, 1]]
        ends, kinds = ends[first], kinds[first]
        lengths = np.linalg.norm(surface.rest[ends[:, 0]] - surface.rest[ends[:, 1]], axis=1)
        areas = surface.areas()
        if not areas.any():
            raise GraphError("the cloth's faces have no area", key="inputs.geometry")
        if np.bincount(ends.ravel()).max() > MOST_AT_A_POINT:
            raise GraphError("too many of the cloth's faces meet at one point; remesh it", key="inputs.geometry")

        stiff = np.flatnonzero(kinds == STRETCH)
        self.batches = [
            (surface.upload(ends[batch], wp.vec2i), surface.upload(lengths[batch], wp.float32))
            for batch in _matchings(ends, stiff, count)
        ]
        soft = kinds != STRETCH
        self.braces = _braces(surface, ends[soft], lengths[soft], kinds[soft] == BEND)
        self.spacing = float(lengths[stiff].mean())
        self.areas = surface.upload(np.maximum(areas, 0.01 * areas.mean()), wp.float32)
        self.shading = Shading(surface)


def _across_edges(surface: Surface) -> NDArray[np.int64]:
    """For each end of an edge between two faces, its other neighbours in those faces: a fold brings them closer."""
    point, ahead, behind = surface.point, surface.ahead, surface.behind
    keys = np.minimum(point, point[ahead]) * len(surface.rest) + np.maximum(point, point[ahead])
    order = np.argsort(keys, kind="stable")
    shared = keys[order[:-1]] == keys[order[1:]]
    one, other = order[:-1][shared], order[1:][shared]
    beside = point[np.stack([behind, ahead[ahead]], axis=1)]
    same_way = (point[one] == point[other])[:, np.newaxis]
    return np.stack([beside[one], np.where(same_way, beside[other], beside[other, ::-1])], axis=2).reshape(-1, 2)


def _braces(
    surface: Surface, ends: NDArray[np.int64], lengths: NDArray[np.float64], bends: NDArray[np.bool_]
) -> Braces:
    owners, others = ends.ravel(), ends[:, ::-1].ravel()
    counts, rows = surface.rows_by_point(owners)
    braces = Braces()
    braces.counts, braces.others = counts, rows(others, wp.int32)
    braces.lengths, braces.bends = rows(lengths.repeat(2), wp.float32), rows(bends.repeat(2), wp.bool)
    braces.crowding = rows(np.maximum(np.bincount(owners)[ends].max(axis=1) / 2, 1).repeat(2), wp.float32)
    return braces


@wp.kernel
def _fill_batch(ends: wp.array[wp.vec2i], is_taken: wp.array[bool], joins: wp.array[bool]):
    """On one thread, since each spring's turn depends on those before it."""
    for spring in range(len(ends)):
        one, other = ends[spring]
        if not is_taken[one] and not is_taken[other]:
            is_taken[one], is_taken[other], joins[spring] = True, True, True


def _matchings(ends: NDArray[np.int64], left: NDArray[np.int64], count: int) -> list[NDArray[np.int64]]:
    """Greedily, taking first the springs whose ends have the nearest numbers. That gives a grid the fewest, four."""
    left = left[np.argsort(ends[left, 1] - ends[left, 0], kind="stable")]
    batches: list[NDArray[np.int64]] = []
    while len(left):
        joins = np.zeros(len(left), bool)
        wp.launch(_fill_batch, 1, [ends[left].astype(np.int32), np.zeros(count, bool), joins], device="cpu")
        batches.append(np.sort(left[joins]))
        left = left[~joins]
    return batches
