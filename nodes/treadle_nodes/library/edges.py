"""The edges of faces, and which corners lie along each."""

from functools import cached_property

import numpy as np

import treadle as wp
from treadle_nodes.library.tables import dots, launch
from treadle_ogn import Bundle
from treadle_ogn.toolkit import Array, grouped, normals_of, topology_of


def _keys(here: Array, there: Array) -> Array:
    """One number for each pair of points, whichever comes first."""
    keys: Array = np.minimum(here, there).astype(np.int64) << 32 | np.maximum(here, there)
    return keys


@wp.kernel
def _number_edges(
    order: wp.array[int],
    lows: wp.array[int],
    highs: wp.array[int],
    of_corner: wp.array[int],
    firsts: wp.array[int],
    uses: wp.array[int],
) -> None:
    """One thread, over corners in the order of their edges."""
    edge, ends = int(-1), wp.vec2i(-1)
    for at in range(len(order)):
        corner = order[at]
        if ends != wp.vec2i(lows[corner], highs[corner]):
            edge, ends = edge + 1, wp.vec2i(lows[corner], highs[corner])
            firsts[edge] = corner
        of_corner[corner] = edge
        uses[edge] += 1


class Edges:
    """A corner's edge leads from its point, `here`, to that of the following corner, `there`.

    Edges are in the order of their `ends`, the lower first. `corners` has the first along each, and `uses` how many.
    """

    def __init__(self, here: Array, following: Array, owners: Array) -> None:
        self.here, self.there, self.following, self.owners = here, here.take(following), following, owners
        lows, highs, count = np.minimum(here, self.there), np.maximum(here, self.there), here.max(initial=0) + 1
        order = grouped(highs, count)[1]
        order = order.take(grouped(lows.take(order), count)[1])
        self.of_corner, firsts, uses = (np.zeros(len(here), np.int32) for _ in range(3))
        launch(_number_edges, 1, order, lows, highs, self.of_corner, firsts, uses)
        self.corners, self.uses = (each[: np.count_nonzero(uses)] for each in (firsts, uses))
        self.ends = np.stack([lows.take(self.corners), highs.take(self.corners)], axis=1)

    @staticmethod
    def of(geometry: Bundle) -> "Edges":
        faces = topology_of(geometry).faces
        return Edges(faces.indices.numpy(), faces.following.numpy(), faces.owners.numpy())

    def __len__(self) -> int:
        return len(self.ends)

    def among(self, pairs: Array) -> Array:
        """Whether each edge joins one of these pairs of points."""
        keys, wanted, is_among = _keys(*self.ends.T), _keys(*pairs.T), np.zeros(len(self), bool)
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        is_among[places[keys[places] == wanted] if len(keys) else []] = True
        return is_among

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """The two corners of each edge that has just two faces."""
        firsts = self.corners[self.of_corner]
        seconds = np.flatnonzero((self.uses[self.of_corner] == 2) & (firsts != np.arange(len(firsts))))
        return firsts[seconds], seconds

    def sharper_than(self, geometry: Bundle, degrees: float) -> Array:
        """Whether each edge's two faces are further apart than an angle."""
        is_sharp, (first, second) = np.zeros(len(self), bool), self.pairs
        if degrees < 180:
            normals = normals_of(geometry, "face").numpy()
            one, other = normals[self.owners[first]], normals[self.owners[second]]
            is_bent = dots(one, other) < np.cos(np.radians(degrees)) - 1e-6
            is_sharp[self.of_corner[first]] = is_bent & one.any(axis=1) & other.any(axis=1)
        return is_sharp
