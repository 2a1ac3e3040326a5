"""Attributes for new triangles that lie on old ones."""

from typing import Any

import numpy as np

from treadle_nodes.library.tables import dots, floats, ints, places_of, ratios
from treadle_ogn import Bundle
from treadle_ogn.toolkit import Array, Mix, rebuilt, triangles_of


def laid_on(old: Bundle, places: Array, triangles: Array, *under: Array) -> Bundle:
    """A new mesh. `under` has the triangle of `old` that each point reads from, then each corner, then each face."""
    split, indices, (of_points, of_corners, of_faces) = triangles_of(old), ints(triangles.ravel()), under
    points, corners = split.points.numpy(), places_of(old)[split.points.numpy()]
    sources: dict[str, Any] = {
        "point": Mix.of_rows(points[of_points], _weights(corners[of_points], places)),
        "corner": Mix.of_rows(split.corners.numpy()[of_corners], _weights(corners[of_corners], places[indices])),
        "face": split.faces.numpy()[of_faces],
    }
    counts = np.full(len(triangles), 3, np.int32)
    return rebuilt(old, sources, points=floats(places), faceVertexCounts=counts, faceVertexIndices=indices)


def _weights(corners: Array, places: Array) -> Array:
    a, b, c = corners.swapaxes(0, 1)
    normals, offsets = np.cross(b - a, c - a), places - a
    u = ratios(dots(np.cross(offsets, c - a), normals), dots(normals, normals))
    v = ratios(dots(np.cross(b - a, offsets), normals), dots(normals, normals))
    weights = np.stack([1 - u - v, u, v], axis=1).clip(0, None)
    return ratios(weights, weights.sum(axis=1, keepdims=True))
