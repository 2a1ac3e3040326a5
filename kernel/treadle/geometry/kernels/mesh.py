"""A mesh's entry, its faces, and keeping its tree up to date."""

from treadle.arrays.array import array
from treadle.compiler.definitions import builtin
from treadle.geometry.kernels.buffers import Buffer, _borrowed, _entry
from treadle.geometry.kernels.tree import Node
from treadle.geometry.kernels.tree_build import NAN, _store_box
from treadle.geometry.kernels.triangles import _unit_normal
from treadle.geometry.table import Table
from treadle.library.api import atomic_min, cross, isfinite, length, tid, where
from treadle.library.primitives import _from_bits
from treadle.runtime.kernel import kernel
from treadle.types.api import struct, uint64, vec3


@struct
class MeshEntry:
    id: uint64
    tree: uint64
    nodes: Buffer
    order: Buffer
    patches: Buffer
    points: Buffer
    velocities: Buffer
    indices: Buffer


MESHES = Table("Mesh", MeshEntry)


@struct
class MeshArrays:
    points: array[vec3]
    velocities: array[vec3]
    indices: array[int]


@struct
class Patch:
    """The faces under a node, as they seem from afar."""

    centre: vec3
    radius: float
    area_normal: vec3
    area: float


@builtin
def _face_corners(values: array[vec3], indices: array[int], face: int):
    return values[indices[3 * face]], values[indices[3 * face + 1]], values[indices[3 * face + 2]]


@builtin
def _finite_face(points: array[vec3], indices: array[int], face: int):
    a, b, c = _face_corners(points, indices, face)
    finite = isfinite(a) & isfinite(b) & isfinite(c)
    return where(finite, a, vec3(NAN)), where(finite, b, vec3(NAN)), where(finite, c, vec3(NAN))


@kernel
def find_bad_corner(indices: array[int], point_count: int, first: array[int]):
    corner = tid()
    if indices[corner] < 0 or indices[corner] >= point_count:
        atomic_min(first, 0, corner)


@kernel
def bound_faces(points: array[vec3], indices: array[int], lowers: array[vec3], uppers: array[vec3]):
    face = tid()
    a, b, c = _finite_face(points, indices, face)
    lowers[face], uppers[face] = min(min(a, b), c), max(max(a, b), c)


@kernel
def fit_faces(points: array[vec3], indices: array[int], order: array[int], nodes: array[Node]):
    i = tid()
    a, b, c = _finite_face(points, indices, order[i])
    nodes[len(order) + i] = Node(a, b, c, vec3(_from_bits(order[i]), 0.0, 0.0), vec3(), 0.0)
    _store_box(nodes, len(order) + i, min(min(a, b), c), max(max(a, b), c))


@builtin
def _patch_of(nodes: array[Node], patches: array[Patch], node: int) -> Patch:
    if node < len(patches):
        return patches[node]
    face = nodes[node]
    if not isfinite(face.a):
        return Patch()
    centre, area_normal = (face.a + face.b + face.c) / 3.0, 0.5 * cross(face.b - face.a, face.c - face.a)
    radius = max(max(length(face.a - centre), length(face.b - centre)), length(face.c - centre))
    return Patch(centre, radius, area_normal, length(area_normal))


@kernel
def fit_patches(first: int, nodes: array[Node], patches: array[Patch]):
    node = first + tid()
    one, other = _patch_of(nodes, patches, 2 * node), _patch_of(nodes, patches, 2 * node + 1)
    area = one.area + other.area
    centre = one.centre + (other.centre - one.centre) * where(area > 0.0, other.area / area, 0.0)
    radius = 0.0
    for part in (one, other):
        radius = max(radius, where(part.area > 0.0, length(part.centre - centre) + part.radius, 0.0))
    boxes = nodes[node]
    corner = max(centre - min(boxes.a, boxes.c), max(boxes.b, boxes.d) - centre)
    patches[node] = Patch(centre, min(radius, length(corner)), one.area_normal + other.area_normal, area)


@builtin
def mesh_get(id: uint64) -> MeshArrays:
    """The mesh's `points`, `velocities` and `indices`, as read-only arrays."""
    mesh = _entry(MESHES, id)
    return MeshArrays(
        _borrowed(mesh.points, vec3, "the mesh's points"),
        _borrowed(mesh.velocities, vec3, "the mesh's velocities"),
        _borrowed(mesh.indices, int, "the mesh's indices"),
    )


@builtin
def mesh_get_bvh(id: uint64) -> uint64:
    """The id of the `Bvh` over the boxes of the mesh's faces."""
    return _entry(MESHES, id).tree


@builtin
def mesh_get_index(id: uint64, index: int) -> int:
    """The point at a corner, of which each face has three."""
    return mesh_get(id).indices[index]


@builtin
def mesh_get_point(id: uint64, index: int) -> vec3:
    """The position of a corner: `points[indices[index]]`."""
    mesh = mesh_get(id)
    return mesh.points[mesh.indices[index]]


@builtin
def mesh_get_velocity(id: uint64, index: int) -> vec3:
    """The velocity of a corner, or zero if the mesh has no velocities."""
    mesh = mesh_get(id)
    return mesh.velocities[mesh.indices[index]] if len(mesh.velocities) > 0 else vec3()


@builtin
def _mix_corners(values: array[vec3], indices: array[int], face: int, u: float, v: float) -> vec3:
    if len(values) == 0 or len(indices) == 0:
        return vec3()
    a, b, c = _face_corners(values, indices, face)
    return a * u + b * v + c * (1.0 - u - v)


@builtin
def mesh_eval_position(id: uint64, face: int, bary_u: float, bary_v: float) -> vec3:
    """The point of a face whose first and second corners have these weights; zero on an empty mesh."""
    mesh = mesh_get(id)
    return _mix_corners(mesh.points, mesh.indices, face, bary_u, bary_v)


@builtin
def mesh_eval_velocity(id: uint64, face: int, bary_u: float, bary_v: float) -> vec3:
    """The velocity there, or zero if the mesh has no velocities."""
    mesh = mesh_get(id)
    return _mix_corners(mesh.velocities, mesh.indices, face, bary_u, bary_v)


@builtin
def mesh_eval_face_normal(id: uint64, face: int) -> vec3:
    """A face's unit normal, by the right-hand rule; zero if it has no area."""
    mesh = mesh_get(id)
    if len(mesh.indices) == 0:
        return vec3()
    a, b, c = _face_corners(mesh.points, mesh.indices, face)
    return _unit_normal(a, b, c)
