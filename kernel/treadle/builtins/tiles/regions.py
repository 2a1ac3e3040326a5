"""`tx`: operations into a destination region, named as in Apache TVM's TIRx, each at a scope of cooperation."""

import math
from dataclasses import replace
from functools import partial
from types import ModuleType

from treadle.builtins.tiles.algebra import product_into, times_beta
from treadle.frontend import values
from treadle.frontend.definitions import Function, Parameter, define
from treadle.frontend.tiles import operands, reducing, storage
from treadle.frontend.tiles.operands import converted, is_absent, known_number
from treadle.frontend.tiles.products import multiply_add, sum_type
from treadle.frontend.tiles.regions import LEVELS, Region, Team, region_of, require_shape, serially
from treadle.frontend.values import Literal, Static
from treadle.ir.codes import Code
from treadle.ir.source import library_file_of
from treadle.types.scalars import integer_range, is_scalar_type

_OPERATIONS = {}
_OPERATORS = {"add": "add", "sub": "sub", "mul": "mul", "fdiv": "div"}
_BUILTINS = {"maximum": "max", "minimum": "min", "sum": "add"}


def _operation(function):
    """Its first parameter is the team, and it gains a last one, `scope`."""
    _OPERATIONS[function.__name__] = function
    return function


def _named(name, doc, function):
    function.__name__, function.__doc__ = name, doc
    return _operation(function)


def _function(scope, op):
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


def _silu(scope, x):
    """From exp(-|x|), which cannot overflow."""
    small = scope.call_builtin("exp", scope.operate("neg", scope.call_builtin("abs", x)))
    negative = scope.builder.apply(Code.LT, x, scope.builder.constant(0, x.type))
    share = scope.call_builtin("where", negative, small, Literal(1.0))
    return scope.operate("div", scope.operate("mul", x, share), scope.operate("add", Literal(1.0), small))


def _map(team, dst, formula, *sources):
    team.assign(dst, sources, lambda _, *elements: formula(*elements))


def _as_element_of(team, dst):
    return partial(converted, team.scope, dtype=region_of(team.scope, dst).dtype)


@_operation
def zero(team, dst):
    """Set every element to zero."""
    dtype = region_of(team.scope, dst).dtype
    _map(team, dst, lambda: values.zero(team.builder, dtype))


@_operation
def fill(team, dst, value):
    """Set every element to a value."""
    _map(team, dst, _as_element_of(team, dst), value)


@_operation
def memset(team, dst, value):
    """The same as `fill`."""
    fill(team, dst, value)


@_operation
def copy(team, dst, src):
    """Copy elements of one type."""
    region_of(team.scope, src)
    _map(team, dst, lambda x: x, src)


@_operation
def copy_async(team, dst, src):
    """`copy`, of which the result may be used only after `wait`."""
    copy(team, dst, src)


@_operation
def wait(team):
    """Wait for the team's `copy_async` and `gemm_async`."""
    team.meet()


@_operation
def cast(team, dst, src):
    """Copy elements, converting each to the type of `dst`."""
    _map(team, dst, _as_element_of(team, dst), src)


def _binary(name, doc):
    def emit(team, dst, src1, src2):
        if name == "fdiv" and getattr(getattr(region_of(team.scope, dst).dtype, "_scalar_", 0), "_kind_", "") != "f":
            team.scope.fail("fdiv is for floats", "convert the regions with cast")
        _map(team, dst, _function(team.scope, Static(name)), src1, src2)

    _named(name, f"`dst = {doc}`. Either source may be one value.", emit)


for _name, _formula in {"add": "+", "sub": "-", "mul": "*", "fdiv": "/"}.items():
    _binary(_name, f"src1 {_formula} src2")
_binary("maximum", "max(src1, src2)")
_binary("minimum", "min(src1, src2)")


@_operation
def fma(team, dst, src, scale, bias):
    """`dst = src * scale + bias`, rounded once."""
    dtype = region_of(team.scope, dst).dtype
    if not is_scalar_type(dtype) or dtype._kind_ == "b":
        team.scope.fail("fma is for numbers", "use mul and add")

    def fused(*terms):
        return multiply_add(team.builder, *(team.scope.expect(x, dtype, "each operand of fma") for x in terms))

    _map(team, dst, fused, src, scale, bias)


def _apply_unary(team, dst, src, op, scale, bias):
    steps = [(name, x) for name, x in (("mul", scale), ("add", bias)) if not is_absent(x)]

    def formula(x, *others):
        for (name, _), other in zip(steps, others, strict=True):
            x = team.scope.operate(name, x, other)
        return _function(team.scope, op)(x)

    _map(team, dst, formula, dst if is_absent(src) else src, *(x for _, x in steps))


def _unary(name):
    def emit(team, dst, src=None, *, scale=None, bias=None):
        _apply_unary(team, dst, src, Static(name), scale, bias)

    _named(name, f"`dst = {name}(src * scale + bias)`. With no `src`, it works in place.", emit)


for _name in ("sqrt", "exp", "exp2", "reciprocal", "silu"):
    _unary(_name)


@_operation
def select(team, dst, true_value, false_value, pred):
    """Choose each element by `pred`, a function of its indices."""
    scope, test, dtype = team.scope, _function(team.scope, pred), region_of(team.scope, dst).dtype

    def choose(indices, *choices):
        return scope.call_builtin("where", test(*indices), *(scope.settle(each, dtype) for each in choices))

    team.assign(dst, [true_value, false_value], choose)


def _start_of(scope, name, dtype):
    if not hasattr(dtype, "_scalar_") or name not in ("sum", "max", "min"):
        scope.fail("a reduction is a sum, max or min of numbers, vectors or matrices", 'write, for example, "sum"')
    scalar = dtype._scalar_
    low, high = (
        (-math.inf, math.inf) if scalar._kind_ == "f" else (0, 1) if scalar._kind_ == "b" else integer_range(scalar)
    )
    return [scope.builder.constant({"sum": 0, "max": low, "min": high}[name], scalar)] * dtype._length_


def _reduce(team, dst, src, op, axes, accum=Literal(0), finish=lambda x: x):  # noqa: B008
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

    def one_result(outer):
        def one_term(inner, total):
            places = dict(zip(kept, outer, strict=False)) | dict(zip(reduced, inner, strict=True))
            term = source.read([places[axis] for axis in range(rank)])
            return operands.scalars_of(scope, combine(operands.element(source.dtype, total), term), source.dtype)

        total = operands.element(
            source.dtype, serially(scope, [source.shape[axis] for axis in reduced], start, one_term)
        )
        total = scope.choose(scope.truth(accum), lambda: combine(target.read(outer), total), lambda: total)
        target.write(outer, finish(total))

    team.for_each(target.shape, one_result)


def _reduction(name):
    def emit(team, dst, src, axes=-1, accum=False):
        _reduce(team, dst, src, Static(name), axes, accum)

    _named(name, f"The {name} over `axes`, which `dst` drops or keeps at size 1. With `accum`, `dst` takes part.", emit)


for _name in ("sum", "max", "min"):
    _reduction(_name)


@_operation
def reduce_negate(team, output, input, reduce_axes=-1, accum=False, reduce_op="sum"):
    """The negative of a reduction."""
    _reduce(team, output, input, reduce_op, reduce_axes, accum, partial(team.scope.operate, "neg"))


@_operation
def binary_reduce(team, binary_output, reduce_output, input1, input2, binary_op, reduce_op, reduce_axes=-1):
    """`binary_output = binary_op(input1, input2)`, and its reduction."""
    _map(team, binary_output, _function(team.scope, binary_op), input1, input2)
    _reduce(team, reduce_output, binary_output, reduce_op, reduce_axes)


@_operation
def unary_reduce(
    team, unary_output, reduce_output, input, unary_op, reduce_op, *, scale=None, bias=None, reduce_axes=-1
):
    """`unary_output = unary_op(input * scale + bias)`, and its reduction."""
    _apply_unary(team, unary_output, input, unary_op, scale, bias)
    _reduce(team, reduce_output, unary_output, reduce_op, reduce_axes)


@_operation
def binary_chain(team, output, data, operand0, operand1, op0, op1, reverse1=False):
    """`op1(op0(data, operand0), operand1)`; with `reverse1`, `op1` takes its arguments the other way round."""
    first, second = (_function(team.scope, op) for op in (op0, op1))
    order = -1 if team.scope.known_integer(reverse1, "reverse1") else 1
    _map(team, output, lambda x, y, z: second(*[first(x, y), z][::order]), data, operand0, operand1)


@_operation
def compose_op(team, dst, op, *sources, reduce_output=None, reduce_op="sum", reduce_axes=-1):
    """`dst = op(*sources)` for any function of elements, and its reduction if there is a `reduce_output`."""
    _map(team, dst, _function(team.scope, op), *sources)
    if not is_absent(reduce_output):
        _reduce(team, reduce_output, dst, reduce_op, reduce_axes)


def _permuted(scope, region, order):
    source = region.source
    if region.tile:
        return Region(scope, source.permuted(order))
    if not source.strides:
        scope.fail(f"the axes of {region} cannot be reordered", "use a plain array or a tile")
    return Region(
        scope, replace(source, shape=[source.shape[x] for x in order], strides=[source.strides[x] for x in order])
    )


@_operation
def permute_layout(team, dst, src, order=None):
    """Copy `src` with its axes in `order`. With no order, copy it to a view that is laid out in another way."""
    scope, source = team.scope, region_of(team.scope, src)
    rank = len(source.shape)
    axes = range(rank) if is_absent(order) else operands.known_integers(scope, order, "an axis")
    axes = [operands.axis_of(scope, axis, rank) for axis in axes]
    if sorted(axes) != list(range(rank)):
        scope.fail(f"the order must name each of {rank} axes once", "write, for example, order=(1, 0)")
    source = _permuted(scope, source, axes)
    require_shape(scope, region_of(scope, dst), source.shape)
    copy(team, dst, source.operand)


@_operation
def reshape(team, src, shape):
    """A view of a tile, whose elements must lie in order, in another shape."""
    if not operands.tile_of(team.scope, src).is_dense:
        team.scope.fail("only a tile whose elements lie in order can be reshaped", "copy it first")
    return team.scope.call_builtin("tile_reshape", src, shape)


@_operation
def gemm(team, D, A, B, C=None, transpose_A=False, transpose_B=False, alpha=1, beta=0):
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
    if team.is_block and all(x.tile for x in regions):
        product_into(scope, a.tile, b.tile, operands.writable(scope, d.tile), alpha, beta, c.tile)
        return
    kind = sum_type(d.dtype)
    wide = partial(converted, scope, dtype=kind)

    def one_result(at):
        def one_term(k, total):
            return [multiply_add(builder, wide(a.read([at[0], *k])), wide(b.read([*k, at[1]])), total[0])]

        total = builder.apply(
            Code.MUL, serially(scope, a.shape[1:], [builder.constant(0, kind)], one_term)[0], wide(alpha)
        )
        if known_number(beta) != 0:
            total = builder.apply(Code.ADD, total, times_beta(scope, wide(c.read(at)), wide(beta)))
        d.write(at, converted(scope, total, d.dtype))

    team.for_each(d.shape, one_result)


@_operation
def gemm_async(team, C, A, B, transpose_A=False, transpose_B=False, accum=False):
    """`C = A @ B`, or with `accum`, `C += A @ B`. The result may be used only after `wait`."""
    gemm(team, C, A, B, C, transpose_A, transpose_B, Literal(1), team.scope.truth(accum))


class _Operation(Function):
    def __init__(self, function, level):
        super().__init__(function.__name__)
        self.__doc__ = function.__doc__
        library_file_of(function)
        self.add(partial(_defined, function, level))


def _defined(function, level):
    plain = define(function, in_library=True, is_intrinsic=True)
    names = [each.name for each in plain.parameters]
    is_variadic = any(each.variadic for each in plain.parameters)

    def emit(caller, /, *args, **named):
        if is_variadic:
            return function(Team(caller, named.pop("scope")), *args, **named)
        return function(Team(caller, args[-1]), **dict(zip(names, args[:-1], strict=True)))

    return replace(plain, parameters=[*plain.parameters, Parameter("scope", object, level)], emit=emit)


def _namespace(name, level):
    space = ModuleType(name, f"Operations into a region, at {level} scope.")
    vars(space).update({key: _Operation(each, level) for key, each in _OPERATIONS.items()}, __all__=[*_OPERATIONS])
    return space


tx = _namespace("tx", "thread")
for _name, _level in {**{level: level for level in LEVELS}, "wg": "warpgroup"}.items():
    setattr(tx, _name, _namespace(f"tx.{_name}", _level))
    tx.__all__.append(_name)
