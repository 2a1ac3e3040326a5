"""Functions of each element of a tile, and reductions, scans and sorts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from treadle.frontend.definitions import Function, intrinsic, intrinsic_named
from treadle.frontend.scope import Scope
from treadle.frontend.tiles import operands, reducing, storage
from treadle.frontend.tiles.operands import function_of, is_absent, make, mapped, tile_of, writable
from treadle.frontend.tiles.storage import Scalars, Tile, compute, count_up, each, integer
from treadle.frontend.tiles.transfer import with_rank
from treadle.frontend.values import Composite, Operand, Static
from treadle.ir.codes import Code
from treadle.ir.program import Value
from treadle.types.scalars import int32, is_scalar_type


def _calling(scope: Scope, op: Operand) -> Callable[..., Operand]:
    function = function_of(scope, op)
    return lambda *elements: scope.call(function, elements, {})


@intrinsic
def tile_map(scope: Scope, op: Operand, a: Operand, *args: Operand) -> Operand:
    """A tile of `op` applied to each element of `a`, and of the other arguments that are tiles."""
    tile_of(scope, a)
    return Static(mapped(scope, _calling(scope, op), [a, *args]))


@intrinsic
def tile_astype(scope: Scope, t: Operand, dtype: Operand) -> Operand:
    """A copy of a tile with each element converted."""
    tile_of(scope, t)
    return Static(mapped(scope, partial(operands.converted, scope, dtype=operands.dtype_of(scope, dtype)), [t]))


@intrinsic
def tile_axpy(scope: Scope, alpha: Operand, src: Operand, dest: Operand) -> None:
    """`dest += alpha * src`."""
    target = writable(scope, tile_of(scope, dest))
    mapped(scope, lambda x, y: scope.operate("add", y, scope.operate("mul", alpha, x)), [src, dest], target)


@intrinsic
def tile_reduce(scope: Scope, op: Operand, a: Operand, axis: Operand = None) -> Operand:
    """Combine a tile's elements with `op`, which must be associative and commutative: all, or along `axis`."""
    tile, combine = tile_of(scope, a), _calling(scope, op)
    if is_absent(axis):
        return Static(reducing.fold_all(scope, combine, tile))
    at = operands.axis_of(scope, scope.known_integer(axis, "axis"), len(tile.shape))
    folded = reducing.fold(scope, combine, tile, at).reshaped([*tile.shape[:at], *tile.shape[at + 1 :]] or [1])
    return Static(replace(folded, filled=tile.filled if at < len(tile.shape) - 1 else None))


def _reduction(name: str, op: str, doc: str) -> Function:
    @intrinsic_named(name, f"{doc} of a tile's elements as a tile of one, or a tile of those along `axis`.")
    def emit(scope: Scope, a: Operand, axis: Operand = None) -> Operand:
        return scope.call_builtin("tile_reduce", Static(op), a, axis)

    return emit


tile_sum = _reduction("tile_sum", "add", "The sum")
tile_min = _reduction("tile_min", "min", "The least")
tile_max = _reduction("tile_max", "max", "The greatest")


@intrinsic
def tile_dot(scope: Scope, a: Operand, b: Operand) -> Operand:
    """The sum of the products of two tiles' elements, as a tile of one."""

    def product(x: Operand, y: Operand) -> Operand:
        if not isinstance(x, Composite):
            return scope.operate("mul", x, y)
        return scope.call_builtin("ddot" if len(x.type._shape_) == 2 else "dot", x, y)

    return scope.call_builtin("tile_sum", Static(mapped(scope, product, [Static(tile_of(scope, x)) for x in (a, b)])))


def _numbers(scope: Scope, a: Operand) -> Tile:
    tile = tile_of(scope, a)
    if not is_scalar_type(tile.dtype):
        scope.fail(f"{tile} has no order", "use a tile of numbers")
    return tile


def _place_of_extreme(name: str, op: str, doc: str) -> Function:
    @intrinsic_named(name, f"The flat index of a tile's first {doc} element, as a tile of one.")
    def emit(scope: Scope, a: Operand) -> Operand:
        builder, line = scope.builder, reducing.flattened(scope, _numbers(scope, a))
        (best,) = tile_of(scope, scope.call_builtin(op, Static(line))).load(builder, [0])
        places = make(scope, int32, line.shape)
        with each(builder, line.shape) as (at,):
            found = builder.apply(Code.EQ, line.load(builder, [at])[0], best)
            places.store(builder, [at], [compute(builder, Code.SELECT, found, at, line.size - 1)])
        return scope.call_builtin("tile_min", Static(places))

    return emit


tile_argmin = _place_of_extreme("tile_argmin", "tile_min", "least")
tile_argmax = _place_of_extreme("tile_argmax", "tile_max", "greatest")


def _scan(name: str, op: str, doc: str) -> Function:
    @intrinsic_named(name, f"A tile of the {doc} of each element and those before it, in row order.")
    def emit(scope: Scope, a: Operand) -> Operand:
        return Static(reducing.scan(scope, _calling(scope, Static(op)), tile_of(scope, a)))

    return emit


tile_scan_inclusive = _scan("tile_scan_inclusive", "add", "sum")
tile_scan_min_inclusive = _scan("tile_scan_min_inclusive", "min", "least")
tile_scan_max_inclusive = _scan("tile_scan_max_inclusive", "max", "greatest")


@intrinsic
def tile_scan_exclusive(scope: Scope, a: Operand) -> Operand:
    """A tile of the sum of the elements before each, in row order."""
    builder, sums = scope.builder, tile_of(scope, scope.call_builtin("tile_scan_inclusive", a))
    line, result = sums.reshaped([sums.size]), storage.clear(builder, make(scope, sums.dtype, [sums.size]))
    with each(builder, [sums.size - 1]) as (at,):
        result.store(builder, [compute(builder, Code.ADD, at, 1)], line.load(builder, [at]))
    return Static(result.reshaped(sums.shape))


@intrinsic
def tile_sort(scope: Scope, keys: Operand, values: Operand) -> None:
    """Sort two tiles of one axis in place, by rising key. Equal keys keep their order, and NaN comes last."""
    builder, apply = scope.builder, scope.builder.apply
    targets = [writable(scope, with_rank(scope, x, 1)) for x in (_numbers(scope, keys), tile_of(scope, values))]
    if targets[0].shape != targets[1].shape:
        scope.fail(f"{targets[0]} and {targets[1]} differ in shape", "give a value for each key")
    sources = [storage.duplicate(builder, tile) for tile in targets]

    def is_less(a: Value, b: Value) -> Value:
        return apply(Code.OR, apply(Code.LT, a, b), apply(Code.AND, apply(Code.EQ, a, a), apply(Code.NE, b, b)))

    with each(builder, sources[0].shape) as (at,):
        (own,) = sources[0].load(builder, [at])

        def count(other_at: Value, ranks: Scalars) -> Scalars:
            (other,) = sources[0].load(builder, [other_at])
            first = apply(
                Code.SELECT, apply(Code.LT, other_at, at), builder.negate(is_less(own, other)), is_less(other, own)
            )
            return [apply(Code.ADD, ranks[0], builder.cast(first, int32))]

        rank = count_up(builder, 0, sources[0].size, [integer(builder, 0)], count)
        for target, source in zip(targets, sources, strict=True):
            target.store(builder, rank, source.load(builder, [at]))


@intrinsic
def tile_diag_add(scope: Scope, a: Operand, d: Operand) -> Operand:
    """A copy of the square tile `a`, with the tile `d` added to its diagonal."""
    result = storage.duplicate(scope.builder, tile_of(scope, a))
    if len(result.shape) != 2 or result.shape[0] != result.shape[1]:
        scope.fail(f"{result} is not square", "give a matrix")
    diagonal = replace(result, shape=result.shape[:1], strides=(result.shape[0] + 1,))
    mapped(
        scope,
        partial(scope.operate, "add"),
        [Static(diagonal), Static(with_rank(scope, tile_of(scope, d), 1))],
        diagonal,
    )
    return Static(result)
