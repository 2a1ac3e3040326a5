"""Ordering the items of the tree that `tree.py` describes.

Items are sorted once along each axis. Then, level by level, every node splits its items along the axis on which their
centres spread most, and the three lists are partitioned to match, which keeps each of them sorted within every node.
Near the root a node is shared out in pieces. Once it is no larger than a piece, one thread finishes all below it.
Each list holds each item once, and a node the same items in each, whatever the boxes: so no index needs a check.
"""

from treadle.algorithms.kernels.unchecked import _peek, _poke
from treadle.builtins.library import tid, where
from treadle.frontend.definitions import builtin
from treadle.memory.array import array, array2d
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
    lowers: array[vec3], uppers: array[vec3], centres: array[vec3], keys: array2d[float], lists: array2d[int]
):
    i = tid()
    centre = 0.5 * (max(lowers[i], vec3(-FAR)) + min(uppers[i], vec3(FAR)))
    centre = max(min(centre, vec3(FAR)), vec3(-FAR))
    centres[i] = centre
    for axis in range(3):
        keys[axis, i], lists[axis, i] = centre[axis], i


@builtin
def _places(node: int, levels_below: int, count: int, depth: int):
    """Where a node's items start, where its second child's do, and where they end."""
    start = _first_place(node, levels_below, count, 1 << depth)
    end = _first_place(node + 1, levels_below, count, 1 << depth)
    return start, _first_place(2 * node + 1, levels_below - 1, count, 1 << depth), end


@builtin
def _piece(piece: int, size: int, level: int, count: int, depth: int):
    """Of a piece of `1 << size` places: its node's first piece, that node's `_places`, and its own start and end."""
    shift = depth - level - size
    start, middle, end = _places((1 << level) + (piece >> shift), depth - level, count, depth)
    first = piece >> shift << shift
    low = start + ((piece - first) << size)
    return first, start, middle, end, low, min(low + (1 << size), end)


@builtin
def _list_at(axis: int, level: int, count: int) -> int:
    """Where a list begins in `lists`. Each axis has two, which the levels take turns to read and write."""
    return (2 * axis + (level & 1)) * count


@builtin
def _widest_axis(centres: array[vec3], lists: array[int], level: int, start: int, end: int) -> int:
    chosen, widest = 0, 0.0
    for axis in range(3):
        at = _list_at(axis, level, len(centres))
        spread = _peek(centres, _peek(lists, at + end - 1))[axis] - _peek(centres, _peek(lists, at + start))[axis]
        chosen, widest = where(spread > widest, axis, chosen), where(spread > widest, spread, widest)
    return chosen


@builtin
def _other_axis(chosen: int, which: int) -> int:
    return which + int(which >= chosen)


@builtin
def _mark_sides(lists: array[int], axis: int, level: int, low: int, high: int, middle: int, sides: array[uint8]):
    """The list of the chosen axis is in two parts already, so it is only copied."""
    source, target = _list_at(axis, level, len(sides)), _list_at(axis, level + 1, len(sides))
    for place in range(low, high):
        item = _peek(lists, source + place)
        _poke(sides, item, uint8(place >= middle))
        _poke(lists, target + place, item)


@builtin
def _part(lists: array[int], axis: int, level: int, low: int, high: int, left: int, right: int, sides: array[uint8]):
    source, target = _list_at(axis, level, len(sides)), _list_at(axis, level + 1, len(sides))
    left, right = target + left, target + right
    for place in range(source + low, source + high):
        item = _peek(lists, place)
        side = int(_peek(sides, item))
        _poke(lists, where(side != 0, right, left), item)
        left, right = left + 1 - side, right + side


@kernel(repeatable=False)
def mark_pieces(centres: array[vec3], lists: array[int], sides: array[uint8], depth: int, level: int, size: int):
    piece, _ = tid()
    _first, start, middle, end, low, high = _piece(piece, size, level, len(sides), depth)
    _mark_sides(lists, _widest_axis(centres, lists, level, start, end), level, low, high, middle, sides)


@kernel(repeatable=False)
def count_pieces(
    centres: array[vec3], lists: array[int], sides: array[uint8], depth: int, level: int, size: int, gone: array2d[int]
):
    which, piece, _ = tid()
    _first, start, _middle, end, low, high = _piece(piece, size, level, len(sides), depth)
    source, total = _list_at(_other_axis(_widest_axis(centres, lists, level, start, end), which), level, len(sides)), 0
    for place in range(source + low, source + high):
        total += int(_peek(sides, _peek(lists, place)))
    gone[which, piece] = total


@kernel(repeatable=False)
def part_pieces(
    centres: array[vec3], lists: array[int], sides: array[uint8], depth: int, level: int, size: int, gone: array2d[int]
):
    """By now `gone` counts the items before each piece that go right."""
    which, piece, _ = tid()
    first, start, middle, end, low, high = _piece(piece, size, level, len(sides), depth)
    axis = _other_axis(_widest_axis(centres, lists, level, start, end), which)
    gone_right = gone[which, piece] - gone[which, first]
    _part(lists, axis, level, low, high, low - gone_right, middle + gone_right, sides)


@kernel(repeatable=False)
def finish_subtrees(centres: array[vec3], lists: array[int], sides: array[uint8], depth: int, top: int):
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
                _mark_sides(lists, chosen, level, start, end, middle, sides)
                for which in range(2):
                    _part(lists, _other_axis(chosen, which), level, start, end, start, middle, sides)


@kernel
def order_items(lists: array[int], depth: int, order: array[int]):
    i = tid()
    count = len(order)
    order[i] = lists[_first_place(count + i, int(count + i < (1 << depth)), count, 1 << depth)]
