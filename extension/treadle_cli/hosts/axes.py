"""Between a host's Z-up space and the graph's."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_blender.protocol import Array
from treadle_ogn.hosting import ROLES, Affine

SPATIAL = {name: role for role in ("point", "vector", "normal") for name in ROLES[role].names}
"""The role of each attribute that turns with the axes."""

_Z_TO_Y = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def into_graph(up: str) -> Array:
    return _Z_TO_Y if up == "Y" else np.eye(4)


def is_spatial(name: str, values: Array) -> bool:
    return name in SPATIAL and values.shape[1:] == (3,) and values.dtype == np.float32


class Placement:
    """A host's matrix, as it takes vectors into the graph."""

    def __init__(self, matrix: list[list[float]], up: str) -> None:
        self.given = (matrix, up)
        self._affine = Affine(into_graph(up) @ matrix)
        self.linear, self.offset = self._affine.linear.ravel().tolist(), self._affine.shifts[0].tolist()
        self.mirrors = bool(self._affine.mirrors[0])

    def arguments(self, name: str) -> tuple[Any, Any, bool]:
        """What `transform_vectors` needs for a spatial attribute."""
        role = SPATIAL[name]
        linear = self._affine.across.ravel().tolist() if role == "normal" else self.linear
        return wp.mat33(*linear), wp.vec3(*self.offset) if role == "point" else wp.vec3(), role == "normal"
