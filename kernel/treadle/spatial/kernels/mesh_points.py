"""The closest and furthest points of a mesh, and the faces near a place."""

from treadle.builtins.library import isfinite, where
from treadle.frontend.definitions import Updated, builtin
from treadle.spatial.kernels.buffers import _entry, _read
from treadle.spatial.kernels.bvh import BALL, BvhQuery, _query_touches, bvh_query_aabb, bvh_query_sphere
from treadle.spatial.kernels.mesh import MESHES, MeshEntry, _read_face, mesh_get_bvh
from treadle.spatial.kernels.mesh_signs import _sign_by_normal, _sign_by_parity, _sign_by_rays, _winding_number
from treadle.spatial.kernels.plates import _plate_distance_sq
from treadle.spatial.kernels.tree import (
    FINISHED,
    Face,
    Node,
    _fused_dot,
    _least_face,
    _next_item,
)
from treadle.spatial.kernels.triangles import _closest_on_triangle
from treadle.types.api import struct, uint64, vec3


@struct
class MeshQueryPoint:
    """A point of a mesh, if `result` is true. `u` and `v` weigh the face's first two corners; `sign` is -1 inside."""

    result: bool
    sign: float
    face: int
    u: float
    v: float


@builtin
def _face_distance_sq(point: vec3, face: Face) -> float:
    return _closest_on_triangle(point, face.a, face.b, face.c)[0]


@builtin
def _weights_of_closest(mesh: MeshEntry, point: vec3, a: vec3, b: vec3, c: vec3):
    """Only its derivative needs the mesh."""
    _, u, v = _closest_on_triangle(point, a, b, c)
    return u, v


@builtin
def _closest_face(mesh: MeshEntry, point: vec3, max_dist: float):
    count, hit, face = mesh.order.length, MeshQueryPoint(), Face()
    limit = where(isfinite(point), max_dist * max_dist, -1.0)
    item = _least_face(mesh.nodes, count, point, limit, _plate_distance_sq, _face_distance_sq, False)
    if item != 0:
        face = _read_face(mesh, item)
        hit.result, hit.face = True, face.number
        hit.u, hit.v = _weights_of_closest(mesh, point, face.a, face.b, face.c)
    return hit, face


@builtin
def mesh_query_point_no_sign(id: uint64, point: vec3, max_dist: float) -> MeshQueryPoint:
    """The closest point of the mesh, if it is nearer than `max_dist`. Its `sign` is 0."""
    return _closest_face(_entry(MESHES, id), point, max_dist)[0]


@builtin
def mesh_query_point(id: uint64, point: vec3, max_dist: float) -> MeshQueryPoint:
    """The closest point, signed by whether rays from `point` meet the backs of faces."""
    hit = mesh_query_point_no_sign(id, point, max_dist)
    if hit.result:
        hit.sign = _sign_by_rays(_entry(MESHES, id), point)
    return hit


@builtin
def mesh_query_point_sign_parity(
    id: uint64, point: vec3, max_dist: float, n_sample: int = 1, perturbation_scale: float = 0.1
) -> MeshQueryPoint:
    """The closest point, signed by whether most of `n_sample` rays cross the mesh an odd number of times."""
    hit = mesh_query_point_no_sign(id, point, max_dist)
    if hit.result:
        hit.sign = _sign_by_parity(id, point, n_sample, perturbation_scale)
    return hit


@builtin
def mesh_query_point_sign_normal(id: uint64, point: vec3, max_dist: float, epsilon: float = 1.0e-3) -> MeshQueryPoint:
    """The closest point, signed by the normal there: the fastest sign, and right for a closed mesh.

    The normal is averaged within `epsilon` times the distance, or times the face's size if that is less.
    """
    mesh = _entry(MESHES, id)
    hit, face = _closest_face(mesh, point, max_dist)
    if hit.result:
        hit.sign = _sign_by_normal(mesh, point, face, hit.u, hit.v, epsilon)
    return hit


@builtin
def mesh_query_point_sign_winding_number(
    id: uint64, point: vec3, max_dist: float, accuracy: float = 2.0, threshold: float = 0.5
) -> MeshQueryPoint:
    """The closest point, inside where the winding number exceeds `threshold`: the best sign for a mesh with holes.

    A greater `accuracy` is slower and more exact. A mesh without `support_winding_number` is signed by rays.
    """
    mesh, hit = _entry(MESHES, id), mesh_query_point_no_sign(id, point, max_dist)
    if hit.result:
        if mesh.patches.length > 0:
            hit.sign = where(_winding_number(mesh, point, accuracy) > threshold, -1.0, 1.0)
        else:
            hit.sign = _sign_by_rays(mesh, point)
    return hit


@builtin
def _box_reach_cost(point: vec3, lower: vec3, upper: vec3, node: Node) -> float:
    reach = max(point - lower, upper - point)
    return -_fused_dot(reach, reach)


@builtin
def _corner_costs(point: vec3, face: Face) -> vec3:
    a, b, c = face.a - point, face.b - point, face.c - point
    return -vec3(_fused_dot(a, a), _fused_dot(b, b), _fused_dot(c, c))


@builtin
def _face_reach_cost(point: vec3, face: Face) -> float:
    return min(_corner_costs(point, face))


@builtin
def mesh_query_furthest_point_no_sign(id: uint64, point: vec3, min_dist: float) -> MeshQueryPoint:
    """The furthest point of the mesh, which is a corner, if it is further than `min_dist`."""
    mesh, hit = _entry(MESHES, id), MeshQueryPoint()
    count, limit = mesh.order.length, -min_dist * abs(min_dist)
    item = 0
    if isfinite(point):
        item = _least_face(mesh.nodes, count, point, limit, _box_reach_cost, _face_reach_cost, False)
    if item != 0:
        face = _read(mesh.nodes, Face, item)
        hit.result, hit.face, costs = True, face.number, _corner_costs(point, face)
        hit.u, hit.v = float(costs.x == min(costs)), float((costs.y == min(costs)) & (costs.y != costs.x))
    return hit


# The forms below set their arguments when they find a point, and say whether they did.


@builtin
def _unpack_hit(hit: MeshQueryPoint, sign: Updated[float], face: Updated[int], u: Updated[float], v: Updated[float]):
    if hit.result:
        sign, face, u, v = hit.sign, hit.face, hit.u, hit.v  # noqa: F841
    return hit.result


Index, Real = Updated[int], Updated[float]


@builtin
def mesh_query_point_no_sign(id: uint64, point: vec3, max_dist: float, face: Index, bary_u: Real, bary_v: Real) -> bool:
    return _unpack_hit(mesh_query_point_no_sign(id, point, max_dist), 0.0, face, bary_u, bary_v)


@builtin
def mesh_query_furthest_point_no_sign(
    id: uint64, point: vec3, min_dist: float, face: Index, bary_u: Real, bary_v: Real
) -> bool:
    return _unpack_hit(mesh_query_furthest_point_no_sign(id, point, min_dist), 0.0, face, bary_u, bary_v)


@builtin
def mesh_query_point(
    id: uint64, point: vec3, max_dist: float, inside: Real, face: Index, bary_u: Real, bary_v: Real
) -> bool:
    return _unpack_hit(mesh_query_point(id, point, max_dist), inside, face, bary_u, bary_v)


@builtin
def mesh_query_point_sign_parity(
    id: uint64,
    point: vec3,
    max_dist: float,
    inside: Real,
    face: Index,
    bary_u: Real,
    bary_v: Real,
    n_sample: int = 1,
    perturbation_scale: float = 0.1,
) -> bool:
    hit = mesh_query_point_sign_parity(id, point, max_dist, n_sample, perturbation_scale)
    return _unpack_hit(hit, inside, face, bary_u, bary_v)


@builtin
def mesh_query_point_sign_normal(
    id: uint64,
    point: vec3,
    max_dist: float,
    inside: Real,
    face: Index,
    bary_u: Real,
    bary_v: Real,
    epsilon: float = 1.0e-3,
) -> bool:
    return _unpack_hit(mesh_query_point_sign_normal(id, point, max_dist, epsilon), inside, face, bary_u, bary_v)


@builtin
def mesh_query_point_sign_winding_number(
    id: uint64,
    point: vec3,
    max_dist: float,
    inside: Real,
    face: Index,
    bary_u: Real,
    bary_v: Real,
    accuracy: float = 2.0,
    threshold: float = 0.5,
) -> bool:
    hit = mesh_query_point_sign_winding_number(id, point, max_dist, accuracy, threshold)
    return _unpack_hit(hit, inside, face, bary_u, bary_v)


@struct
class MeshQuery:
    """The faces of a mesh that a box or ball touches, one at a time."""

    _mesh: uint64
    _boxes: BvhQuery


@builtin
def mesh_query_aabb(id: uint64, low: vec3, high: vec3) -> MeshQuery:
    """The faces whose bounds overlap the box from `low` to `high`. Loop with `for`, or with `mesh_query_next`."""
    return MeshQuery(id, bvh_query_aabb(mesh_get_bvh(id), low, high))


@builtin
def mesh_query_sphere(id: uint64, center: vec3, radius: float) -> MeshQuery:
    """The faces that come within `radius` of `center`."""
    return MeshQuery(id, bvh_query_sphere(mesh_get_bvh(id), center, radius))


@builtin
def _advance_mesh_query(query: MeshQuery):
    mesh, boxes = _entry(MESHES, query._mesh), query._boxes
    count, node, trail, item, index = mesh.order.length, boxes._node, boxes._trail, 0, 0
    while (item == 0) & (node != FINISHED):
        item, node, trail = _next_item(mesh.nodes, count, node, trail, boxes, _query_touches)
        if boxes._kind == BALL and item != 0:
            item = where(_face_distance_sq(boxes._lower, _read(mesh.nodes, Face, item)) <= boxes._reach, item, 0)
    query._boxes._node, query._boxes._trail = node, trail
    if item != 0:
        index = _read(mesh.order, int, item - count)
    return query, item != 0, index


MeshQuery._advance_ = _advance_mesh_query


@builtin
def mesh_query_next(query: Updated[MeshQuery], index: Updated[int]) -> bool:
    """Set `index` to the query's next face, and say whether there was one."""
    query, found, following = _advance_mesh_query(query)
    index = where(found, following, index)
    return found


@builtin
def mesh_query_aabb_next(query: Updated[MeshQuery], index: Updated[int]) -> bool:
    """Another name for `mesh_query_next`."""
    return mesh_query_next(query, index)
