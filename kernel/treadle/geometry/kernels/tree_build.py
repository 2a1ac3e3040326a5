"""Building and refitting the tree that `tree.py` describes.

Items are sorted once along each axis. Then, level by level, every node splits its items along the axis on which their
centres spread most, and the three lists are partitioned to match, which keeps each of them sorted within every node.
"""

from treadle.arrays.array import array, array2d
from treadle.compiler.definitions import builtin
from treadle.geometry.kernels.tree import Node
from treadle.library.api import isnan, tid, where
from treadle.runtime.kernel import kernel
from treadle.types.api import vec3

NAN = float("nan")
FAR = 1.0e37


@builtin
def _first_place(node: int, levels_below: int, count: int, width: int) -> int:
    """Where a node's items begin, counted from left to right. `width` is the least power of two not below `count`."""
    leftmost = node << levels_below
    return where(leftmost < 2 * count, leftmost, (leftmost >> 1) + count) - width


@kernel
def find_centres(lowers: array[vec3], uppers: array[vec3], centres: array2d[float], lists: array2d[int]):
    axis, i = tid()
    centre = 0.5 * (max(lowers[i][axis], -FAR) + min(uppers[i][axis], FAR))
    centres[axis, i] = max(min(centre, FAR), -FAR)
    lists[axis, i] = i


@kernel
def choose_axes(centres: array2d[float], lists: array2d[int], level: int, depth: int, count: int, axes: array[int]):
    at = tid()
    node = (1 << level) + at
    start = _first_place(node, depth - level, count, 1 << depth)
    last = _first_place(node + 1, depth - level, count, 1 << depth) - 1
    chosen, widest = 0, 0.0
    for axis in range(3):
        spread = centres[axis, lists[axis, last]] - centres[axis, lists[axis, start]]
        if spread > widest:
            chosen, widest = axis, spread
    axes[at] = chosen


@builtin
def _owner_of_place(place: int, level: int, depth: int, count: int) -> int:
    leftmost = place + (1 << depth)
    return where(leftmost < 2 * count, leftmost, 2 * (leftmost - count)) >> (depth - level)


@kernel
def mark_sides(lists: array2d[int], axes: array[int], level: int, depth: int, count: int, sides: array[int]):
    place = tid()
    node = _owner_of_place(place, level, depth, count)
    middle = _first_place(2 * node + 1, depth - level - 1, count, 1 << depth)
    sides[lists[axes[node - (1 << level)], place]] = int(node < count and place >= middle)


@kernel
def list_sides(lists: array2d[int], sides: array[int], listed: array2d[int]):
    axis, place = tid()
    listed[axis, place] = sides[lists[axis, place]]


@kernel
def partition(
    lists: array2d[int], listed: array2d[int], totals: array2d[int], level: int, depth: int, parted: array2d[int]
):
    """`totals` counts the items before each place that go right."""
    axis, place = tid()
    count = listed.shape[1]
    node = _owner_of_place(place, level, depth, count)
    start = _first_place(node, depth - level, count, 1 << depth)
    middle = _first_place(2 * node + 1, depth - level - 1, count, 1 << depth)
    gone_right = totals[axis, place] - totals[axis, start]
    parted[axis, where(listed[axis, place] != 0, middle + gone_right, place - gone_right)] = lists[axis, place]


@kernel
def order_items(lists: array2d[int], depth: int, order: array[int]):
    i = tid()
    count = len(order)
    order[i] = lists[0, _first_place(count + i, int(count + i < (1 << depth)), count, 1 << depth)]


@builtin
def _store_box(nodes: array[Node], node: int, lower: vec3, upper: vec3):
    if node & 1 == 0:
        nodes[node >> 1].a, nodes[node >> 1].b = lower, upper
    else:
        nodes[node >> 1].c, nodes[node >> 1].d = lower, upper


@kernel
def empty_top(nodes: array[Node]):
    nodes[0] = Node(vec3(NAN), vec3(NAN), vec3(NAN), vec3(NAN), vec3(), 0.0)


@kernel
def fit_items(lowers: array[vec3], uppers: array[vec3], order: array[int], nodes: array[Node]):
    i = tid()
    lower, upper = lowers[order[i]], uppers[order[i]]
    if isnan(lower) or isnan(upper):
        lower, upper = vec3(NAN), vec3(NAN)
    _store_box(nodes, len(order) + i, lower, upper)


@kernel
def fit_level(first: int, nodes: array[Node]):
    node = first + tid()
    record = nodes[node]
    _store_box(nodes, node, min(record.a, record.c), max(record.b, record.d))
