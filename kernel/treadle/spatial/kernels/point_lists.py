"""The points near a place, as lists that take `for`, `len` and `[k]`. They are found as they are read."""

from typing import Any

from treadle.builtins.language import _require
from treadle.builtins.library import length_sq, where
from treadle.frontend.definitions import library_function
from treadle.memory.array import array
from treadle.spatial.kernels.buffers import _entry, _read, _visit
from treadle.spatial.kernels.bvh import TREES
from treadle.spatial.kernels.hash_grid import (
    NOWHERE,
    HashGridQuery,
    _advance_grid_query,
    _grid_query_item,
    hash_grid_query,
)
from treadle.spatial.kernels.tree import FINISHED, INFINITY, Node, _box_distance_sq, _next_node
from treadle.types.api import float32, int32, struct, uint64, vec3
from treadle.types.composites import shaped

BATCH = 8
Gaps, Indices = shaped((BATCH,), float32), shaped((BATCH,), int32)


@struct
class NearPoints:
    _query: HashGridQuery
    _points: array[vec3]
    _center: vec3
    _reach: float


@struct
class NearestPoints:
    """It holds the next few, with the squares of their distances. One walk of the tree finds each such batch."""

    _tree: uint64
    _center: vec3
    _left: int
    _used: int
    _gaps: Gaps
    _batch: Indices


@library_function
def points_within(grid: uint64, points: array[vec3], center: vec3, radius: float) -> NearPoints:
    """Those of a hash grid's `points` that are no further than `radius`, in the order of its cells."""
    return NearPoints(hash_grid_query(grid, center, radius), points, center, where(radius < 0.0, -1.0, radius * radius))


@library_function
def _advance_near(near: NearPoints):
    near._query, alive, stretch = _advance_grid_query(near._query)
    return near, alive, ((stretch[0], near._points, near._center, near._reach), stretch[1])


@library_function
def _near_item(context: Any, place: int):
    sweep, points, center, reach = context
    is_in_run, point = _grid_query_item(sweep, place)
    return is_in_run & (length_sq(points[point] - center) <= reach), point


@library_function
def _comes_before(gap: float, point: int, other_gap: float, other: int) -> bool:
    return (gap < other_gap) | ((gap == other_gap) & (point < other))


@library_function
def _with_next_batch(nearest: NearestPoints) -> NearestPoints:
    tree, last_gap, last = _entry(TREES, nearest._tree), nearest._gaps[BATCH - 1], nearest._batch[BATCH - 1]
    count, wanted = tree.order.length, min(nearest._left, BATCH)
    first_item, gaps, batch, limit = max(count, 1), Gaps(INFINITY), Indices(NOWHERE), INFINITY
    node, trail = where(wanted > 0, 0, FINISHED), 0
    while node != FINISHED:
        record = _visit(tree.nodes, Node, node)
        first = _box_distance_sq(nearest._center, record.a, record.b)
        second = _box_distance_sq(nearest._center, record.c, record.d)
        for child, gap in ((2 * node, first), (2 * node + 1, second)):
            if (child >= first_item) & (gap <= limit):
                point = _read(tree.order, int, child - count)
                is_new = _comes_before(last_gap, last, gap, point)
                for at in range(BATCH):
                    swaps = is_new & _comes_before(gap, point, gaps[at], batch[at])
                    gap, gaps[at] = where(swaps, gaps[at], gap), where(swaps, gap, gaps[at])
                    point, batch[at] = where(swaps, batch[at], point), where(swaps, point, batch[at])
                    limit = where(at < wanted, gaps[at], limit)
        first_due = (first <= limit) & (2 * node < first_item)
        second_due = (second <= limit) & (2 * node + 1 < first_item)
        second_first = second_due & ((second < first) | (not first_due))
        node, trail = _next_node(node, trail, first_due | second_due, second_first, first_due & second_due)
    nearest._used, nearest._gaps, nearest._batch = 0, gaps, batch
    return nearest


@library_function
def nearest_points(tree: uint64, center: vec3, count: int) -> NearestPoints:
    """Up to `count` points of a `Bvh` whose boxes have no size: the closest first, and the lowest of a tie."""
    return _with_next_batch(NearestPoints(tree, center, count, 0, Gaps(-1.0), Indices()))


@library_function
def _advance_nearest(nearest: NearestPoints):
    if nearest._used == BATCH:
        nearest = _with_next_batch(nearest)
    point = nearest._batch[nearest._used]
    found = (nearest._left > 0) & (point != NOWHERE)
    nearest._used += 1
    nearest._left -= 1
    return nearest, found, point


@library_function
def _counted(points: Any) -> int:
    count = 0
    for _ in points:
        count += 1
    return count


@library_function
def _counted_to(points: Any, index: int) -> int:
    wanted, count, found = index, 0, -1
    if index < 0:
        wanted += _counted(points)
    for point in points:
        count += 1
        if count == wanted + 1:
            found = point
            break
    _require(found >= 0, "index {} is out of range for a list of {}", index, count)
    return found


NearPoints._advance_, NearPoints._item_, NearestPoints._advance_ = _advance_near, _near_item, _advance_nearest
NearPoints._count_ = NearestPoints._count_ = _counted
NearPoints._at_ = NearestPoints._at_ = _counted_to
