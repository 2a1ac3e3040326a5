"""Diffusion equations on some cells of a sparse grid, by conjugate gradients with a multigrid preconditioner.

Each cell's equation is `leak * x + sum(weight * (x - neighbour's x)) = source`. A coarser level joins up to eight cells
and sums their weights, so it knows the walls and the surface without looking at them again.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_nodes.library.solvers.fluids.grid import SparseGrid, run_starts

MOST_ITERATIONS = 200
_DAMPING = 0.86  # Of Jacobi's method, which smooths best so.


@wp.struct
class _Level:
    neighbours: wp.array2d[int]
    weights: wp.array2d[float]
    leaks: wp.array[float]
    steps: wp.array[float]  # How much of its residual a cell takes when it is smoothed.


@wp.func
def _product(level: _Level, values: wp.array[Any], i: int):
    own = values[i]
    total = level.leaks[i] * own
    for side in range(6):
        total += level.weights[side, i] * (own - values[level.neighbours[side, i]])
    return total


@wp.kernel
def _select(
    cells: wp.array[int],
    rows: wp.array[int],
    neighbours: wp.array2d[int],
    weights: wp.array2d[float],
    leaks: wp.array[float],
    level: _Level,
):
    i = wp.tid()
    cell = cells[i]
    leak, total = leaks[cell], float(0.0)
    for side in range(6):
        row, weight = rows[neighbours[side, cell]], weights[side, cell]
        level.neighbours[side, i], level.weights[side, i] = wp.where(row < 0, i, row), wp.where(row < 0, 0.0, weight)
        leak, total = leak + wp.where(row < 0, weight, 0.0), total + weight
    level.leaks[i], level.steps[i] = leak, _DAMPING / (total + leaks[cell])


@wp.kernel
def _coarsen(fine: _Level, starts: wp.array[int], parents: wp.array[int], leak_share: float, coarse: _Level):
    i = wp.tid()
    leak, total = float(0.0), float(0.0)
    for child in range(starts[i], starts[i + 1]):
        leak += leak_share * fine.leaks[child]
    for side in range(6):
        neighbour, weight = i, float(0.0)
        for child in range(starts[i], starts[i + 1]):
            other = parents[fine.neighbours[side, child]]
            if other != i:
                # Half, since the middles of coarse cells are twice as far apart.
                neighbour, weight = other, weight + 0.5 * fine.weights[side, child]
        coarse.neighbours[side, i], coarse.weights[side, i] = neighbour, weight
        total += weight
    coarse.leaks[i], coarse.steps[i] = leak, _DAMPING / (total + leak)


@wp.kernel
def _find_residuals(level: _Level, sources: wp.array[Any], guess: wp.array[Any], residuals: wp.array[Any]):
    i = wp.tid()
    residuals[i] = sources[i] - _product(level, guess, i)


@wp.kernel
def _restrict(
    starts: wp.array[int],
    residuals: wp.array[Any],
    steps: wp.array[float],
    sources: wp.array[Any],
    guess: wp.array[Any],
):
    i = wp.tid()
    total = residuals[starts[i]]
    for child in range(starts[i] + 1, starts[i + 1]):
        total += residuals[child]
    sources[i], guess[i] = total, steps[i] * total


@wp.kernel
def _prolong(parents: wp.array[int], coarse: wp.array[Any], guess: wp.array[Any]):
    i = wp.tid()
    guess[i] = guess[i] + coarse[parents[i]]


@wp.kernel
def _smooth(level: _Level, sources: wp.array[Any], guess: wp.array[Any], result: wp.array[Any]):
    i = wp.tid()
    result[i] = guess[i] + level.steps[i] * (sources[i] - _product(level, guess, i))


@wp.kernel
def _multiply(level: _Level, values: wp.array[Any], result: wp.array[Any]):
    i = wp.tid()
    result[i] = _product(level, values, i)


@wp.kernel
def _dot(one: wp.array[Any], other: wp.array[Any], total: wp.array[Any]):
    i = wp.tid()
    wp.atomic_add(total, 0, wp.cw_mul(one[i], other[i]))


@wp.kernel
def _turn(preconditioned: wp.array[Any], kept: Any, direction: wp.array[Any]):
    i = wp.tid()
    direction[i] = preconditioned[i] + wp.cw_mul(kept, direction[i])


@wp.kernel
def _advance(
    steps: wp.array[float],
    length: Any,
    direction: wp.array[Any],
    product: wp.array[Any],
    solution: wp.array[Any],
    residuals: wp.array[Any],
    guess: wp.array[Any],
):
    i = wp.tid()
    residual = residuals[i] - wp.cw_mul(length, product[i])
    solution[i] = solution[i] + wp.cw_mul(length, direction[i])
    residuals[i], guess[i] = residual, steps[i] * residual


@wp.kernel
def _pick(indices: wp.array[int], values: wp.array[Any], picked: wp.array[Any]):
    i = wp.tid()
    if indices[i] >= 0:
        picked[i] = values[indices[i]]


class Multigrid:
    """The equations of the cells that are `chosen`, with x = 0 in all others. Their leaks must be above zero.

    `leak_share` is 1 where leaks grow with a cell's volume, and a half where they go through its faces.
    """

    def __init__(
        self, grid: SparseGrid, chosen: NDArray[np.bool_], weights: wp.array, leaks: wp.array, leak_share: float
    ) -> None:
        self._grid, cells = grid, np.flatnonzero(chosen)
        rows = np.full(grid.count + 1, -1, np.int32)
        rows[cells] = np.arange(len(cells))
        self._cells, self._rows = grid.upload(cells, wp.int32), grid.upload(rows, wp.int32)
        self._levels, self._families = [self._new_level(len(cells))], list[tuple[wp.array, wp.array]]()
        grid.launch(
            _select, len(cells), self._cells, self._rows, grid.cells.neighbours, weights, leaks, self._levels[0]
        )
        keys = grid.keys[cells]
        while len(keys) > 1:
            keys = keys >> 3
            if (is_first := run_starts(keys)).all():
                continue
            keys = keys[is_first]
            starts = grid.upload(np.flatnonzero(np.append(is_first, True)), wp.int32)
            parents, coarse = grid.upload(np.cumsum(is_first) - 1, wp.int32), self._new_level(len(keys))
            grid.launch(_coarsen, len(keys), self._levels[-1], starts, parents, leak_share, coarse)
            self._levels.append(coarse)
            self._families.append((starts, parents))

    def _new_level(self, count: int) -> Any:
        layouts = (((6, count), int), ((6, count), float), (count, float), (count, float))
        return _Level(*(wp.empty(shape, dtype=dtype, device=self._grid.device) for shape, dtype in layouts))

    def _cycle(self, depth: int, sources: wp.array, guess: wp.array) -> tuple[list[Callable[[], object]], wp.array]:
        """The launches that improve a guess at one level, and the array that they leave it in."""
        if depth == len(self._families):
            return [], guess

        def recorded(kernel: wp.Kernel, *arguments: Any) -> Any:
            command: Any = wp.launch(kernel, len(arguments[-1]), arguments, device=self._grid.device, record_cmd=True)
            return command.launch

        level, steps, (starts, parents) = self._levels[depth], self._levels[depth + 1].steps, self._families[depth]
        below = [wp.empty(len(steps), dtype=guess.dtype, device=guess.device) for _ in range(2)]
        (deeper, correction), result = self._cycle(depth + 1, *below), wp.empty_like(guess)
        down = [
            recorded(_find_residuals, level, sources, guess, result),
            recorded(_restrict, starts, result, steps, *below),
        ]
        up = [recorded(_prolong, parents, correction, guess), recorded(_smooth, level, sources, guess, result)]
        return [*down, *deeper, *up], result

    def solve(self, sources: wp.array, tolerances: tuple[float, ...]) -> wp.array:
        """Solve for each component of some vectors, until that part of its error is left, in the norm of energy."""
        grid, dtype, count, level = self._grid, sources.dtype, len(self._cells), self._levels[0]
        result = grid.zeros(dtype)
        if not count:
            return result
        solution, residuals, guess, direction, product = (
            wp.zeros(count, dtype=dtype, device=grid.device) for _ in range(5)
        )
        grid.launch(_pick, count, self._cells, sources, residuals)
        cycle, preconditioned = self._cycle(0, residuals, guess)
        grid.launch(_advance, count, level.steps, dtype(), direction, product, solution, residuals, guess)
        error = np.zeros(len(tolerances))
        for iteration in range(MOST_ITERATIONS):
            for launch in cycle:
                launch()
            last_error, error = error, self._inner(residuals, preconditioned)
            if iteration == 0:
                allowed = error * np.square(tolerances) + 1e-24
            if not (is_open := error > allowed).any():
                break
            grid.launch(_turn, count, preconditioned, dtype(*_ratio(error * is_open, last_error)), direction)
            grid.launch(_multiply, count, level, direction, product)
            length = dtype(*_ratio(error * is_open, self._inner(direction, product)))
            grid.launch(_advance, count, level.steps, length, direction, product, solution, residuals, guess)
        grid.launch(_pick, grid.count, self._rows, solution, result)
        return result

    def _inner(self, one: wp.array, other: wp.array) -> NDArray[np.float64]:
        total = wp.zeros(1, dtype=one.dtype, device=one.device)
        self._grid.launch(_dot, len(one), one, other, total)
        return np.asarray(total.numpy()[0], np.float64)


def _ratio(above: NDArray[np.float64], below: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)
