"""The balanced tree of boxes that `Bvh` and `Mesh` share."""

from __future__ import annotations

from collections.abc import Iterator

from treadle.algorithms.kernels.sorting import sort_rows
from treadle.algorithms.whole_arrays import array_scan
from treadle.memory.api import array, empty
from treadle.memory.devices import Device
from treadle.runtime.launch import launch
from treadle.spatial.checks import GeometryError
from treadle.spatial.kernels import tree_build as kernels
from treadle.spatial.kernels import tree_fit
from treadle.types.api import float32, int32, uint8, vec3

MOST_ITEMS = 2**28
PIECE_LEVELS = 12
"""A thread takes up to two to this power of items. It does not change the tree."""
GPU_PIECE_LEVELS = 5
BAND_LEVELS = 4
"""How many levels one launch fits. None of these changes the tree either."""
TOP_BAND_LEVELS = 6
COLUMN_BAND_LEVELS = 12
"""On the CPU, where each thread has scalar code of its own."""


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
    sort_rows(keys, lists, count, range(32))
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


def _bands(end: int, levels: int, top_levels: int) -> Iterator[tuple[int, int, int]]:
    """Nodes 1 up to `end` in bands, from the lowest: each one's first node, its width there, and its levels."""
    depth = max(end - 1, 0).bit_length()
    while depth > top_levels:
        top = max(depth - levels, top_levels)
        yield 1 << top, min(2 << top, end) - (1 << top), depth - top
        depth = top
    yield 1, 1, depth


def _column_bands(end: int, device: Device) -> Iterator[tuple[int, int, int]]:
    levels = COLUMN_BAND_LEVELS if device.is_cpu else BAND_LEVELS
    return _bands(end, levels, levels)


def fit_boxes(nodes: array, order: array, lowers: array, uppers: array) -> None:
    for first, width, levels in _column_bands(len(order), nodes.device):
        launch(tree_fit.fit_boxes, (width, 1), [first, levels, lowers, uppers, order, nodes], device=nodes.device)


def fit_faces(nodes: array, order: array, points: array, faces: array) -> None:
    count, device = len(order), nodes.device
    pairs = (count + 1) // 2
    launch(tree_fit.fit_faces, pairs, [points, faces, order, nodes], device=device)
    for first, width, levels in _bands(pairs, BAND_LEVELS, TOP_BAND_LEVELS if device.is_cpu else BAND_LEVELS):
        launch(tree_fit.fit_over_faces, width, [first, levels, count, nodes], device=device)


def fit_patches(nodes: array, patches: array) -> None:
    for first, width, levels in _column_bands(len(patches), nodes.device):
        launch(tree_fit.fit_patches, (width, 1), [first, levels, nodes, patches], device=nodes.device)
