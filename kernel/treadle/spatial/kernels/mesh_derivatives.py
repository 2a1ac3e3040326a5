"""Derivatives of queries on meshes."""

from typing import Any

from treadle.builtins.derivatives.registry import _gradient_of, _has_memory, rule
from treadle.builtins.library import (
    atomic_add,
    cross,
    dot,
    length,
    length_sq,
    matrix_from_rows,
    normalize,
    outer,
    sqrt,
    where,
)
from treadle.builtins.primitives import _require
from treadle.frontend.definitions import builtin
from treadle.memory.array import array
from treadle.spatial.kernels.mesh import MeshEntry
from treadle.spatial.kernels.mesh_points import _closest_face
from treadle.types.api import float64, mat33, vec3, vec3d

_SQUARE_ON = 1.0e-6
"""How far rounding can move a point, as a share of the coordinates' size."""
_PROBE = 0.05
"""How far from a corner to look for more of the mesh, as a share of the face's size."""


@rule
def of__corners_as_fitted(points: array[vec3], indices: array[int], face: int, corners: mat33, same: mat33, g: mat33):
    gradients = _gradient_of(points)
    if _has_memory(gradients) and g != mat33():
        for corner in range(3):
            point = indices[3 * face + corner]
            _require(points[point] == corners[corner], "the gradient needs a refit() after the mesh's points change")
            atomic_add(gradients, point, g[corner])
    return mat33()


@builtin
def _goes_on_along(mesh: MeshEntry, corner: vec3d, step: vec3d, slack: float) -> bool:
    found = False
    for way in range(where(length_sq(step) > 0.0, 2, 0)):
        found |= _closest_face(mesh, vec3(corner + step * float64(1 - 2 * way)), slack)[0].result
    return found


@rule
def of__weights_of_closest(mesh: MeshEntry, point: vec3, a: vec3, b: vec3, c: vec3, found: Any, g: Any):
    """The closest point keeps its gap square to the face, or else to an edge, or else stays at its corner.

    On the border between two of those, the freer is taken: that is the only right one where the mesh goes on straight.
    """
    sides = matrix_from_rows(vec3d(c) - vec3d(b), vec3d(a) - vec3d(c), vec3d(b) - vec3d(a))
    weights, of_weights = vec3d(vec3(found[0], found[1], 1.0 - found[0] - found[1])), vec3d(vec3(g[0], g[1], 0.0))
    closest = vec3d(c) + weights.x * sides[1] - weights.y * sides[0]
    gap, normal = vec3d(point) - closest, cross(sides[0], sides[1])
    slack, area = float64(_SQUARE_ON * max(abs(point) + abs(a) + abs(b) + abs(c))), length(normal)
    slide, is_on_edge = vec3d(), False
    for at in range(3):
        side, along = sides[at], vec3d()
        along[(at + 1) % 3], along[(at + 2) % 3] = -1.0, 1.0
        if abs(weights[at]) <= _SQUARE_ON and length_sq(side) > 0.0 and abs(dot(gap, side)) <= slack * length(side):
            slide, is_on_edge = along * (dot(along, of_weights) / length_sq(side)), True
    if area > 0.0:
        pull, across = of_weights * sides / length_sq(normal), cross(gap, normal)
        if min(weights) > _SQUARE_ON or length(across) <= slack * area:
            slide = sides * pull
        elif not is_on_edge:  # The edge that it can slide on may be another face's.
            way, reach = normalize(across), _PROBE * sqrt(area)
            if reach > 8.0 * slack and _goes_on_along(mesh, closest, way * reach, float(slack)):
                turned = cross(normal, way) / area
                slide = sides * turned * dot(turned, pull)
    moved = slide.x * sides[1] - slide.y * sides[0]
    shares = outer(slide, gap) - outer(weights, moved)
    return vec3(moved), vec3(shares[0]), vec3(shares[1]), vec3(shares[2])
