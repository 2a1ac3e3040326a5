"""Splitting polygons into triangles: a fan where the polygon is convex, and clipped ears where it is not."""

import numpy as np

import treadle as wp
from treadle_nodes.formats.geometry import Array
from treadle_nodes.library.shading import face_normal
from treadle_nodes.library.topology import Topology, integers, running_starts
from treadle_ogn import Context, GraphError


@wp.func
def turn(a: wp.vec3, b: wp.vec3, c: wp.vec3, normal: wp.vec3) -> float:
    return wp.dot(wp.cross(b - a, c - a), normal)


@wp.func
def is_ear(points: wp.array[wp.vec3], indices: wp.array[int], after: wp.array[int], first: int, up: wp.vec3) -> bool:
    """Whether the triangle of `first` and the two corners after it lies within the polygon."""
    third = after[after[first]]
    a, b, c = points[indices[first]], points[indices[after[first]]], points[indices[third]]
    clear = turn(a, b, c, up) > 0.0
    other = after[third]
    while clear and other != first:
        p = points[indices[other]]
        inside = turn(a, b, p, up) >= 0.0 and turn(b, c, p, up) >= 0.0 and turn(c, a, p, up) >= 0.0
        clear = not (inside and p != a and p != b and p != c)  # A bridge to a hole visits its ends twice.
        other = after[other]
    return clear


@wp.kernel(repeatable=False)
def split(
    points: wp.array[wp.vec3],
    indices: wp.array[int],
    starts: wp.array[int],
    triangle_starts: wp.array[int],
    after: wp.array[int],
    triangles: wp.array[wp.vec3i],
) -> None:
    """Each triangle is three corners of its face. `after` has the next corner round the face that is still left."""
    face = wp.tid()
    first, end = starts[face], starts[face + 1]
    normal = face_normal(points, indices, first, end)
    concave = False
    for corner in range(first, end):
        second = after[corner]
        a, b, c = points[indices[corner]], points[indices[second]], points[indices[after[second]]]
        concave = concave or turn(a, b, c, normal) < 0.0
    corner, last = first, triangle_starts[face + 1] - 1
    for triangle in range(triangle_starts[face], last + 1):
        tries = last - triangle + 3
        while concave and triangle < last and not is_ear(points, indices, after, corner, normal):
            corner, tries = after[corner], tries - 1
            concave = tries > 0  # A polygon that crosses itself may have no ear, and the rest of it becomes a fan.
        second = after[corner]
        triangles[triangle] = wp.vec3i(corner, second, after[second])
        after[corner] = after[second]


def triangulate(context: Context, points: wp.array, topology: Topology) -> tuple[Array, Array]:
    """The three corners of each triangle, and the face that it is part of."""
    pieces = np.maximum(topology.counts - 2, 0)
    faces = np.repeat(np.arange(len(pieces), dtype=np.int32), pieces)
    if (topology.counts == 3).all():
        return np.arange(len(topology.indices), dtype=np.int32).reshape(-1, 3), faces
    triangles = wp.zeros(len(faces), wp.vec3i, device=context.device)
    tables = (topology.indices, topology.starts, running_starts(pieces), topology.next_corners.copy())
    context.run(split, len(pieces), points, *map(integers, tables), triangles)
    corners = triangles.numpy()
    if context.is_copy and (wild := corners[(corners < 0) | (corners >= len(topology.indices))]).size:
        raise GraphError(f"a triangle uses corner {wild[0]}, but there are {len(topology.indices)} corners")
    return corners, faces
