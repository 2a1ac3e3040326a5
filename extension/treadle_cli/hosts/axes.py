"""Between a host's Z-up space and the graph's."""

from typing import Any, NamedTuple

import numpy as np

import treadle as wp
from treadle_blender.protocol import Array, Message
from treadle_ogn import Bundle
from treadle_ogn.hosting import ROLES, Affine, quaternion_product
from treadle_ogn.toolkit import converted, role_of, to_graph_space, typed

SPATIAL = {name: role for role in ("point", "vector", "normal") for name in ROLES[role].names}
"""The role of each attribute that turns with the axes."""
RESTATED = ("length", "scale", "orientation")


class HostSpace(NamedTuple):
    up: str
    """The graph's axis that the host's Z becomes."""
    unit: float = 1.0
    """The host's, in metres."""

    @classmethod
    def of(cls, request: Message) -> "HostSpace":
        return cls(request["up"], request["unit"])

    def into_graph(self, is_length: bool = True) -> Array:
        return to_graph_space("Z" if self.up == "Y" else "Y", self.unit if is_length else 1.0)


def restated(geometry: Bundle, name: str, change: Array) -> Array | None:
    """Lengths, scales and orientations in another space. None for attributes of other roles."""
    if role_of(geometry, name) not in RESTATED or geometry[name].numpy().dtype.kind != "f":
        return None
    values: Array = converted(Bundle({name: geometry[name]}), change)[name].numpy()
    return values


def restated_matrices(matrices: Array, change: Array) -> Array:
    """`change @ matrix @ inverse` for each, as one product."""
    both_sides = np.kron(change, np.linalg.inv(change).T).astype(np.float32)
    return (matrices.reshape(-1, 16) @ both_sides.T).reshape(-1, 4, 4)


def is_spatial(name: str, values: Array) -> bool:
    return name in SPATIAL and values.shape[1:] == (3,) and values.dtype == np.float32


class Placement:
    """A host's matrix, as it takes vectors into the graph."""

    def __init__(self, matrix: list[list[float]], space: HostSpace) -> None:
        self.given, self.change = (matrix, space), space.into_graph()
        self._affine = Affine(self.change @ matrix)
        self.linear, self.offset = self._affine.linear.ravel().tolist(), self._affine.shifts[0].tolist()
        self.mirrors = bool(self._affine.mirrors[0])

    def arguments(self, name: str) -> tuple[Any, Any, bool]:
        """What `transform_vectors` needs for a spatial attribute."""
        role = SPATIAL[name]
        linear = self._affine.across.ravel().tolist() if role == "normal" else self.linear
        return wp.mat33(*linear), wp.vec3(*self.offset) if role == "point" else wp.vec3(), role == "normal"

    def orientations(self, values: Array) -> wp.array:
        """The host's quaternions, turned with their object but still in its axes."""
        turned = quaternion_product(Affine(self.given[0]).turns, np.roll(values[:, 0], -1, axis=1))
        return typed(turned, wp.quat)
