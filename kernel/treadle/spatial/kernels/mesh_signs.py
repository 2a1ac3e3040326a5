"""Ways to tell whether a point is inside a mesh. Each gives -1 for inside and 1 for outside."""

from treadle.builtins.library import (
    atan2,
    clamp,
    cross,
    dot,
    floor,
    isfinite,
    length,
    length_sq,
    normalize,
    sqrt,
    where,
)
from treadle.frontend.definitions import builtin
from treadle.spatial.kernels.buffers import _least_among_lanes, _note_tree_shape, _read
from treadle.spatial.kernels.mesh import MeshEntry, Patch
from treadle.spatial.kernels.mesh_rays import _count_crossings, _first_hit
from treadle.spatial.kernels.tree import FINISHED, INFINITY, Face, _box_distance_sq, _next_item, _next_node
from treadle.spatial.kernels.triangles import _solid_angle
from treadle.types.api import float64, struct, uint64, vec3, vec3d

HALF_TURN = 3.141592653589793


@builtin
def _sign_by_rays(mesh: MeshEntry, point: vec3) -> float:
    """Inside if two of three rays first meet a face's back. They lean off the axes, along which edges often lie."""
    direction, inside, outside = vec3(1.0, 0.000731, 0.000413), 0, 0
    while (inside < 2) & (outside < 2):
        behind = _first_hit(mesh, point, direction, INFINITY).sign < 0.0
        inside, outside = inside + int(behind), outside + int(not behind)
        direction = vec3(direction.z, direction.x, direction.y)
    return where(inside == 2, -1.0, 1.0)


@builtin
def _sign_by_parity(id: uint64, point: vec3, ray_count: int, spread: float) -> float:
    """Inside if most rays cross the surface an odd number of times, whichever way its faces point."""
    odd, lean = 0, vec3(0.5)
    for _ in range(ray_count):
        for axis in range(3):
            lean[axis] += (0.8191725, 0.6710436, 0.5497005)[axis]  # A sequence that fills a cube evenly.
            lean[axis] -= floor(lean[axis])
        odd += _count_crossings(id, point, vec3(1.0) + (2.0 * lean - vec3(1.0)) * spread, False) & 1
    return where(2 * odd > ray_count, -1.0, 1.0)


@struct
class Ball:
    centre: vec3
    radius_sq: float


@builtin
def _ball_touches(ball: Ball, lower: vec3, upper: vec3) -> bool:
    return _box_distance_sq(ball.centre, lower, upper) <= ball.radius_sq


@builtin
def _area_normal_in_ball(face: Face, centre: vec3, radius: float) -> vec3:
    """A face's normal, times twice the area that it has inside a ball, in units of the radius."""
    origin, scale = vec3d(centre), 1.0 / float64(radius)
    a, b, c = (vec3d(face.a) - origin) * scale, (vec3d(face.b) - origin) * scale, (vec3d(face.c) - origin) * scale
    normal = normalize(cross(b - a, c - a))
    disc_sq, area, edges = 1.0 - float(dot(normal, a) * dot(normal, a)), 0.0, 0
    while (edges < 3) & (disc_sq > 0.0):
        # Each edge adds the triangle that it makes with the centre where it is in the disc, and sectors elsewhere.
        along = normalize(b - a)
        height, start, end = float(dot(cross(a, along), normal)), float(dot(a, along)), float(dot(b, along))
        chord = sqrt(max(disc_sq - height * height, 0.0))
        enters, leaves = clamp(-chord, start, end), clamp(chord, start, end)
        before = atan2(height * (enters - start), height * height + start * enters)
        after = atan2(height * (end - leaves), height * height + leaves * end)
        area += height * (leaves - enters) + disc_sq * (before + after)
        a, b, c, edges = b, c, a, edges + 1
    return vec3(normal) * area


@builtin
def _sign_by_normal(mesh: MeshEntry, point: vec3, nearest: Face, u: float, v: float, epsilon: float) -> float:
    """By the mean normal in a small ball round the closest point.

    That is the angle-weighted normal of Baerentzen and Aanaes, but it needs no shared indices and slivers barely count.
    """
    a, b, c = nearest.a, nearest.b, nearest.c
    closest = c + (a - c) * u + (b - c) * v
    longest = sqrt(max(max(length_sq(a - b), length_sq(b - c)), length_sq(c - a)))
    radius = max(epsilon * min(longest, length(point - closest)), 2.0e-6 * (max(abs(closest)) + longest) + 1.0e-18)
    ball, normal, node, trail = Ball(closest, radius * radius), vec3(), 0, 0
    while node != FINISHED:
        item, node, trail = _next_item(mesh.nodes, mesh.order.length, node, trail, ball, _ball_touches)
        if item != 0:
            normal += _area_normal_in_ball(_read(mesh.nodes, Face, item), closest, radius)
    return where(dot(normal, point - closest) < 0.0, -1.0, 1.0)


@builtin
def _winding_number(mesh: MeshEntry, point: vec3, accuracy: float) -> float:
    """The sum of solid angles, in which a patch over `accuracy` radii away is one dipole (Barill et al.).

    Every walk takes the nodes in one order, so the threads of a vector share a walk, and each heeds its `own` nodes.
    """
    _note_tree_shape()
    node, trail, own, total = 1, 0, 1, 0.0
    while node != FINISHED:
        enter, part = False, 0.0
        if node >= mesh.order.length:
            face = _read(mesh.nodes, Face, min(node, mesh.nodes.length - 1))  # Another thread's mesh may be larger.
            if isfinite(face.a.x):
                part = _solid_angle(face.a - point, face.b - point, face.c - point)
        else:
            patch = _read(mesh.patches, Patch, node)
            offset = patch.centre - point
            distance_sq, reach = length_sq(offset), accuracy * patch.radius
            enter = (own == node) & (distance_sq <= reach * abs(reach))
            part = where(enter, 0.0, dot(offset, patch.area_normal) / distance_sq / sqrt(distance_sq))
        total += where(own == node, part, 0.0)
        own = where(own == node, _next_node(node, trail, enter, False, True)[0], own)
        node, trail = _next_node(node, trail, _least_among_lanes(int(not enter)) == 0, False, True)
    return total / (4.0 * HALF_TURN)
