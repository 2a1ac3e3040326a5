"""Between a host's Z-up space and the graph's."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_blender.protocol import Array

# Other vectors pass as they are: a bundle does not say which of them are directions.
SPATIAL = ("points", "normals", "velocities", "accelerations")

_Z_TO_Y = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def into_graph(up: str) -> Array:
    return _Z_TO_Y if up == "Y" else np.eye(4)


def is_spatial(name: str, values: Array) -> bool:
    return name in SPATIAL and values.shape[1:] == (3,) and values.dtype == np.float32


class Placement:
    """A host's matrix, as it takes vectors into the graph."""

    def __init__(self, matrix: list[list[float]], up: str) -> None:
        self.given = (matrix, up)
        rows = (into_graph(up) @ matrix)[:3].tolist()
        self.linear, self.offset = [each for row in rows for each in row[:3]], [row[3] for row in rows]
        a, b, c, d, e, f, g, h, i = self.linear
        self._cofactors = (
            *(e * i - f * h, f * g - d * i, d * h - e * g),
            *(h * c - i * b, i * a - g * c, g * b - h * a),
            *(b * f - c * e, c * d - a * f, a * e - b * d),
        )
        self.mirrors = a * self._cofactors[0] + b * self._cofactors[1] + c * self._cofactors[2] < 0

    def arguments(self, name: str) -> tuple[Any, Any, bool]:
        """What `transform_vectors` needs for a spatial attribute."""
        linear = self._for_normals() if name == "normals" else self.linear
        offset = wp.vec3(*self.offset) if name == "points" else wp.vec3()
        return wp.mat33(*linear), offset, name == "normals"

    def _for_normals(self) -> list[float]:
        """The inverse transpose up to a factor. As cofactors, it also serves a matrix that flattens."""
        largest = max(map(abs, self._cofactors)) or 1.0
        return [each / (-largest if self.mirrors else largest) for each in self._cofactors]
