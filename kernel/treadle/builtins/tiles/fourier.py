"""Fourier transforms along a tile's last axis, of any length: Stockham's method, with a round for each factor."""

import math
from collections.abc import Iterator

from treadle.frontend.definitions import intrinsic
from treadle.frontend.scope import Scope
from treadle.frontend.tiles import storage
from treadle.frontend.tiles.operands import make, tile_of, writable
from treadle.frontend.tiles.storage import Scalars, Tile, compute, count_up, each
from treadle.frontend.values import Operand
from treadle.ir.builder import Builder
from treadle.ir.codes import Code
from treadle.ir.program import Value
from treadle.types.scalars import float32, float64


def _radices(length: int) -> Iterator[int]:
    radix = 2
    while length % 4 == 0:
        length //= 4
        yield 4
    while length > 1:
        if length % radix:
            radix = radix + 1 if radix * radix < length else length
        else:
            length //= radix
            yield radix


def _roots_of_one(scope: Scope, like: Tile, sign: int) -> Tile:
    builder, roots = scope.builder, make(scope, like.dtype, like.shape[-1:])
    with each(builder, roots.shape) as (at,):
        angle = builder.apply(
            Code.MUL, builder.cast(at, float64), builder.constant(sign * math.tau / roots.size, float64)
        )
        parts = [scope.call_scalar_builtin(name, angle) for name in ("cos", "sin")]
        roots.store(builder, [at], [builder.cast(part, like.dtype._scalar_) for part in parts])
    return roots


def _round(builder: Builder, target: Tile, source: Tile, roots: Tile, done: int, radix: int) -> None:
    """Join transforms of length `done` into ones `radix` times as long."""
    apply, length = builder.apply, roots.size
    with each(builder, target.shape) as (*outer, at):
        group, within = (compute(builder, code, at, done * radix) for code in (Code.DIV, Code.REM))
        first = compute(
            builder, Code.ADD, compute(builder, Code.MUL, group, done), compute(builder, Code.REM, at, done)
        )
        turn = compute(builder, Code.MUL, within, length // (done * radix))

        def one_term(distance: Value, carried: Scalars) -> Scalars:
            phase, real, imag = carried
            x, y = source.load(builder, [*outer, compute(builder, Code.ADD, first, distance)])
            c, s = roots.load(builder, [phase])
            phase = compute(builder, Code.ADD, phase, turn)
            phase = apply(
                Code.SELECT, compute(builder, Code.LT, phase, length), phase, compute(builder, Code.SUB, phase, length)
            )
            real = apply(Code.FMA, x, c, apply(Code.FMA, apply(Code.NEG, y), s, real))
            return [phase, real, apply(Code.FMA, x, s, apply(Code.FMA, y, c, imag))]

        start = [turn, *source.load(builder, [*outer, first])]
        target.store(
            builder, [*outer, at], count_up(builder, length // radix, length, start, one_term, length // radix)[1:]
        )


def _transform(scope: Scope, inout: Operand, sign: int) -> None:
    tile = writable(scope, tile_of(scope, inout))
    if getattr(tile.dtype, "_shape_", None) != (2,) or tile.dtype._scalar_ not in (float32, float64):
        scope.fail(f"{tile} has no Fourier transform", "use a tile of complex numbers, vec2f or vec2d")
    roots, source, target, done = _roots_of_one(scope, tile, sign), tile, make(scope, tile.dtype, tile.shape), 1
    for radix in _radices(tile.shape[-1]):
        _round(scope.builder, target, source, roots, done, radix)
        source, target, done = target, source, done * radix
    storage.copy(scope.builder, tile, source)


@intrinsic
def tile_fft(scope: Scope, inout: Operand) -> None:
    """Replace each row of a tile by its Fourier transform."""
    _transform(scope, inout, -1)


@intrinsic
def tile_ifft(scope: Scope, inout: Operand) -> None:
    """Replace each row of a tile by its inverse Fourier transform, which is not divided by the length."""
    _transform(scope, inout, 1)
