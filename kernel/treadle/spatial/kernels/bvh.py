"""Queries that give, one at a time, the boxes or faces whose bounds something touches."""

from treadle.builtins.library import isfinite, where
from treadle.frontend.definitions import Updated, builtin
from treadle.spatial.kernels.buffers import Buffer, _entry, _read
from treadle.spatial.kernels.groups import _group_root, _group_tree
from treadle.spatial.kernels.tree import (
    FINISHED,
    INFINITY,
    Face,
    Slabs,
    _box_distance_sq,
    _box_entry,
    _next_item,
    _slabs,
)
from treadle.spatial.table import Table
from treadle.types.api import struct, uint64, vec3

BOX, BALL, RAY = range(3)


@struct
class TreeEntry:
    id: uint64
    nodes: Buffer
    order: Buffer
    group_spans: Buffer
    group_nodes: Buffer


TREES = Table("Bvh", TreeEntry)


@struct
class BvhQuery:
    """The boxes of a `Bvh` that a box, ball or ray touches, one at a time."""

    _tree: uint64
    _node: int
    _trail: int
    _kind: int
    _lower: vec3
    _upper: vec3
    _ray: Slabs
    _reach: float
    _root: int


@builtin
def _boxes_overlap(lower: vec3, upper: vec3, other_lower: vec3, other_upper: vec3) -> bool:
    overlap = True
    for axis in range(3):
        overlap &= (lower[axis] <= other_upper[axis]) & (other_lower[axis] <= upper[axis])
    return overlap


@builtin
def _query_touches(query: BvhQuery, lower: vec3, upper: vec3) -> bool:
    if query._kind == BOX:
        return _boxes_overlap(query._lower, query._upper, lower, upper)
    if query._kind == BALL:
        return _box_distance_sq(query._lower, lower, upper) <= query._reach
    return _box_entry(query._ray, lower, upper) < query._reach


@builtin
def bvh_get_group_root(id: uint64, group: int) -> int:
    """The `root` with which a query searches only one group. It is -1, the whole tree, if there is no such group."""
    return _group_root(_entry(TREES, id).group_spans, group)


@builtin
def bvh_query_aabb(id: uint64, low: vec3, high: vec3, root: int = -1) -> BvhQuery:
    """The boxes that overlap or touch the box from `low` to `high`. Loop with `for`, or with `bvh_query_next`."""
    _entry(TREES, id)
    return BvhQuery(id, 0, 0, BOX, low, high, Slabs(), 0.0, root)


@builtin
def bvh_query_sphere(id: uint64, center: vec3, radius: float, root: int = -1) -> BvhQuery:
    """The boxes that come within `radius` of `center`."""
    _entry(TREES, id)
    radius = max(radius, 0.0)
    return BvhQuery(id, 0, 0, BALL, center, center, Slabs(), radius * radius, root)


@builtin
def bvh_query_capsule(id: uint64, start: vec3, dir: vec3, radius: float, root: int = -1) -> BvhQuery:
    """The boxes that a ray meets once each has grown by `radius` on every side."""
    _entry(TREES, id)
    node = where(isfinite(start) & isfinite(dir), 0, FINISHED)
    return BvhQuery(id, node, 0, RAY, start, start, _slabs(start, dir, max(radius, 0.0)), INFINITY, root)


@builtin
def bvh_query_ray(id: uint64, start: vec3, dir: vec3, root: int = -1) -> BvhQuery:
    """The boxes that a ray meets, in no particular order."""
    return bvh_query_capsule(id, start, dir, 0.0, root)


@builtin
def _advance_bvh_query(query: BvhQuery):
    tree = _entry(TREES, query._tree)
    nodes, count, index = tree.nodes, tree.order.length, 0
    if query._root >= 0:
        nodes, count = _group_tree(tree.group_spans, tree.group_nodes, query._root)
    item, query._node, query._trail = _next_item(nodes, count, query._node, query._trail, query, _query_touches)
    if item != 0:
        index = _read(nodes, Face, item).number if query._root >= 0 else _read(tree.order, int, item - count)
    return query, item != 0, index


BvhQuery._advance_ = _advance_bvh_query


@builtin
def bvh_query_next(query: Updated[BvhQuery], index: Updated[int]) -> bool:
    """Set `index` to the query's next box, and say whether there was one.

    With `max_dist`, a ray passes over the boxes that it enters later than that.
    """
    query, found, following = _advance_bvh_query(query)
    index = where(found, following, index)
    return found


@builtin
def bvh_query_next(query: Updated[BvhQuery], index: Updated[int], max_dist: float) -> bool:
    limited = query
    limited._reach = where(query._kind == RAY, max_dist, query._reach)
    found = bvh_query_next(limited, index)
    query._node, query._trail = limited._node, limited._trail
    return found
