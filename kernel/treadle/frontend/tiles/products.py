"""The matrix product of tiles. It is an `each` that says what it computes, so that a target can block it to suit."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from treadle.frontend.tiles.storage import Scalars, Tile, compute, count_up, duplicate, each, integer
from treadle.ir.builder import Builder
from treadle.ir.codes import Code
from treadle.ir.program import Block, Matrix, Op, Product, Value
from treadle.types.scalars import HALF_TYPES, float32


def tiles_of(product: Product, args: Sequence[Value]) -> list[Tile]:
    return [Tile(*matrix, *args[-6:][2 * at : 2 * at + 2]) for at, matrix in enumerate(product.matrices)]


class Blocking(NamedTuple):
    """Each element of the `each` keeps `rows` by `columns` sums in registers, and so reuses what it loads."""

    rows: int = 1
    columns: int = 1
    lanes: int = 1


def transposed(tile: Tile) -> Tile:
    return tile.permuted([1, 0])


def multiply(builder: Builder, a: Tile, b: Tile, c: Tile, alpha: float, beta: float) -> None:
    """`c` must share no memory with the others."""
    product = Product(tuple(Matrix(tile.dtype, tile.shape, tile.strides) for tile in (a, b, c)), alpha, beta)
    with each(builder, c.shape, product, [x for tile in (a, b, c) for x in (tile.buffer, tile.offset)]) as (
        row,
        column,
    ):
        _sums(builder, product, (a, b, c), [row], [column])


def sum_type(dtype: Any) -> Any:
    return float32 if dtype in HALF_TYPES else dtype


def multiply_add(builder: Builder, x: Value, y: Value, total: Value) -> Value:
    if total.type._kind_ == "f":
        return builder.apply(Code.FMA, x, y, total)
    return builder.apply(Code.ADD, builder.apply(Code.MUL, x, y), total)


def _sums(builder: Builder, product: Product, tiles: Sequence[Tile], rows: Scalars, columns: Scalars) -> None:
    """Each sum takes its terms in order, so that the result does not depend on the blocking."""
    (a, b, c), apply = tiles, builder.apply
    kind = sum_type(c.dtype)

    def one_term(k: Value, totals: Scalars) -> Scalars:
        rights = [builder.cast(b.load(builder, [k, column])[0], kind) for column in columns]
        pairs = ((builder.cast(a.load(builder, [row, k])[0], kind), right) for row in rows for right in rights)
        return [multiply_add(builder, *pair, total) for pair, total in zip(pairs, totals, strict=True)]

    cells = list(itertools.product(rows, columns))
    totals = count_up(builder, 0, a.shape[1], [builder.constant(0, kind)] * len(cells), one_term)
    for cell, total in zip(cells, totals, strict=True):
        result = apply(Code.MUL, total, builder.constant(product.alpha, kind))
        if product.beta:
            old = builder.cast(c.load(builder, cell)[0], kind)
            result = apply(Code.ADD, result, apply(Code.MUL, old, builder.constant(product.beta, kind)))
        c.store(builder, cell, [builder.cast(result, c.dtype)])


def _parts(extent: int, size: int) -> list[tuple[int, int, int]]:
    """A range cut into groups of `size` and one of the rest: each kind's start, size and number."""
    count, rest = divmod(extent, size)
    return [part for part in ((0, size, count), (count * size, rest, 1)) if part[1] * part[2]]


def with_blocked_products(block: Block, choose: Callable[[Product], Blocking]) -> Block:
    """A copy of a block, with the same values, that a target is free to rearrange."""
    ops = []
    for op in block.ops:
        if product := op.product:
            ops += _blocked(op, product, choose(product))
        else:
            ops.append(replace(op, blocks=[with_blocked_products(inner, choose) for inner in op.blocks]))
    return replace(block, ops=ops)


def _blocked(op: Op, product: Product, blocking: Blocking) -> list[Op]:
    builder = Builder()
    builder.site = op.site
    a, b, c = tiles_of(product, op.args)
    if c.strides[1] != 1 and c.strides[0] == 1:
        a, b, c = transposed(b), transposed(a), transposed(c)
    if b.strides[1] != 1 and blocking.lanes > 1 and c.shape[0] > 1:
        b = duplicate(builder, b)
    (height, width), lanes = c.shape, blocking.lanes
    vectors = max(blocking.columns * 32 // max(sum_type(c.dtype)._bits_, 32), 1)
    vectors = min(vectors, max(width // lanes, 1))
    if lanes == 1:  # Neighbouring threads take neighbouring columns.
        lanes = width // vectors
    # A panel of columns is the outer loop, so that its part of `b` stays in the nearest cache.
    panels = [
        (start, size // lanes, lanes, count) for start, size, count in _parts(width - width % lanes, vectors * lanes)
    ]
    panels += [(width - width % lanes, 1, width % lanes, 1)] * bool(width % lanes)
    for (left, across, span, panel_count), (top, down, group_count) in itertools.product(
        panels, _parts(height, blocking.rows)
    ):
        with each(builder, [panel_count, group_count, span], product) as (panel, group, lane):
            row = compute(builder, Code.ADD, compute(builder, Code.MUL, group, down), top)
            start = compute(builder, Code.ADD, compute(builder, Code.MUL, panel, across * span), left)
            rows = [compute(builder, Code.ADD, row, at) for at in range(down)]
            columns = [
                compute(builder, Code.ADD, compute(builder, Code.ADD, start, integer(builder, at * span)), lane)
                for at in range(across)
            ]
            _sums(builder, product, (a, b, c), rows, columns)
    return builder.block.ops
