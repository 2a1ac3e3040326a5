"""The edges of faces, and which corners lie along each."""

from functools import cached_property

import numpy as np

from treadle_nodes.library.tables import dots, first_members, ints
from treadle_ogn import Bundle
from treadle_ogn.toolkit import Array, normals_of, topology_of


def edge_keys(here: Array, there: Array) -> Array:
    """One number for each pair of points, whichever comes first."""
    keys: Array = np.minimum(here, there).astype(np.int64) << 32 | np.maximum(here, there)
    return keys


class Edges:
    """A corner's edge leads from its point, `here`, to that of the following corner, `there`."""

    def __init__(self, here: Array, following: Array, owners: Array) -> None:
        self.here, self.there, self.following, self.owners = here, here[following], following, owners
        self.keys, of_corner, self.uses = np.unique(
            edge_keys(self.here, self.there), return_inverse=True, return_counts=True
        )
        self.of_corner = ints(of_corner)

    @staticmethod
    def of(geometry: Bundle) -> "Edges":
        faces = topology_of(geometry).faces
        return Edges(faces.indices.numpy(), faces.following.numpy(), faces.owners.numpy())

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def ends(self) -> Array:
        return ints(np.stack([self.keys >> 32, self.keys & 0xFFFFFFFF], axis=1))

    @cached_property
    def corners(self) -> Array:
        """The first corner along each edge."""
        return first_members(self.of_corner, len(self))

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
