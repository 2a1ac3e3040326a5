"""The balanced tree of boxes that `Bvh` and `Mesh` share."""

from __future__ import annotations

from collections.abc import Iterator

from treadle.arrays.api import array, empty
from treadle.geometry.checks import GeometryError
from treadle.geometry.kernels import tree_build as kernels
from treadle.geometry.kernels.tree import Node
from treadle.runtime.launch import launch
from treadle.types.api import float32, int32
from treadle.utils import array_scan, radix_sort_pairs

MOST_ITEMS = 2**28


def order_items(lowers: array, uppers: array) -> array:
    """Which box each leaf holds, in a tree split at medians."""
    count, device = len(lowers), lowers.device
    if count > MOST_ITEMS:
        raise GeometryError(f"a tree holds at most {MOST_ITEMS:,} boxes or faces, not {count:,}")
    order, depth = empty(count, int32, device), (count - 1).bit_length()
    if not count:
        return order
    centres = empty((3, count), float32, device)
    keys, lists = empty((3, 2 * count), float32, device), empty((3, 2 * count), int32, device)
    for target in (centres, keys):
        launch(kernels.find_centres, (3, count), [lowers, uppers, target, lists], device=device)
    for axis in range(3):
        radix_sort_pairs(keys[axis], lists[axis], count)
    parted, listed, totals = (empty((3, count), int32, device) for _ in range(3))
    axes, sides = empty(count, int32, device), empty(count, int32, device)
    for level in range(depth):
        launch(kernels.choose_axes, 1 << level, [centres, lists, level, depth, count, axes], device=device)
        launch(kernels.mark_sides, count, [lists, axes, level, depth, count, sides], device=device)
        launch(kernels.list_sides, (3, count), [lists, sides, listed], device=device)
        array_scan(listed.flatten(), totals.flatten(), inclusive=False)
        launch(kernels.partition, (3, count), [lists, listed, totals, level, depth, parted], device=device)
        lists, parted = parted, lists
    launch(kernels.order_items, count, [lists, depth, order], device=device)
    return order


def new_nodes(length: int, like: array) -> array:
    """Room for this many records, with nothing under the top yet."""
    nodes = empty(max(length, 1), Node, like.device)
    launch(kernels.empty_top, 1, [nodes], device=like.device)
    return nodes


def levels_upwards(count: int) -> Iterator[tuple[int, int]]:
    """The first node and the number of nodes with children, on each level of a tree over `count` items."""
    for level in reversed(range(max(count - 1, 0).bit_length())):
        yield 1 << level, min(2 << level, count) - (1 << level)


def fit_inner_nodes(nodes: array, count: int) -> None:
    for first, width in levels_upwards(count):
        launch(kernels.fit_level, width, [first, nodes], device=nodes.device)
