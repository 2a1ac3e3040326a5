"""Rays against a mesh."""

from treadle.builtins.library import dot, isfinite, where
from treadle.builtins.primitives import _bits
from treadle.frontend.definitions import Updated, builtin
from treadle.spatial.kernels.buffers import _entry, _read
from treadle.spatial.kernels.groups import _group_root, _group_tree
from treadle.spatial.kernels.mesh import MESHES, MeshEntry, _read_face
from treadle.spatial.kernels.tree import (
    FINISHED,
    INFINITY,
    Face,
    Node,
    Slabs,
    _box_entry,
    _least_face,
    _next_item,
    _slabs,
)
from treadle.spatial.kernels.triangles import (
    RayFrame,
    _ray_crosses_triangle,
    _ray_frame,
    _ray_meets_triangle,
    _touched_side,
    _unit_normal,
)
from treadle.types.api import struct, uint64, vec3

SAME_PLACE = 1.0e-5
"""How far two faces' distances to a shared edge may differ by rounding, as a fraction."""


@struct
class MeshQueryRay:
    """Where a ray first meets a mesh, if `result` is true. `sign` is 1 on a face's front and -1 on its back."""

    result: bool
    sign: float
    face: int
    t: float
    u: float
    v: float
    normal: vec3


@struct
class Ray:
    slabs: Slabs
    frame: RayFrame
    max_t: float
    """Negative if the ray is not finite or has no direction, so that it meets nothing."""


@builtin
def _mesh_ray(start: vec3, direction: vec3, max_t: float) -> Ray:
    valid = isfinite(start) & isfinite(direction) & (max(abs(direction)) > 0.0)
    direction = where(valid, direction, vec3(1.0))
    return Ray(_slabs(start, direction, 0.0), _ray_frame(start, direction), where(valid, max_t, -1.0))


@builtin
def _ray_box_bound(ray: Ray, lower: vec3, upper: vec3, node: Node) -> float:
    return _box_entry(ray.slabs, lower, upper)


@builtin
def _ray_face_cost(ray: Ray, face: Face) -> float:
    return _ray_meets_triangle(ray.frame, face.a, face.b, face.c)[0]


@builtin
def _first_hit(mesh: MeshEntry, start: vec3, direction: vec3, max_t: float) -> MeshQueryRay:
    ray, count, hit = _mesh_ray(start, direction, max_t), mesh.order.length, MeshQueryRay()
    item = _least_face(mesh.nodes, count, ray, ray.max_t, _ray_box_bound, _ray_face_cost, False)
    if item != 0:
        face = _read_face(mesh, item)
        hit.result, hit.face = True, face.number
        hit.t, hit.u, hit.v = _ray_meets_triangle(ray.frame, face.a, face.b, face.c)
        hit.normal = _unit_normal(face.a, face.b, face.c)
        hit.sign = where(dot(hit.normal, direction) > 0.0, -1.0, 1.0)
    return hit


@builtin
def mesh_get_group_root(id: uint64, group: int) -> int:
    """The `root` with which a ray meets only one group's faces. It is -1, the whole mesh, if there is no such group."""
    return _group_root(_entry(MESHES, id).group_spans, group)


@builtin
def _mesh_under(id: uint64, root: int) -> MeshEntry:
    mesh = _entry(MESHES, id)
    if root >= 0:
        mesh.nodes, mesh.order.length = _group_tree(mesh.group_spans, mesh.group_nodes, root)
    return mesh


@builtin
def mesh_query_ray(id: uint64, start: vec3, dir: vec3, max_t: float, root: int = -1) -> MeshQueryRay:
    """The first face, seen from either side, that holds `start + t * dir` for some `t` from 0 to `max_t`."""
    return _first_hit(_mesh_under(id, root), start, dir, max_t)


@builtin
def mesh_query_ray(
    id: uint64,
    start: vec3,
    dir: vec3,
    max_t: float,
    t: Updated[float],
    bary_u: Updated[float],
    bary_v: Updated[float],
    sign: Updated[float],
    normal: Updated[vec3],
    face: Updated[int],
    root: int = -1,
) -> bool:
    hit = mesh_query_ray(id, start, dir, max_t, root)
    if hit.result:
        t, bary_u, bary_v, sign, normal, face = hit.t, hit.u, hit.v, hit.sign, hit.normal, hit.face  # noqa: F841
    return hit.result


@builtin
def mesh_query_ray_anyhit(id: uint64, start: vec3, dir: vec3, max_t: float, root: int = -1) -> bool:
    """Whether a ray meets any face before `max_t`, which is quicker than finding the first."""
    mesh, ray = _mesh_under(id, root), _mesh_ray(start, dir, max_t)
    return _least_face(mesh.nodes, mesh.order.length, ray, ray.max_t, _ray_box_bound, _ray_face_cost, True) != 0


@builtin
def _ray_touches(ray: Ray, lower: vec3, upper: vec3) -> bool:
    return _box_entry(ray.slabs, lower, upper) < ray.max_t


@builtin
def _count_crossings(id: uint64, start: vec3, dir: vec3, with_rims: bool, root: int = -1) -> int:
    mesh, ray = _mesh_under(id, root), _mesh_ray(start, dir, INFINITY)
    node, trail, crossings = 0, 0, 0
    while node != FINISHED:
        item, node, trail = _next_item(mesh.nodes, mesh.order.length, node, trail, ray, _ray_touches)
        if item != 0:
            face = _read(mesh.nodes, Face, item)
            crosses = _ray_crosses_triangle(ray.frame, face.a, face.b, face.c)
            if with_rims and (not crosses) & (_ray_face_cost(ray, face) < INFINITY):
                crosses = _counts_for_rim(mesh, ray, item, face)
            crossings += int(crosses)
    return crossings


@builtin
def _counts_for_rim(mesh: MeshEntry, ray: Ray, own_item: int, own: Face) -> bool:
    """For a face that is touched but not crossed: whether it is the first such at an open edge or corner.

    Round a closed one, the faces have each of their other corners twice, so that their marks cancel.
    """
    t = _ray_face_cost(ray, own)
    one, other = _touched_side(ray.frame, own.a, own.b, own.c)
    node, trail, counted, marks = 0, 0, False, uint64(0)
    while node != FINISHED:
        item, node, trail = _next_item(mesh.nodes, mesh.order.length, node, trail, ray, _ray_touches)
        if item != 0:
            face = _read(mesh.nodes, Face, item)
            if abs(_ray_face_cost(ray, face) - t) <= SAME_PLACE * t:
                counted |= (item < own_item) | _ray_crosses_triangle(ray.frame, face.a, face.b, face.c)
            mark, has_one, has_other = uint64(0), False, False
            for corner in (face.a, face.b, face.c):
                has_one, has_other = has_one | (corner == one), has_other | (corner == other)
                mark ^= where(corner == one, uint64(0), _place_mark(corner))
            has_area = (face.a != face.b) & (face.b != face.c) & (face.c != face.a)
            marks ^= where(has_one & has_other & has_area, where(one == other, mark, uint64(1)), uint64(0))
    return (marks != uint64(0)) & (not counted)


@builtin
def _place_mark(point: vec3) -> uint64:
    mark = uint64(1)
    for axis in range(3):
        mark = (mark ^ uint64(_bits(point[axis] + 0.0))) * uint64(0x9E3779B97F4A7C15)  # Adding makes -0 into 0.
        mark ^= mark >> uint64(32)
    return mark


@builtin
def mesh_query_ray_count_intersections(id: uint64, start: vec3, dir: vec3, root: int = -1) -> int:
    """How many times a ray crosses the mesh. Crossing at an edge or a corner, shared or open, counts once."""
    return _count_crossings(id, start, dir, True, root)
