"""The kernels that build a geometry's tables, triangles and normals.

Users' editable copies of Normals and Triangulate rely on the names and parameters of theirs.
"""

from typing import Any

import treadle as wp


@wp.kernel
def link_vertices(starts: wp.array[int], is_closed: bool, owners: wp.array[int], following: wp.array[int]) -> None:
    chain = wp.tid()
    first, end = starts[chain], starts[chain + 1]
    for vertex in range(first, end):
        owners[vertex] = chain
        following[vertex] = wp.where(vertex + 1 < end, vertex + 1, wp.where(is_closed, first, vertex))


@wp.kernel
def count_keys(keys: wp.array[int], counts: wp.array[int]) -> None:
    """On one thread."""
    for item in range(len(keys)):
        counts[keys[item]] += 1


@wp.kernel
def file_by_key(keys: wp.array[int], cursors: wp.array[int], order: wp.array[int]) -> None:
    """A counting sort, on one thread: each item goes where those before it have left its key's cursor."""
    for item in range(len(keys)):
        key = keys[item]
        order[cursors[key]] = item
        cursors[key] += 1


@wp.kernel
def file_terms(
    keys: wp.array[int],
    members: wp.array[int],
    weights: wp.array[float],
    cursors: wp.array[int],
    filed_members: wp.array[int],
    filed_weights: wp.array[float],
) -> None:
    """As `file_by_key`."""
    for item in range(len(keys)):
        at = cursors[keys[item]]
        filed_members[at], filed_weights[at], cursors[keys[item]] = members[item], weights[item], at + 1


@wp.kernel
def file_links(
    starts: wp.array[int], indices: wp.array[int], is_face: bool, cursors: wp.array[int], links: wp.array[int]
) -> None:
    """On one thread, list each edge under both its points; with no `links`, only count.

    A link is twice the other point, and 1 more if the edge is a face's.
    """
    for chain in range(len(starts) - 1):
        first, end = starts[chain], starts[chain + 1]
        for vertex in range(first + int(not is_face), end):
            here, there = indices[vertex], indices[wp.where(vertex > first, vertex, end) - 1]
            if here != there:
                if len(links) > 0:
                    links[cursors[here]], links[cursors[there]] = 2 * there + int(is_face), 2 * here + int(is_face)
                cursors[here] += 1
                cursors[there] += 1


@wp.kernel(repeatable=False)
def sort_links(starts: wp.array[int], links: wp.array[int], valences: wp.array[int], is_open: wp.array[bool]) -> None:
    """Leave each point's neighbours, in order and once each, at the start of its links. Shell's sort suits poles."""
    point = wp.tid()
    first, end, gap = starts[point], starts[point + 1], 1
    while gap < (end - first) / 9:
        gap = 3 * gap + 1
    while gap > 0:
        for item in range(first + gap, end):
            link, place = links[item], item
            while place - gap >= first and links[place - gap] > link:
                links[place] = links[place - gap]
                place -= gap
            links[place] = link
        gap /= 3
    count, faces, has_rim = 0, 0, False
    for at in range(first, end):
        other = links[at] >> 1
        faces += links[at] & 1
        if at + 1 == end or links[wp.min(at + 1, end - 1)] >> 1 != other:
            links[first + count] = other
            count, faces, has_rim = count + 1, 0, has_rim or faces == 1
    valences[point], is_open[point] = count, has_rim or count == 1


@wp.kernel(repeatable=False)
def pack_runs(old_starts: wp.array[int], old: wp.array[int], starts: wp.array[int], members: wp.array[int]) -> None:
    i = wp.tid()
    for k in range(starts[i + 1] - starts[i]):
        members[starts[i] + k] = old[old_starts[i] + k]


@wp.kernel
def mix_runs(
    starts: wp.array[int],
    members: wp.array[int],
    weights: wp.array[float],
    values: wp.array2d[Any],
    result: wp.array2d[Any],
) -> None:
    i = wp.tid()
    for k in range(values.shape[1]):
        base = values[members[starts[i]], k]  # In this form a value that all members share comes out exactly.
        change = values.dtype(0.0)
        for at in range(starts[i] + 1, starts[i + 1]):
            if weights[at] != 0.0:
                change += values.dtype(weights[at]) * (values[members[at], k] - base)
        result[i, k] = base + change


@wp.kernel
def average_runs(
    starts: wp.array[int], members: wp.array[int], values: wp.array2d[Any], means: wp.array2d[Any]
) -> None:
    i = wp.tid()
    first, end = starts[i], starts[i + 1]
    if first < end:
        for k in range(values.shape[1]):
            # In this form, a value that all the members share comes out exactly.
            base, excess = values[members[first], k], values.dtype(0.0)
            for at in range(first + 1, end):
                excess += values[members[at], k] - base
            means[i, k] = base + excess / values.dtype(end - first)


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
    # That still counts a little, since it may be its point's only corner.
    angles[corner] = wp.where(angle < -1e-3, angle + wp.tau, wp.where(angle > 1e-10, angle, 1e-10))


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


@wp.kernel
def corner_normals_like(
    runs: wp.array[int],
    corners: wp.array[int],
    faces: wp.array[int],
    flat: wp.array[wp.vec3],
    angles: wp.array[float],
    indices: wp.array[int],
    old: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
) -> None:
    """As `point_normals`, but blending only the corners that shared a normal, so that sharp edges stay sharp."""
    corner = wp.tid()
    point, own = indices[corner], old[corner]
    total = wp.vec3()
    for k in range(runs[point], runs[point + 1]):
        if corners[k] == corner or old[corners[k]] == own:
            total += angles[corners[k]] * flat[faces[corners[k]]]
    normals[corner] = direction(total)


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


@wp.func
def is_concave(points: wp.array[wp.vec3], indices: wp.array[int], first: int, end: int, up: wp.vec3) -> bool:
    concave = False
    if end - first > 3:
        a, b = points[indices[end - 2]], points[indices[end - 1]]
        for corner in range(first, end):
            c = points[indices[corner]]
            concave = concave or turn(a, b, c, up) < 0.0
            a, b = b, c
    return concave


@wp.kernel
def find_concave(
    points: wp.array[wp.vec3], indices: wp.array[int], starts: wp.array[int], found: wp.array[int]
) -> None:
    first, end = starts[wp.tid()], starts[wp.tid() + 1]
    if is_concave(points, indices, first, end, face_normal(points, indices, first, end)):
        found[0] = 1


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
    concave = is_concave(points, indices, first, end, normal)
    corner, last = first, triangle_starts[face + 1] - 1
    for triangle in range(triangle_starts[face], last + 1):
        tries = last - triangle + 3
        while concave and triangle < last and not is_ear(points, indices, after, corner, normal):
            corner, tries = after[corner], tries - 1
            concave = tries > 0  # A polygon that crosses itself may have no ear, and the rest of it becomes a fan.
        second = after[corner]
        triangles[triangle] = wp.vec3i(corner, second, after[second])
        after[corner] = after[second]
