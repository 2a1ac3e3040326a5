"""Ordering the items of the tree that `tree.py` describes.

Items are sorted once along each axis. Then, level by level, every node splits its items along the axis on which their
centres spread most, and the three lists are partitioned to match, which keeps each of them sorted within every node.
Near the root a node is shared out in pieces. Once it is no larger than a piece, one thread finishes all below it.
Each list holds each item once, and a node the same items in each, whatever the boxes: so no index needs a check.
"""

from typing import Any

from treadle.algorithms.kernels.unchecked import _peek, _poke, _row
from treadle.builtins.library import atomic_add, tid, where
from treadle.frontend.definitions import builtin
from treadle.memory.array import array, array2d, array3d
from treadle.runtime.kernel import kernel
from treadle.types.api import uint8, vec3

FAR = 1.0e37


@builtin
def _first_place(node: int, levels_below: int, count: int, width: int) -> int:
    """Where a node's items begin, counted from left to right. `width` is the least power of two not below `count`."""
    leftmost = node << levels_below
    return where(leftmost < 2 * count, leftmost, (leftmost >> 1) + count) - width


@kernel
def find_centres(
    lowers: array[vec3], uppers: array[vec3], centres: array2d[float], keys: array2d[float], lists: array2d[int]
):
    i = tid()
    centre = 0.5 * (max(lowers[i], vec3(-FAR)) + min(uppers[i], vec3(FAR)))
    centre = max(min(centre, vec3(FAR)), vec3(-FAR)) + vec3(0.0)  # Adding makes -0, which would sort first, into 0.
    for axis in range(3):
        centres[axis, i], keys[axis, i], lists[axis, i] = centre[axis], centre[axis], i


@builtin
def _places(node: int, levels_below: int, count: int, depth: int):
    """Where a node's items start, where its second child's do, and where they end."""
    start = _first_place(node, levels_below, count, 1 << depth)
    end = _first_place(node + 1, levels_below, count, 1 << depth)
    return start, _first_place(2 * node + 1, levels_below - 1, count, 1 << depth), end


@builtin
def _piece(piece: int, size: int, level: int, count: int, depth: int):
    """Of a piece of `1 << size` places: its node's `_places`, and its own start and end."""
    shift = depth - level - size
    start, middle, end = _places((1 << level) + (piece >> shift), depth - level, count, depth)
    low = start + ((piece & ((1 << shift) - 1)) << size)
    return start, middle, end, low, min(low + (1 << size), end)


@builtin
def _list_at(axis: int, level: int, count: int) -> int:
    """Where a list begins in `lists`. Each axis has two, which the levels take turns to read and write."""
    return (2 * axis + (level & 1)) * count


@builtin
def _widest_axis(centres: array2d[float], lists: array[int], level: int, start: int, end: int) -> int:
    chosen, widest = 0, 0.0
    for axis in range(3):
        at, along = _list_at(axis, level, centres.shape[1]), _row(centres[axis])
        spread = _peek(along, _peek(lists, at + end - 1)) - _peek(along, _peek(lists, at + start))
        chosen, widest = where(spread > widest, axis, chosen), where(spread > widest, spread, widest)
    return chosen


@builtin
def _mark_sides(lists: array[int], axis: int, level: int, start: int, middle: int, end: int, sides: array[uint8]):
    """The list of the chosen axis is in two parts already, so it is only copied."""
    source, target = _list_at(axis, level, len(sides)), _list_at(axis, level + 1, len(sides))
    for place in range(start, end):
        item = _peek(lists, source + place)
        _poke(sides, item, uint8(place >= middle))
        _poke(lists, target + place, item)


@builtin
def _part(
    lists: array[int], axis: int, level: int, low: int, high: int, left: int, right: int, sides: Any, by_place: bool
):
    """`sides` has a flag for each item, or else for each place in this list."""
    source, target = _list_at(axis, level, len(sides)), _list_at(axis, level + 1, len(sides))
    left, right = target + left, target + right
    for place in range(low, high):
        item = _peek(lists, source + place)
        side = int(_peek(sides, where(by_place, place, item)))
        _poke(lists, where(side != 0, right, left), item)
        left, right = left + 1 - side, right + side


@kernel(repeatable=False)
def mark_pieces(
    centres: array2d[float],
    lists: array[int],
    sides: array2d[uint8],
    depth: int,
    level: int,
    size: int,
    gone: array3d[int],
):
    """An item goes right unless it sorts before the middle one. `gone` counts those, in a heap over the pieces."""
    axis, piece, _ = tid()
    count, total = sides.shape[1], 0
    start, middle, end, low, high = _piece(piece, size, level, count, depth)
    chosen = _widest_axis(centres, lists, level, start, end)
    along, flags = _row(centres[chosen]), _row(sides[axis])
    pivot = _peek(lists, _list_at(chosen, level, count) + middle)
    border = _peek(along, pivot)
    for place in range(low, high):
        item = _peek(lists, _list_at(axis, level, count) + place)
        centre = _peek(along, item)
        goes_right = where(centre == border, item >= pivot, centre > border)
        _poke(flags, place, uint8(goes_right))
        total += int(goes_right)
    for height in range(depth - size - level):
        above = ((1 << (depth - size)) + piece) >> height
        if above & 1 == 0:
            atomic_add(gone, level, axis, above >> 1, total)


@kernel(repeatable=False)
def part_pieces(lists: array[int], sides: array2d[uint8], depth: int, level: int, size: int, gone: array3d[int]):
    axis, piece, _ = tid()
    _start, middle, _end, low, high = _piece(piece, size, level, sides.shape[1], depth)
    gone_before = 0
    for height in range(depth - size - level):
        above = ((1 << (depth - size)) + piece) >> height
        gone_before += (above & 1) * gone[level, axis, above >> 1]
    _part(lists, axis, level, low, high, low - gone_before, middle + gone_before, _row(sides[axis]), True)


@kernel(repeatable=False)
def finish_subtrees(centres: array2d[float], lists: array[int], sides: array[uint8], depth: int, top: int):
    """Split down to the nodes of up to four items, and put each of those in the first list, along its widest axis.

    That splits them too, and two leaves may be in any order.
    """
    at, _ = tid()
    for level in range(top, depth - 1):
        first = ((1 << top) + at) << (level - top)
        for node in range(first, first + (1 << (level - top))):
            start, middle, end = _places(node, depth - level, len(sides), depth)
            chosen = _widest_axis(centres, lists, level, start, end)
            if level == depth - 2:
                for place in range(start, end):
                    _poke(lists, place, _peek(lists, _list_at(chosen, level, len(sides)) + place))
            else:
                _mark_sides(lists, chosen, level, start, middle, end, sides)
                for which in range(2):
                    _part(lists, which + int(which >= chosen), level, start, end, start, middle, sides, False)


@kernel
def order_items(lists: array[int], depth: int, order: array[int]):
    i = tid()
    count = len(order)
    order[i] = lists[_first_place(count + i, int(count + i < (1 << depth)), count, 1 << depth)]
