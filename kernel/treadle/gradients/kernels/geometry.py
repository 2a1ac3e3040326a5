"""Derivatives of queries on meshes."""

from typing import Any

from treadle.arrays.array import array
from treadle.gradients.kernels.registry import _gradient_of, _has_memory, rule
from treadle.library.api import atomic_add, cross, dot, length, length_sq
from treadle.library.primitives import _require
from treadle.types.api import float64, mat33, vec3, vec3d

_SQUARE_ON = 1.0e-6
"""How far rounding can move a point, as a share of the coordinates' size."""


@rule
def of__corners_as_fitted(points: array[vec3], indices: array[int], face: int, corners: mat33, same: mat33, g: mat33):
    gradients = _gradient_of(points)
    if _has_memory(gradients) and g != mat33():
        for corner in range(3):
            point = indices[3 * face + corner]
            _require(points[point] == corners[corner], "the gradient needs a refit() after the mesh's points change")
            atomic_add(gradients, point, g[corner])
    return mat33()


@rule
def of__closest_on_triangle(point: vec3, a: vec3, b: vec3, c: vec3, found: Any, g: Any):
    """The closest point keeps its gap square to the face, or else to its edge, or else stays at its corner.

    On the border between two of those, the freer is taken: that is the only right one where the mesh goes on flat.
    """
    sides = vec3d(c) - vec3d(b), vec3d(a) - vec3d(c), vec3d(b) - vec3d(a)
    weights, of_weights = vec3d(vec3(found[1], found[2], 1.0 - found[1] - found[2])), vec3d(vec3(g[1], g[2], 0.0))
    gap = vec3d(point) - vec3d(c) - weights.x * sides[1] + weights.y * sides[0]
    slack = float64(_SQUARE_ON * max(abs(point) + abs(a) + abs(b) + abs(c)))
    slide, normal = vec3d(), cross(sides[0], sides[1])
    for at in range(3):
        side, along = sides[at], vec3d()
        along[(at + 1) % 3], along[(at + 2) % 3] = -1.0, 1.0
        if abs(weights[at]) <= _SQUARE_ON and length_sq(side) > 0.0 and abs(dot(gap, side)) <= slack * length(side):
            slide = along * (dot(along, of_weights) / length_sq(side))
    area = length(normal)
    if area > 0.0 and (min(weights) > _SQUARE_ON or length(cross(gap, normal)) <= slack * area):
        pull = (of_weights.x * sides[0] + of_weights.y * sides[1]) / length_sq(normal)
        slide = vec3d(dot(pull, sides[0]), dot(pull, sides[1]), dot(pull, sides[2]))
    moved = slide.x * sides[1] - slide.y * sides[0] + float64(2.0 * g[0]) * gap
    shares = slide.x * gap - weights.x * moved, slide.y * gap - weights.y * moved, slide.z * gap - weights.z * moved
    return vec3(moved), vec3(shares[0]), vec3(shares[1]), vec3(shares[2])
