"""Matrix products, factors and triangular solves of tiles."""

from dataclasses import replace

from treadle.frontend.definitions import intrinsic
from treadle.frontend.scope import Scope
from treadle.frontend.tiles import storage
from treadle.frontend.tiles.operands import converted, is_absent, known_number, make, mapped, tile_in, tile_of, writable
from treadle.frontend.tiles.products import multiply, sum_type, transposed
from treadle.frontend.tiles.storage import Index, Scalars, Tile, compute, count_up, each
from treadle.frontend.tiles.transfer import with_rank
from treadle.frontend.values import Literal, Operand, Static, as_value
from treadle.ir.builder import Builder
from treadle.ir.codes import Code
from treadle.ir.program import Value
from treadle.types.scalars import is_scalar_type

_LOWER = Static("lower")


def _matrix(scope: Scope, operand: Operand) -> Tile:
    tile = with_rank(scope, tile_of(scope, operand), 2)
    if not is_scalar_type(tile.dtype) or tile.dtype._kind_ == "b":
        scope.fail(f"{tile} is not a matrix of numbers", "use a tile of float, or of another type of number")
    return tile


def times_beta(scope: Scope, old: Value, beta: Value) -> Value:
    """As in BLAS, a beta of zero ignores infinity and NaN. Other values stay in, for the gradient by beta."""
    builder, zero = scope.builder, scope.builder.constant(0, old.type)
    if old.type._kind_ == "f":
        counts = builder.apply(Code.OR, builder.apply(Code.NE, beta, zero), scope.call_scalar_builtin("isfinite", old))
        old = builder.apply(Code.SELECT, counts, old, zero)
    return builder.apply(Code.MUL, old, beta)


def product_into(
    scope: Scope, a: Tile, b: Tile, out: Tile, alpha: Operand, beta: Operand, c: Tile | None = None
) -> None:
    """`out = alpha * a @ b + beta * c`, where `c` is `out` unless it is given."""
    if a.shape[1] != b.shape[0] or out.shape != (a.shape[0], b.shape[1]):
        scope.fail(f"{a} times {b} does not give {out}", "the shapes must be (m, k), (k, n) and (m, n)")
    a, b = (storage.duplicate(scope.builder, x) if x.repeats_elements else x for x in (a, b))
    factors, kind = [known_number(alpha), known_number(beta)], sum_type(out.dtype)
    in_place = c is None or factors[1] == 0 or c.is_same_view(out)
    if None not in factors and in_place and out.buffer not in (a.buffer, b.buffer):
        multiply(scope.builder, a, b, out, *factors)
        return
    sums, scales = make(scope, kind, out.shape), [as_value(converted(scope, each, kind)) for each in (alpha, beta)]
    multiply(scope.builder, a, b, sums, 1, 0)

    def blend(*terms: Operand) -> Operand:
        total = scope.operate("mul", terms[0], scales[0])
        if terms[1:]:
            total = scope.operate(
                "add", total, times_beta(scope, as_value(converted(scope, terms[1], kind)), scales[1])
            )
        return converted(scope, total, out.dtype)

    mapped(scope, blend, [Static(sums), *([Static(c or out)] if factors[1] != 0 else [])], out)


@intrinsic
def tile_matmul(
    scope: Scope,
    a: Operand,
    b: Operand,
    out: Operand = None,
    alpha: Operand = 1,
    beta: Operand = 1,
    precision: Operand = "default",
) -> Operand:
    """`out = alpha * a @ b + beta * out`. With no `out`, it gives a new tile."""
    left, right = _matrix(scope, a), _matrix(scope, b)
    if tile_in(out):
        product_into(scope, left, right, writable(scope, _matrix(scope, out)), alpha, beta)
        return out
    result = make(scope, left.dtype, [left.shape[0], right.shape[1]])
    product_into(scope, left, right, result, alpha if is_absent(out) else out, Literal(0))
    return Static(result)


def _square(scope: Scope, operand: Operand, fill_mode: Operand = _LOWER) -> Tile:
    """The matrix, turned so that the triangle which counts is the lower one."""
    tile = _matrix(scope, operand)
    if tile.shape[0] != tile.shape[1] or tile.dtype._kind_ != "f":
        scope.fail(f"{tile} is not a square matrix of floats", "give a tile of shape (n, n)")
    mode = getattr(fill_mode, "thing", None)
    if mode not in ("lower", "upper"):
        scope.fail('fill_mode is "lower" or "upper"', "it names the triangle that holds the factor")
    return tile if mode == "lower" else transposed(tile)


def _eliminate(builder: Builder, target: Tile, factors: Tile, pivots: Tile, k: Value, left: Index) -> None:
    """Take from each row after `k`, in the columns from `left`, its factor times the pivots."""
    below = compute(builder, Code.ADD, k, 1)
    counts = [compute(builder, Code.SUB, size, start) for size, start in zip(target.shape, (below, left), strict=True)]
    with each(builder, counts) as (i, j):
        cell = [compute(builder, Code.ADD, below, i), compute(builder, Code.ADD, left, j)]
        term = builder.apply(Code.MUL, factors.load(builder, [cell[0], k])[0], pivots.load(builder, [k, cell[1]])[0])
        target.store(builder, cell, [builder.apply(Code.SUB, target.load(builder, cell)[0], term)])


def _divide_row(builder: Builder, target: Tile, k: Value, left: Index, divisor: Value) -> None:
    with each(builder, [compute(builder, Code.SUB, target.shape[1], left)]) as (j,):
        cell = [k, compute(builder, Code.ADD, left, j)]
        target.store(builder, cell, [builder.apply(Code.DIV, target.load(builder, cell)[0], divisor)])


def _factor(scope: Scope, lower: Tile) -> Tile:
    builder = scope.builder
    upper = storage.duplicate(builder, transposed(lower))

    def one_row(k: Value, _: Scalars) -> None:
        _divide_row(builder, upper, k, k, builder.apply(Code.SQRT, upper.load(builder, [k, k])[0]))
        _eliminate(builder, upper, transposed(upper), upper, k, compute(builder, Code.ADD, k, 1))

    count_up(builder, 0, lower.shape[0], [], one_row)
    return transposed(upper)


def _keep_triangle(builder: Builder, target: Tile, source: Tile, clear: int) -> None:
    with each(builder, target.shape) as (i, j):
        other = builder.constant(0, target.dtype) if clear else target.load(builder, [i, j])[0]
        kept = builder.apply(Code.SELECT, builder.apply(Code.LE, j, i), source.load(builder, [i, j])[0], other)
        target.store(builder, [i, j], [kept])


@intrinsic
def tile_cholesky_inplace(
    scope: Scope, A: Operand, fill_mode: Operand = "lower", zero_opposite: Operand = True
) -> None:
    """Replace a positive definite matrix by its Cholesky factor."""
    lower = writable(scope, _square(scope, A, fill_mode))
    _keep_triangle(scope.builder, lower, _factor(scope, lower), scope.known_integer(zero_opposite, "zero_opposite"))


@intrinsic
def tile_cholesky(scope: Scope, A: Operand, fill_mode: Operand = "lower") -> Operand:
    """The triangular factor L of a positive definite matrix, with `L @ transpose(L) == A`; or its transpose."""
    result = Static(storage.duplicate(scope.builder, tile_of(scope, A)))
    scope.call_builtin("tile_cholesky_inplace", result, fill_mode)
    return result


def _backwards(builder: Builder, tile: Tile, axes: int) -> Tile:
    offset = tile.position(builder, [tile.shape[axis] - 1 for axis in range(axes)])
    return replace(tile, offset=offset, strides=tuple(-x if at < axes else x for at, x in enumerate(tile.strides)))


def _substitute(scope: Scope, matrix: Tile, y: Operand, upper: bool = False) -> None:
    builder, tile = scope.builder, writable(scope, tile_of(scope, y))
    sides = transposed(_matrix(scope, y)) if len(tile.shape) == 1 else _matrix(scope, y)
    if sides.shape[0] != matrix.shape[0] or sides.dtype is not matrix.dtype:
        scope.fail(f"{tile} is not a right-hand side for {matrix}", "give it the matrix's type and number of rows")
    if matrix.buffer is sides.buffer:
        matrix = storage.duplicate(builder, matrix)
    if upper:
        matrix, sides = _backwards(builder, matrix, 2), _backwards(builder, sides, 1)

    def one_row(k: Value, _: Scalars) -> None:
        _divide_row(builder, sides, k, 0, matrix.load(builder, [k, k])[0])
        _eliminate(builder, sides, matrix, sides, k, 0)

    count_up(builder, 0, matrix.shape[0], [], one_row)


@intrinsic
def tile_lower_solve_inplace(scope: Scope, L: Operand, y: Operand) -> None:
    """Replace `y` by the `x` for which `L @ x == y`, where `L` is lower triangular."""
    _substitute(scope, _square(scope, L), y)


@intrinsic
def tile_upper_solve_inplace(scope: Scope, U: Operand, z: Operand) -> None:
    """Replace `z` by the `x` for which `U @ x == z`, where `U` is upper triangular."""
    _substitute(scope, _square(scope, U), z, upper=True)


@intrinsic
def tile_cholesky_solve_inplace(scope: Scope, L: Operand, y: Operand, fill_mode: Operand = "lower") -> None:
    """Replace `y` by the `x` for which `A @ x == y`, given the Cholesky factor of `A`."""
    lower = _square(scope, L, fill_mode)
    _substitute(scope, lower, y)
    _substitute(scope, transposed(lower), y, upper=True)


def _solved(scope: Scope, name: str, matrix: Operand, sides: Operand, *options: Operand) -> Operand:
    result = Static(storage.duplicate(scope.builder, tile_of(scope, sides)))
    scope.call_builtin(f"{name}_inplace", matrix, result, *options)
    return result


@intrinsic
def tile_lower_solve(scope: Scope, L: Operand, y: Operand) -> Operand:
    """The `x` for which `L @ x == y`, where `L` is lower triangular."""
    return _solved(scope, "tile_lower_solve", L, y)


@intrinsic
def tile_upper_solve(scope: Scope, U: Operand, z: Operand) -> Operand:
    """The `x` for which `U @ x == z`, where `U` is upper triangular."""
    return _solved(scope, "tile_upper_solve", U, z)


@intrinsic
def tile_cholesky_solve(scope: Scope, L: Operand, y: Operand, fill_mode: Operand = "lower") -> Operand:
    """The `x` for which `A @ x == y`, given the Cholesky factor of `A`."""
    return _solved(scope, "tile_cholesky_solve", L, y, fill_mode)
