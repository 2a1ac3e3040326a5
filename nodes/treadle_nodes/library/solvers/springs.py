"""A cloth's springs, in batches within which no two share a point, so that a batch is solved in parallel."""

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_nodes.library.solvers.surfaces import Shading, Surface
from treadle_ogn import GraphError

STRETCH, SHEAR, BEND = range(3)
MOST_BATCHES = 2000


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

        # The stiffest springs go last, and so have the last word.
        soft, stiff = np.flatnonzero(kinds != STRETCH), np.flatnonzero(kinds == STRETCH)
        batches = [*_matchings(ends, soft, count), *_matchings(ends, stiff, count)]
        order = np.concatenate(batches)
        self.batch_sizes = list(map(len, batches))
        self.ends = surface.upload(ends[order], wp.vec2i)
        self.kinds = surface.upload(kinds[order], wp.int32)
        self.lengths = surface.upload(lengths[order], wp.float32)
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


def _matchings(ends: NDArray[np.int64], left: NDArray[np.int64], count: int) -> list[NDArray[np.int64]]:
    """Luby's method: a spring joins the batch if it has the lowest rank at both of its ends."""
    ranks = np.arange(len(ends), dtype=np.int64) * 2654435761 % 2**32
    batches: list[NDArray[np.int64]] = []
    placed = np.zeros(len(ends), bool)
    while len(left):
        if len(batches) == MOST_BATCHES:
            raise GraphError("too many edges of the cloth meet at one point; remesh it", key="inputs.geometry")
        free, taken = left, np.zeros(count, bool)
        while len(free):
            lowest = np.full(count, 2**32)
            np.minimum.at(lowest, ends[free].ravel(), np.repeat(ranks[free], 2))
            chosen = free[(lowest[ends[free]] == ranks[free, np.newaxis]).all(axis=1)]
            placed[chosen] = taken[ends[chosen]] = True
            free = free[~taken[ends[free]].any(axis=1)]
        batches.append(left[placed[left]])
        left = left[~placed[left]]
    return batches
