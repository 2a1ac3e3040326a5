"""Plates: pairs of parallel planes that enclose the faces under a node.

Boxes round a sloping surface are thick, so a search for the closest point would open hundreds of them. A plate is thin.
It is where `abs(dot(x, reach) - level) <= dot(reach, reach)`, so `reach` runs from its middle to a side.
A node with no plate has a `reach` of zero.
"""

from treadle.builtins.library import cross, fma, isnan, sqrt, where
from treadle.frontend.definitions import builtin
from treadle.spatial.kernels.tree import Face, Node, _box_distance_sq, _fused_dot, _larger, _node_box, _smaller
from treadle.types.api import vec2, vec3

ROUNDING = 2.0e-6
"""What a query may lose, as a part of the largest coordinate. The next two are what fitting a plate may."""
ROUNDING_OVER_FACES = 0.5e-6
ROUNDING_OVER_PLATES = 1.5e-6


@builtin
def _plate_distance_sq(point: vec3, lower: vec3, upper: vec3, node: Node) -> float:
    """No more than the square of the distance to what lies in both a box and the node's plate, if it has one."""
    half_sq = _fused_dot(node.reach, node.reach)
    height = (_fused_dot(point, node.reach) - node.level) / half_sq
    above, gap = _larger(0.0, abs(height) - 1.0), vec3()
    for axis in range(3):
        foot, slack = fma(-height, node.reach[axis], point[axis]), abs(node.reach[axis]) + ROUNDING * max(abs(point))
        gap[axis] = _larger(0.0, _larger(lower[axis] - foot, foot - upper[axis]) - slack)
    return _larger(0.99999 * fma(above * half_sq, above, _fused_dot(gap, gap)), _box_distance_sq(point, lower, upper))


@builtin
def _largest_part(vector: vec3) -> float:
    return _larger(_larger(abs(vector.x), abs(vector.y)), abs(vector.z))


@builtin
def _direction(vector: vec3) -> vec3:
    """Of unit length, or else zero. The vector's square must neither overflow nor underflow."""
    size = sqrt(_fused_dot(vector, vector))
    return where(size > 1.0e-16, vector * (1.0 / size), vec3())


@builtin
def _facing(one: Face, other: Face) -> vec3:
    """The mean normal of two faces by area, whichever way each points. It is a unit or zero."""
    first, second = cross(one.b - one.a, one.c - one.a), cross(other.b - other.a, other.c - other.a)
    first, second = where(isnan(first.x), vec3(), first), where(isnan(second.x), vec3(), second)
    total = first + where(_fused_dot(first, second) < 0.0, -second, second)
    return _direction(total * (1.0 / _larger(_largest_part(total), 1.0e-37)))


@builtin
def _between(one: vec3, other: vec3) -> vec3:
    """The normal midway between two, whichever way each points. Each is a unit or zero, and so is this."""
    total = one + where(_fused_dot(one, other) < 0.0, -other, other)
    return total * (1.0 / sqrt(_larger(0.5, _fused_dot(total, total))))


@builtin
def _face_extent(normal: vec3, face: Face) -> vec2:
    """The least and greatest that `dot(x, normal)` can be on a face."""
    a, b, c = _fused_dot(normal, face.a), _fused_dot(normal, face.b), _fused_dot(normal, face.c)
    return vec2(_smaller(_smaller(a, b), c), _larger(_larger(a, b), c))


@builtin
def _node_extent(normal: vec3, child: Node, own_normal: vec3, lower: vec3, upper: vec3) -> vec2:
    """The child's plate bounds the part of the normal that is along its own, and its box bounds the rest."""
    centre, half = 0.5 * (upper + lower), 0.5 * (upper - lower)
    shared, thickness = _fused_dot(normal, own_normal), _fused_dot(child.reach, own_normal)
    rest = normal - own_normal * shared
    middle = shared * child.level / thickness + _fused_dot(rest, centre)  # NaN if it has no plate.
    filled = thickness - ROUNDING * _largest_part(centre)  # The room for queries need not grow with each level.
    spread = abs(shared) * filled + _fused_dot(abs(rest), half)
    box_middle, box_spread = _fused_dot(normal, centre), _fused_dot(abs(normal), half)
    return vec2(_larger(middle - spread, box_middle - box_spread), _smaller(middle + spread, box_middle + box_spread))


@builtin
def _with_plate(node: Node, normal: vec3, one: vec2, other: vec2, rounding: float) -> Node:
    """`one` and `other` are the extents of its children."""
    other = where(isnan(other.x), one, other)
    low, high = _smaller(one.x, other.x), _larger(one.y, other.y)
    lower, upper = _node_box(node)
    scale = _larger(_largest_part(lower), _largest_part(upper))
    thickness = 0.500001 * (high - low) + ((ROUNDING + rounding) * scale + 1.0e-15)
    usable = scale < 1.0e15  # Beyond this, the products in a query would overflow.
    node.reach = where(usable, normal * thickness, vec3())
    node.level = where(usable, 0.5 * (high + low) * thickness, 0.0)
    return node


@builtin
def _plated_over_faces(node: Node, one: Face, other: Face) -> Node:
    normal = _facing(one, other)
    return _with_plate(node, normal, _face_extent(normal, one), _face_extent(normal, other), ROUNDING_OVER_FACES)


@builtin
def _plated_over_nodes(node: Node, one: Node, other: Node) -> Node:
    one_normal, other_normal = _direction(one.reach), _direction(other.reach)
    normal = _between(one_normal, other_normal)
    one_extent = _node_extent(normal, one, one_normal, node.a, node.b)
    other_extent = _node_extent(normal, other, other_normal, node.c, node.d)
    return _with_plate(node, normal, one_extent, other_extent, ROUNDING_OVER_PLATES)
