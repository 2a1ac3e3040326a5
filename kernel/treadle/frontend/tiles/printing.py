"""Printing a tile, once for its block."""

from __future__ import annotations

from treadle.frontend.scope import Scope
from treadle.frontend.tiles.storage import Tile, count_up, each
from treadle.ir.codes import Code
from treadle.ir.program import Op, Value
from treadle.types.layout import layout_of
from treadle.types.scalars import float64, int64, uint64

_FORMATS = {"f": ("%g", float64), "u": ("%llu", uint64), "i": ("%lld", int64), "b": ("%lld", int64)}


def print_tile(scope: Scope, tile: Tile) -> None:
    """A heading, and then a line for each row."""
    builder = scope.builder
    forms, kinds = zip(*(_FORMATS[kind._kind_] for kind in layout_of(tile.dtype).scalars), strict=True)
    form = f" {forms[0]}" if len(forms) == 1 else f" ({' '.join(forms)})"

    def walk(indices: list[Value]) -> None:
        if len(indices) == len(tile.shape):
            builder.append(
                Op(Code.PRINT, list(map(builder.cast, tile.load(builder, indices), kinds)), builder.site, form)
            )
            return
        count_up(builder, 0, tile.shape[len(indices)], [], lambda index, _: walk([*indices, index]))
        if len(indices) == len(tile.shape) - 1:
            builder.append(Op(Code.PRINT, (), builder.site, "\n"))

    with each(builder, [1]):
        builder.append(Op(Code.PRINT, (), builder.site, f"{tile}:\n"))
        walk([])
