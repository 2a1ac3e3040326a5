"""The arithmetic of sparse matrices. Blocks are numbers by block, row and column."""

from typing import Any

from treadle.builtins.library import atomic_add, tid
from treadle.memory.array import array, array2d, array3d
from treadle.runtime.kernel import kernel
from treadle.types.scalars import float64


@kernel
def add_blocks(slots: array[int], blocks: array3d[Any], factor: float64, out: array3d[Any]):
    i, j, at = tid()
    if slots[at] >= 0:
        atomic_add(out, slots[at], i, j, out.dtype(factor) * out.dtype(blocks[at, i, j]))


@kernel
def add_products(
    slots: array[int], pairs: array2d[int], x: array3d[Any], y: array3d[Any], factor: float64, out: array3d[Any]
):
    i, j, at = tid()
    total = out.dtype(0)
    for k in range(x.shape[2]):
        total += x[pairs[0, at], i, k] * y[pairs[1, at], k, j]
    atomic_add(out, slots[at], i, j, out.dtype(factor) * total)


@kernel
def multiply(
    offsets: array[int],
    columns: array[int],
    blocks: array3d[Any],
    x: array2d[Any],
    alpha: float64,
    beta: float64,
    y: array2d[Any],
):
    i, row = tid()
    total = y.dtype(0)
    for at in range(offsets[row], offsets[row + 1]):
        for j in range(blocks.shape[2]):
            total += blocks[at, i, j] * x[columns[at], j]
    total *= y.dtype(alpha)
    if beta != 0:
        total += y.dtype(beta) * y[row, i]
    y[row, i] = total


@kernel
def add_transposed_product(
    offsets: array[int], columns: array[int], blocks: array3d[Any], x: array2d[Any], alpha: float64, y: array2d[Any]
):
    j, row = tid()
    for at in range(offsets[row], offsets[row + 1]):
        total = y.dtype(0)
        for i in range(blocks.shape[1]):
            total += blocks[at, i, j] * x[row, i]
        atomic_add(y, columns[at], j, y.dtype(alpha) * total)


@kernel
def scale(numbers: array[Any], factor: float64):
    i = tid()
    numbers[i] = numbers.dtype(factor) * numbers[i]


@kernel
def take_diagonal(offsets: array[int], columns: array[int], blocks: array3d[Any], out: array3d[Any]):
    i, j, row = tid()
    total = out.dtype(0)
    for at in range(offsets[row], offsets[row + 1]):
        if columns[at] == row:
            total += blocks[at, i, j]
    out[row, i, j] = total
