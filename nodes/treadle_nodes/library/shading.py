"""Normals from faces. Each point adds up its own corners in order, so the sums repeat on any device."""

import math

import treadle as wp
from treadle_nodes.library.topology import Topology, integers
from treadle_ogn import Context


@wp.func
def direction(v: wp.vec3) -> wp.vec3:
    """`v` at length 1, however large or small it is; zero if it has no direction."""
    largest = wp.max(wp.abs(v))
    return wp.where(wp.isfinite(v) and largest > 0.0, wp.normalize(v / largest), wp.vec3())


@wp.func
def face_normal(points: wp.array[wp.vec3], indices: wp.array[int], first: int, end: int) -> wp.vec3:
    area = wp.vec3()
    for corner in range(first + 1, end - 1):
        origin = points[indices[first]]
        area += wp.cross(points[indices[corner]] - origin, points[indices[corner + 1]] - origin)
    return direction(area)


@wp.kernel
def face_normals(
    points: wp.array[wp.vec3], indices: wp.array[int], starts: wp.array[int], normals: wp.array[wp.vec3]
) -> None:
    """A face's points are `indices[starts[face]:starts[face + 1]]`."""
    face = wp.tid()
    normals[face] = face_normal(points, indices, starts[face], starts[face + 1])


@wp.kernel
def corner_angles(
    points: wp.array[wp.vec3],
    indices: wp.array[int],
    starts: wp.array[int],
    faces: wp.array[int],
    flat: wp.array[wp.vec3],
    angles: wp.array[float],
) -> None:
    """The angle at each corner, by which its face counts towards the normal there."""
    corner = wp.tid()
    face = faces[corner]
    first, last, here = starts[face], starts[face + 1] - 1, points[indices[corner]]
    ahead = points[indices[wp.where(corner == last, first, corner + 1)]] - here
    behind = points[indices[wp.where(corner == first, last, corner - 1)]] - here
    angle = wp.atan2(wp.dot(wp.cross(ahead, behind), flat[face]), wp.dot(ahead, behind))
    # A concave corner's angle comes out negative; one that is only just below zero is a rounded sliver.
    angles[corner] = wp.where(angle < -1e-3, angle + wp.tau, wp.where(angle > 0.0, angle, 0.0))


@wp.kernel
def point_normals(
    runs: wp.array[int],
    corners: wp.array[int],
    faces: wp.array[int],
    flat: wp.array[wp.vec3],
    angles: wp.array[float],
    normals: wp.array[wp.vec3],
) -> None:
    """A point's corners are `corners[runs[point]:runs[point + 1]]`, and `flat` has each face's normal."""
    point = wp.tid()
    total = wp.vec3()
    for k in range(runs[point], runs[point + 1]):
        total += angles[corners[k]] * flat[faces[corners[k]]]
    normals[point] = direction(total)


@wp.kernel
def corner_normals(
    runs: wp.array[int],
    corners: wp.array[int],
    faces: wp.array[int],
    flat: wp.array[wp.vec3],
    angles: wp.array[float],
    indices: wp.array[int],
    least_cosine: float,
    normals: wp.array[wp.vec3],
) -> None:
    """As `point_normals`, but leaving out the faces that meet the corner's own at a sharp edge."""
    corner = wp.tid()
    point, own = indices[corner], flat[faces[corner]]
    total = wp.vec3()
    for k in range(runs[point], runs[point + 1]):
        other = flat[faces[corners[k]]]
        if wp.dot(own, other) >= least_cosine:
            total += angles[corners[k]] * other
    normals[corner] = direction(total)


def normals(context: Context, points: wp.array, topology: Topology, domain: str, cusp_angle: float = 60.0) -> wp.array:
    """Unit normals on a domain. On corners, faces more than `cusp_angle` degrees apart are not blended."""
    sizes, indices, starts = topology.sizes, integers(topology.indices), integers(topology.starts)
    flat = context.empty(sizes["face"], wp.vec3)
    context.run(face_normals, len(flat), points, indices, starts, flat)
    if domain == "face":
        return flat
    faces, angles = integers(topology.corner_faces), context.empty(sizes["corner"], wp.float32)
    context.run(corner_angles, len(angles), points, indices, starts, faces, flat, angles)
    tables, result = (
        (*map(integers, topology.point_corners), faces, flat, angles),
        context.empty(sizes[domain], wp.vec3),
    )
    if domain == "point":
        context.run(point_normals, len(result), *tables, result)
    else:
        least_cosine = math.cos(math.radians(min(cusp_angle, 180.0))) - 1e-6
        context.run(corner_normals, len(result), *tables, indices, least_cosine, result)
    return result
