"""Reductions and scans of tiles. The order in which they combine depends on the shape alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from treadle.frontend.scope import Scope
from treadle.frontend.tiles import storage
from treadle.frontend.tiles.operands import element, make, scalars_of
from treadle.frontend.tiles.storage import Index, Scalars, Tile, compute, count_up, each, integer, when
from treadle.frontend.values import Operand
from treadle.ir.codes import Code
from treadle.ir.program import Value

Combine = Callable[[Operand, Operand], Operand]
_PARTIAL_COUNTS = (256, 16)
"""Along the last axis, partial results are taken side by side, for a GPU's threads and then for a CPU's lanes."""


def _on_scalars(scope: Scope, combine: Combine, tile: Tile) -> Callable[[Scalars, Scalars], Scalars]:
    return lambda a, b: scalars_of(
        scope, combine(element(tile.dtype, a), element(tile.dtype, b)), tile.dtype, "what the function gives"
    )


def _at(indices: Sequence[Index], axis: int, index: Index) -> list[Index]:
    return [*indices[:axis], index, *indices[axis + 1 :]]


def _fold_into(scope: Scope, combine: Combine, tile: Tile, axis: int, length: Value, width: int) -> Tile:
    """Element j of the result combines elements j, j + width, and so on below `length`."""
    builder, join = scope.builder, _on_scalars(scope, combine, tile)
    result = make(scope, tile.dtype, [width if at == axis else size for at, size in enumerate(tile.shape)])
    whole = compute(
        builder, Code.MAX, compute(builder, Code.SUB, length, compute(builder, Code.REM, length, width)), width
    )
    with each(
        builder, _at(tile.shape, axis, 1 if width == 1 else compute(builder, Code.MIN, length, width))
    ) as indices:

        def term(start: Value) -> Scalars:
            return tile.load(builder, _at(indices, axis, compute(builder, Code.ADD, start, indices[axis])))

        total = count_up(builder, width, whole, tile.load(builder, indices), lambda at, x: join(x, term(at)), width)
        if width > 1 and whole.constant != (length.constant or -1):
            last = compute(builder, Code.ADD, whole, indices[axis])
            rest = tile.load(
                builder, _at(indices, axis, compute(builder, Code.MIN, last, compute(builder, Code.SUB, length, 1)))
            )
            total = when(
                builder, compute(builder, Code.LT, last, length), partial(join, total, rest), partial(list, total)
            )
        result.store(builder, indices, total)
    return result


def fold(scope: Scope, combine: Combine, tile: Tile, axis: int) -> Tile:
    """Reduce one axis to size 1."""
    is_last = axis == len(tile.shape) - 1
    length = tile.filled if is_last and tile.filled else integer(scope.builder, tile.shape[axis])
    for width in (*_PARTIAL_COUNTS, 1) if is_last else (1,):
        if width == 1 or tile.shape[axis] >= 2 * width:
            tile, length = (
                _fold_into(scope, combine, tile, axis, length, width),
                compute(scope.builder, Code.MIN, length, width),
            )
    return tile


def flattened(scope: Scope, tile: Tile) -> Tile:
    return (
        tile
        if len(tile.shape) == 1
        else (tile if tile.is_dense else storage.duplicate(scope.builder, tile)).reshaped([tile.size])
    )


def fold_all(scope: Scope, combine: Combine, tile: Tile) -> Tile:
    if tile.filled and tile.filled.constant is None and len(tile.shape) > 1:
        tile = fold(scope, combine, tile, len(tile.shape) - 1)
    return fold(scope, combine, flattened(scope, tile), 0)


def scan(scope: Scope, combine: Combine, tile: Tile) -> Tile:
    """Each element combined with all before it, in rounds that double how far back it reaches."""
    builder, line, join = scope.builder, flattened(scope, tile), _on_scalars(scope, combine, tile)
    reach = 1
    while reach < line.size:
        result = make(scope, tile.dtype, line.shape)
        with each(builder, [reach]) as (at,):
            result.store(builder, [at], line.load(builder, [at]))
        with each(builder, [line.size - reach]) as (at,):
            later = [compute(builder, Code.ADD, at, reach)]
            result.store(builder, later, join(line.load(builder, [at]), line.load(builder, later)))
        line, reach = result, 2 * reach
    return storage.duplicate(builder, line).reshaped(tile.shape)
