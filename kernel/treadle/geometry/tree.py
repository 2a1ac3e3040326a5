"""The balanced tree of boxes that `Bvh` and `Mesh` share."""

from __future__ import annotations

from collections.abc import Iterator

from treadle.arrays.api import array, empty
from treadle.geometry.checks import GeometryError
from treadle.geometry.kernels import tree_build as kernels
from treadle.geometry.kernels.tree import Node
from treadle.runtime.launch import launch
from treadle.types.api import float32, int32, uint8, vec3
from treadle.utils import array_scan, radix_sort_pairs

MOST_ITEMS = 2**28
PIECE_LEVELS = 12
"""A thread takes up to two to this power of items. It does not change the tree."""
GPU_PIECE_LEVELS = 5


def order_items(lowers: array, uppers: array) -> array:
    """Which box each leaf holds, in a tree split at medians."""
    count, device = len(lowers), lowers.device
    if count > MOST_ITEMS:
        raise GeometryError(f"a tree holds at most {MOST_ITEMS:,} boxes or faces, not {count:,}")
    order, depth = empty(count, int32, device), (count - 1).bit_length()
    if not count:
        return order
    centres, sides = empty(count, vec3, device), empty(count, uint8, device)
    keys, lists = empty((3, 2 * count), float32, device), empty((3, 2 * count), int32, device)
    launch(kernels.find_centres, count, [lowers, uppers, centres, keys, lists], device=device)
    for axis in range(3):
        radix_sort_pairs(keys[axis], lists[axis], count)
    piece_levels = min(PIECE_LEVELS if device.is_cpu else GPU_PIECE_LEVELS, depth)
    shared_levels, state = depth - piece_levels, [centres, lists.flatten(), sides, depth]
    pieces = 1 << shared_levels
    gone = empty((2, pieces), int32, device)
    for level in range(shared_levels):
        launch(kernels.mark_pieces, (pieces, 1), [*state, level, piece_levels], device=device)
        launch(kernels.count_pieces, (2, pieces, 1), [*state, level, piece_levels, gone], device=device)
        array_scan(gone, gone, inclusive=False)
        launch(kernels.part_pieces, (2, pieces, 1), [*state, level, piece_levels, gone], device=device)
    launch(kernels.finish_subtrees, (pieces, 1), [*state, shared_levels], device=device)
    launch(kernels.order_items, count, [lists[0], depth, order], device=device)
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
