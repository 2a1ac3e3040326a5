"""Plates: pairs of parallel planes that enclose the faces under a node.

Boxes round a sloping surface are thick, so a search for the closest point would open hundreds of them. A plate is thin.
It is where `abs(dot(x, reach) - level) <= dot(reach, reach)`, so `reach` runs from its middle to a side.
A node with no plate has a `reach` of zero.
"""

from treadle.arrays.array import array
from treadle.compiler.definitions import builtin
from treadle.geometry.kernels.tree import Node, _box_distance_sq, _fused_dot, _larger
from treadle.library.api import cross, dot, fma, isfinite, length, normalize, tid, where
from treadle.runtime.kernel import kernel
from treadle.types.api import float64, vec2d, vec3, vec3d

ROUNDING = 2.0e-6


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
def _facing(child: Node, is_face: bool) -> vec3d:
    face = cross(vec3d(child.b) - vec3d(child.a), vec3d(child.c) - vec3d(child.a))
    direction = normalize(where(is_face, face, vec3d(child.reach)))
    return where(isfinite(direction), direction, vec3d())


@builtin
def _extent_along(normal: vec3d, child: Node, is_face: bool, own_normal: vec3d, lower: vec3, upper: vec3) -> vec2d:
    """The least and greatest that `dot(x, normal)` can be under a child."""
    heights = vec3d(dot(normal, vec3d(child.a)), dot(normal, vec3d(child.b)), dot(normal, vec3d(child.c)))
    centre, half = 0.5 * (vec3d(upper) + vec3d(lower)), 0.5 * (vec3d(upper) - vec3d(lower))
    # The child's plate bounds the part of the normal that is along its own, and its box bounds the rest.
    shared, thickness = dot(normal, own_normal), length(vec3d(child.reach))
    rest = normal - own_normal * shared
    middle = shared * float64(child.level) / thickness + dot(rest, centre)
    spread = abs(shared) * thickness + dot(abs(rest), half)
    box_middle, box_spread = dot(normal, centre), dot(abs(normal), half)
    inner = vec2d(max(middle - spread, box_middle - box_spread), min(middle + spread, box_middle + box_spread))
    return where(is_face, vec2d(min(heights), max(heights)), inner)


@kernel
def fit_plates(first: int, count: int, nodes: array[Node]):
    node = first + tid()
    boxes, one, other = nodes[node], nodes[2 * node], nodes[2 * node + 1]
    one_is_face, other_is_face = 2 * node >= count, 2 * node + 1 >= count
    one_normal, other_normal = _facing(one, one_is_face), _facing(other, other_is_face)
    normal = normalize(one_normal + where(dot(one_normal, other_normal) < 0.0, -other_normal, other_normal))
    one_extent = _extent_along(normal, one, one_is_face, one_normal, boxes.a, boxes.b)
    other_extent = _extent_along(normal, other, other_is_face, other_normal, boxes.c, boxes.d)
    low, high = min(one_extent.x, other_extent.x), max(one_extent.y, other_extent.y)
    scale = max(max(max(abs(boxes.a), abs(boxes.b)), max(abs(boxes.c), abs(boxes.d))))
    thickness = 0.5 * (high - low) + float64(ROUNDING * scale + 1.0e-15)
    usable = scale < 1.0e15  # Beyond this, the products in a query would overflow.
    nodes[node].reach = where(usable, vec3(normal * thickness), vec3())
    nodes[node].level = where(usable, float(0.5 * (high + low) * thickness), 0.0)
