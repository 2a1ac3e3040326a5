"""`tx`: operations into a destination region, named as in Apache TVM's TIRx, each at a scope of cooperation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

from treadle.builtins.tiles.algebra import product_into, times_beta
from treadle.frontend import values
from treadle.frontend.definitions import Definition, Function, Parameter, define
from treadle.frontend.scope import Scope
from treadle.frontend.tiles import operands, reducing, storage
from treadle.frontend.tiles.operands import converted, is_absent, known_number
from treadle.frontend.tiles.products import multiply_add, sum_type
from treadle.frontend.tiles.regions import LEVELS, Region, Team, region_of, require_shape, serially
from treadle.frontend.tiles.storage import Scalars, Tile
from treadle.frontend.values import Literal, Operand, Static, as_value
from treadle.ir.codes import Code
from treadle.ir.program import Value
from treadle.ir.source import library_file_of
from treadle.types.scalars import integer_range, is_scalar_type

_Emit = TypeVar("_Emit", bound=Callable[..., Any])
_OPERATIONS: dict[str, Callable[..., Any]] = {}
_NO = Literal(0)
_OPERATORS = {"add": "add", "sub": "sub", "mul": "mul", "fdiv": "div"}
_BUILTINS = {"maximum": "max", "minimum": "min", "sum": "add"}


def region_operation(function: _Emit) -> _Emit:
    """Its first parameter is the team, and it gains a last one, `scope`."""
    _OPERATIONS[function.__name__] = function
    return function


def region_operation_named(name: str, doc: str) -> Callable[[Any], None]:
    def register(function: Any) -> None:
        function.__name__, function.__doc__ = name, doc
        region_operation(function)

    return register


def _function(scope: Scope, op: Operand) -> Callable[..., Operand]:
    """An operation given by name, as one of these, or as any function."""
    thing = getattr(op, "thing", None)
    name = thing if isinstance(thing, str) else thing.__name__ if isinstance(thing, _Operation) else None
    if name in _OPERATORS:
        return partial(scope.operate, _OPERATORS[name])
    if name == "reciprocal":
        return partial(scope.operate, "div", Literal(1.0))
    if name == "exp2":
        return partial(scope.call_builtin, "pow", Literal(2.0))
    if name == "silu":
        return partial(_silu, scope)
    function = operands.function_of(scope, Static(_BUILTINS.get(name, name)) if name else op)
    return lambda *elements: scope.call(function, elements, {})


def _silu(scope: Scope, x: Value) -> Operand:
    """From exp(-|x|), which cannot overflow."""
    small = scope.call_builtin("exp", scope.operate("neg", scope.call_builtin("abs", x)))
    negative = scope.builder.apply(Code.LT, x, scope.builder.constant(0, x.type))
    share = scope.call_builtin("where", negative, small, Literal(1.0))
    return scope.operate("div", scope.operate("mul", x, share), scope.operate("add", Literal(1.0), small))


def _map(team: Team, dst: Operand, formula: Callable[..., Operand], *sources: Operand) -> None:
    team.assign(dst, sources, lambda _, *elements: formula(*elements))


def _as_element_of(team: Team, dst: Operand) -> Callable[..., Operand]:
    return partial(converted, team.scope, dtype=region_of(team.scope, dst).dtype)


@region_operation
def zero(team: Team, dst: Operand) -> None:
    """Set every element to zero."""
    dtype = region_of(team.scope, dst).dtype
    _map(team, dst, lambda: values.zero(team.builder, dtype))


@region_operation
def fill(team: Team, dst: Operand, value: Operand) -> None:
    """Set every element to a value."""
    _map(team, dst, _as_element_of(team, dst), value)


@region_operation
def memset(team: Team, dst: Operand, value: Operand) -> None:
    """The same as `fill`."""
    fill(team, dst, value)


@region_operation
def copy(team: Team, dst: Operand, src: Operand) -> None:
    """Copy elements of one type."""
    region_of(team.scope, src)
    _map(team, dst, lambda x: x, src)


@region_operation
def copy_async(team: Team, dst: Operand, src: Operand) -> None:
    """`copy`, of which the result may be used only after `wait`."""
    copy(team, dst, src)


@region_operation
def wait(team: Team) -> None:
    """Wait for the team's `copy_async` and `gemm_async`."""
    team.meet()


@region_operation
def cast(team: Team, dst: Operand, src: Operand) -> None:
    """Copy elements, converting each to the type of `dst`."""
    _map(team, dst, _as_element_of(team, dst), src)


def _binary(name: str, doc: str) -> None:
    @region_operation_named(name, f"`dst = {doc}`. Either source may be one value.")
    def emit(team: Team, dst: Operand, src1: Operand, src2: Operand) -> None:
        if name == "fdiv" and getattr(getattr(region_of(team.scope, dst).dtype, "_scalar_", 0), "_kind_", "") != "f":
            team.scope.fail("fdiv is for floats", "convert the regions with cast")
        _map(team, dst, _function(team.scope, Static(name)), src1, src2)


for _name, _formula in {"add": "+", "sub": "-", "mul": "*", "fdiv": "/"}.items():
    _binary(_name, f"src1 {_formula} src2")
_binary("maximum", "max(src1, src2)")
_binary("minimum", "min(src1, src2)")


@region_operation
def fma(team: Team, dst: Operand, src: Operand, scale: Operand, bias: Operand) -> None:
    """`dst = src * scale + bias`, rounded once."""
    dtype = region_of(team.scope, dst).dtype
    if not is_scalar_type(dtype) or dtype._kind_ == "b":
        team.scope.fail("fma is for numbers", "use mul and add")

    def fused(*terms: Operand) -> Operand:
        return multiply_add(
            team.builder, *(as_value(team.scope.expect(x, dtype, "each operand of fma")) for x in terms)
        )

    _map(team, dst, fused, src, scale, bias)


def _apply_unary(team: Team, dst: Operand, src: Operand, op: Operand, scale: Operand, bias: Operand) -> None:
    steps = [(name, x) for name, x in (("mul", scale), ("add", bias)) if not is_absent(x)]

    def formula(x: Operand, *others: Operand) -> Operand:
        for (name, _), other in zip(steps, others, strict=True):
            x = team.scope.operate(name, x, other)
        return _function(team.scope, op)(x)

    _map(team, dst, formula, dst if is_absent(src) else src, *(x for _, x in steps))


def _unary(name: str) -> None:
    @region_operation_named(name, f"`dst = {name}(src * scale + bias)`. With no `src`, it works in place.")
    def emit(team: Team, dst: Operand, src: Operand = None, *, scale: Operand = None, bias: Operand = None) -> None:
        _apply_unary(team, dst, src, Static(name), scale, bias)


for _name in ("sqrt", "exp", "exp2", "reciprocal", "silu"):
    _unary(_name)


@region_operation
def select(team: Team, dst: Operand, true_value: Operand, false_value: Operand, pred: Operand) -> None:
    """Choose each element by `pred`, a function of its indices."""
    scope, test, dtype = team.scope, _function(team.scope, pred), region_of(team.scope, dst).dtype

    def choose(indices: Sequence[Value], *choices: Operand) -> Operand:
        return scope.call_builtin("where", test(*indices), *(scope.settle(each, dtype) for each in choices))

    team.assign(dst, [true_value, false_value], choose)


def _start_of(scope: Scope, name: Any, dtype: Any) -> Scalars:
    if not hasattr(dtype, "_scalar_") or name not in ("sum", "max", "min"):
        scope.fail("a reduction is a sum, max or min of numbers, vectors or matrices", 'write, for example, "sum"')
    scalar = dtype._scalar_
    low, high = (
        (-math.inf, math.inf) if scalar._kind_ == "f" else (0, 1) if scalar._kind_ == "b" else integer_range(scalar)
    )
    return [scope.builder.constant({"sum": 0, "max": low, "min": high}[name], scalar)] * dtype._length_


def _reduce(
    team: Team,
    dst: Operand,
    src: Operand,
    op: Operand,
    axes: Operand,
    accum: Operand = _NO,
    finish: Callable[[Operand], Operand] = lambda x: x,
) -> None:
    scope, target, source = team.scope, region_of(team.scope, dst), region_of(team.scope, src)
    name, rank = getattr(getattr(op, "thing", None), "__name__", getattr(op, "thing", None)), len(source.shape)
    start, combine = _start_of(scope, name, source.dtype), _function(scope, Static(name))
    reduced = sorted({operands.axis_of(scope, axis, rank) for axis in operands.known_integers(scope, axes, "an axis")})
    if team.is_block and source.tile:
        for axis in reduced:
            source = Region(scope, reducing.fold(scope, combine, source.tile, axis))
    one, keeps_axes = storage.integer(team.builder, 1), len(target.shape) == rank
    kept = [axis for axis in range(rank) if keeps_axes or axis not in reduced]
    require_shape(scope, target, [one if axis in reduced else source.shape[axis] for axis in kept] or [one])

    def one_result(outer: list[Value]) -> None:
        def one_term(inner: list[Value], total: Scalars) -> Scalars:
            places = dict(zip(kept, outer, strict=False)) | dict(zip(reduced, inner, strict=True))
            term = source.read([places[axis] for axis in range(rank)])
            return operands.scalars_of(scope, combine(operands.element(source.dtype, total), term), source.dtype)

        total = operands.element(
            source.dtype, serially(scope, [source.shape[axis] for axis in reduced], start, one_term)
        )
        total = scope.choose(scope.truth(accum), lambda: combine(target.read(outer), total), lambda: total)
        target.write(outer, finish(total))

    team.for_each(target.shape, one_result)


def _reduction(name: str) -> None:
    @region_operation_named(
        name, f"The {name} over `axes`, which `dst` drops or keeps at size 1. With `accum`, `dst` takes part."
    )
    def emit(team: Team, dst: Operand, src: Operand, axes: Operand = -1, accum: Operand = False) -> None:
        _reduce(team, dst, src, Static(name), axes, accum)


for _name in ("sum", "max", "min"):
    _reduction(_name)


@region_operation
def reduce_negate(
    team: Team,
    output: Operand,
    input: Operand,
    reduce_axes: Operand = -1,
    accum: Operand = False,
    reduce_op: Operand = "sum",
) -> None:
    """The negative of a reduction."""
    _reduce(team, output, input, reduce_op, reduce_axes, accum, partial(team.scope.operate, "neg"))


@region_operation
def binary_reduce(
    team: Team,
    binary_output: Operand,
    reduce_output: Operand,
    input1: Operand,
    input2: Operand,
    binary_op: Operand,
    reduce_op: Operand,
    reduce_axes: Operand = -1,
) -> None:
    """`binary_output = binary_op(input1, input2)`, and its reduction."""
    _map(team, binary_output, _function(team.scope, binary_op), input1, input2)
    _reduce(team, reduce_output, binary_output, reduce_op, reduce_axes)


@region_operation
def unary_reduce(
    team: Team,
    unary_output: Operand,
    reduce_output: Operand,
    input: Operand,
    unary_op: Operand,
    reduce_op: Operand,
    *,
    scale: Operand = None,
    bias: Operand = None,
    reduce_axes: Operand = -1,
) -> None:
    """`unary_output = unary_op(input * scale + bias)`, and its reduction."""
    _apply_unary(team, unary_output, input, unary_op, scale, bias)
    _reduce(team, reduce_output, unary_output, reduce_op, reduce_axes)


@region_operation
def binary_chain(
    team: Team,
    output: Operand,
    data: Operand,
    operand0: Operand,
    operand1: Operand,
    op0: Operand,
    op1: Operand,
    reverse1: Operand = False,
) -> None:
    """`op1(op0(data, operand0), operand1)`; with `reverse1`, `op1` takes its arguments the other way round."""
    first, second = (_function(team.scope, op) for op in (op0, op1))
    order = -1 if team.scope.known_integer(reverse1, "reverse1") else 1
    _map(team, output, lambda x, y, z: second(*[first(x, y), z][::order]), data, operand0, operand1)


@region_operation
def compose_op(
    team: Team,
    dst: Operand,
    op: Operand,
    *sources: Operand,
    reduce_output: Operand = None,
    reduce_op: Operand = "sum",
    reduce_axes: Operand = -1,
) -> None:
    """`dst = op(*sources)` for any function of elements, and its reduction if there is a `reduce_output`."""
    _map(team, dst, _function(team.scope, op), *sources)
    if not is_absent(reduce_output):
        _reduce(team, reduce_output, dst, reduce_op, reduce_axes)


def _permuted(scope: Scope, region: Region, order: Sequence[int]) -> Region:
    source = region.source
    if isinstance(source, Tile):
        return Region(scope, source.permuted(order))
    if not source.strides:
        scope.fail(f"the axes of {region} cannot be reordered", "use a plain array or a tile")
    return Region(
        scope, replace(source, shape=[source.shape[x] for x in order], strides=[source.strides[x] for x in order])
    )


@region_operation
def permute_layout(team: Team, dst: Operand, src: Operand, order: Operand = None) -> None:
    """Copy `src` with its axes in `order`. With no order, copy it to a view that is laid out in another way."""
    scope, source = team.scope, region_of(team.scope, src)
    rank = len(source.shape)
    given = range(rank) if is_absent(order) else operands.known_integers(scope, order, "an axis")
    axes = [operands.axis_of(scope, axis, rank) for axis in given]
    if sorted(axes) != list(range(rank)):
        scope.fail(f"the order must name each of {rank} axes once", "write, for example, order=(1, 0)")
    source = _permuted(scope, source, axes)
    require_shape(scope, region_of(scope, dst), source.shape)
    copy(team, dst, source.operand)


@region_operation
def reshape(team: Team, src: Operand, shape: Operand) -> Operand:
    """A view of a tile, whose elements must lie in order, in another shape."""
    if not operands.tile_of(team.scope, src).is_dense:
        team.scope.fail("only a tile whose elements lie in order can be reshaped", "copy it first")
    return team.scope.call_builtin("tile_reshape", src, shape)


@region_operation
def gemm(
    team: Team,
    D: Operand,
    A: Operand,
    B: Operand,
    C: Operand = None,
    transpose_A: Operand = False,
    transpose_B: Operand = False,
    alpha: Operand = 1,
    beta: Operand = 0,
) -> None:
    """`D = alpha * A @ B + beta * C`, where `C` is `D` unless it is given."""
    scope, builder = team.scope, team.builder
    d, a, b, c = regions = [region_of(scope, each) for each in (D, A, B, D if is_absent(C) else C)]
    if any(len(x.shape) != 2 or not is_scalar_type(x.dtype) or x.dtype._kind_ == "b" for x in regions):
        scope.fail("gemm takes matrices of numbers", "give regions of two axes")
    a, b = (
        _permuted(scope, x, [1, 0]) if scope.known_integer(y, "a transpose flag") else x
        for x, y in ((a, transpose_A), (b, transpose_B))
    )
    for region, shape in ((b, [a.shape[1], d.shape[1]]), (a, [d.shape[0], b.shape[0]]), (c, d.shape)):
        require_shape(scope, region, shape)
    if team.is_block and a.tile and b.tile and c.tile and d.tile:
        product_into(scope, a.tile, b.tile, operands.writable(scope, d.tile), alpha, beta, c.tile)
        return
    kind = sum_type(d.dtype)

    def wide(operand: Operand) -> Value:
        return as_value(converted(scope, operand, kind))

    def one_result(at: list[Value]) -> None:
        def one_term(k: list[Value], total: Scalars) -> Scalars:
            return [multiply_add(builder, wide(a.read([at[0], *k])), wide(b.read([*k, at[1]])), total[0])]

        total = builder.apply(
            Code.MUL, serially(scope, a.shape[1:], [builder.constant(0, kind)], one_term)[0], wide(alpha)
        )
        if known_number(beta) != 0:
            total = builder.apply(Code.ADD, total, times_beta(scope, wide(c.read(at)), wide(beta)))
        d.write(at, converted(scope, total, d.dtype))

    team.for_each(d.shape, one_result)


@region_operation
def gemm_async(
    team: Team,
    C: Operand,
    A: Operand,
    B: Operand,
    transpose_A: Operand = False,
    transpose_B: Operand = False,
    accum: Operand = False,
) -> None:
    """`C = A @ B`, or with `accum`, `C += A @ B`. The result may be used only after `wait`."""
    gemm(team, C, A, B, C, transpose_A, transpose_B, Literal(1), team.scope.truth(accum))


class _Operation(Function):
    def __init__(self, function: Callable[..., Any], level: str) -> None:
        super().__init__(function.__name__)
        self.__doc__ = function.__doc__
        library_file_of(function)
        self.add(partial(_defined, function, level))


def _defined(function: Callable[..., Any], level: str) -> Definition:
    plain = define(function, in_library=True, is_intrinsic=True)
    names = [each.name for each in plain.parameters]
    is_variadic = any(each.variadic for each in plain.parameters)

    def emit(caller: Scope, /, *args: Operand, **named: Operand) -> Any:
        if is_variadic:
            return function(Team(caller, named.pop("scope")), *args, **named)
        return function(Team(caller, args[-1]), **dict(zip(names, args[:-1], strict=True)))

    return replace(plain, parameters=[*plain.parameters, Parameter("scope", object, level)], emit=emit)


def _namespace(name: str, level: str) -> Any:
    space = ModuleType(name, f"Operations into a region, at {level} scope.")
    vars(space).update({key: _Operation(each, level) for key, each in _OPERATIONS.items()}, __all__=[*_OPERATIONS])
    return space


tx = _namespace("tx", "thread")
for _name, _level in {**{level: level for level in LEVELS}, "wg": "warpgroup"}.items():
    setattr(tx, _name, _namespace(f"tx.{_name}", _level))
    tx.__all__.append(_name)
