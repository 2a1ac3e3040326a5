"""Colouring a graph, in one thread. The neighbours of node `i` are `others[starts[i] : starts[i + 1]]`."""

from treadle.frontend.definitions import library_function
from treadle.memory.array import array
from treadle.runtime.kernel import kernel
from treadle.types.scalars import float64


@kernel
def order_by_ties(starts: array[int], others: array[int], scratch: array[int], order: array[int]):
    """Maximum cardinality search: next comes a node that has the most neighbours among those before it.

    There is a stack for each such number. A node is pushed again whenever its number rises.
    """
    count = len(order)
    ties, tops, entries = scratch[:count], scratch[count : 2 * count + 1], scratch[2 * count + 1 :]
    used, most, unseen = 2, 0, 0
    for place in range(count):
        node = -1
        while node < 0:
            if most == 0:
                node = unseen
                unseen += 1
            elif tops[most] == 0:
                most -= 1
            else:
                node = entries[tops[most]]
                tops[most] = entries[tops[most] + 1]
            if node >= 0 and ties[node] != most:
                node = -1
        order[place], ties[node] = node, -1
        for at in range(starts[node], starts[node + 1]):
            other = others[at]
            number = ties[other] + 1
            if number > 0:
                ties[other], entries[used], entries[used + 1] = number, other, tops[number]
                tops[number] = used
                used += 2
                most = max(most, number)


@library_function
def _mark_neighbours(starts: array[int], others: array[int], colours: array[int], node: int, marks: array[int]):
    """Afterwards `marks[c] == node + 1` for each colour `c` beside the node."""
    for at in range(starts[node], starts[node + 1]):
        if colours[others[at]] >= 0:
            marks[colours[others[at]]] = node + 1


@kernel
def first_fit(starts: array[int], others: array[int], order: array[int], marks: array[int], colours: array[int]):
    for place in range(len(order)):
        node, colour = order[place], 0
        _mark_neighbours(starts, others, colours, node, marks)
        while marks[colour] == node + 1:
            colour += 1
        colours[node] = colour


@kernel
def even_out(
    starts: array[int],
    others: array[int],
    target: float64,
    moves_left: array[int],
    marks: array[int],
    sizes: array[int],
    colours: array[int],
):
    """One sweep, which moves each node to the smallest colour that it may have. A move too many leaves -1."""
    for node in range(len(colours)):
        _mark_neighbours(starts, others, colours, node, marks)
        own = colours[node]
        best, least, most = own, sizes[0], sizes[0]
        for colour in range(len(sizes)):
            least, most = min(least, sizes[colour]), max(most, sizes[colour])
            if marks[colour] != node + 1 and sizes[colour] < sizes[best]:
                best = colour
        if float64(most) <= target * float64(least):
            return
        if sizes[best] + 1 < sizes[own]:
            moves_left[0] -= 1
            if moves_left[0] < 0:
                return
            colours[node] = best
            sizes[own] -= 1
            sizes[best] += 1
