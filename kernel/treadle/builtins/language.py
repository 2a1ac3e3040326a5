"""Builtins that are part of the language itself. Each is Python that builds IR."""

import builtins

from treadle.builtins.making_values import scalar_type
from treadle.frontend import operators
from treadle.frontend.definitions import Function, intrinsic, intrinsic_named, kernel_only
from treadle.frontend.places import Temporary, index_composite
from treadle.frontend.scope import Scope
from treadle.frontend.values import (
    Array,
    Composite,
    Literal,
    Operand,
    Range,
    Record,
    Static,
    as_value,
    describe,
    flatten,
    is_static,
    rebuild,
    type_of,
)
from treadle.ir.codes import Code
from treadle.ir.program import Value
from treadle.types.layout import layout_of
from treadle.types.scalars import UNSIGNED_OF_WIDTH, int32, int64

_MANUAL_SECTION = "Language"

MOST_THREAD_INDICES = 4


@intrinsic
def tid(scope: Scope) -> Operand:
    """This thread's index in the launch. Unpack it, as in `i, j = tid()`, for up to four axes."""
    count = scope.unpack_count
    if count > MOST_THREAD_INDICES:
        scope.fail(f"tid() gives at most {MOST_THREAD_INDICES} indices, not {count}", "fold the other axes into one")
    scope.root.launch_rank = max(scope.root.launch_rank, count)
    indices = tuple(map(scope.builder.thread_index, builtins.range(count)))
    return indices if count > 1 else indices[0]


@intrinsic
def static(scope: Scope, expr: Operand) -> Operand:
    """Evaluate `expr` in Python when the kernel is compiled. A loop that uses it is unrolled."""
    return expr


@kernel_only
@intrinsic
def range(scope: Scope, *bounds: Operand) -> Operand:
    """The integers from `start`, by default 0, up to `stop`, in steps of `step`, by default 1."""
    if not 1 <= builtins.len(bounds) <= 3:
        scope.fail("range takes a stop, a start and a stop, or those and a step", "write, for example, range(0, n, 2)")
    if builtins.len(bounds) == 1:
        bounds = (Literal(0), *bounds)
    # As in Python, True is 1.
    bounds = tuple(
        Literal(int(x.constant)) if isinstance(x, Value) and isinstance(x.constant, bool) else x for x in bounds
    )
    return Range(*(as_value(scope.expect(each, int32, "each bound of a range")) for each in (*bounds, Literal(1))[:3]))


@kernel_only
@intrinsic
def reversed(scope: Scope, range: Operand) -> Operand:
    """A range, or a tuple, from its last item to its first."""
    if isinstance(range, tuple):
        return range[::-1]
    if not isinstance(range, Range):
        scope.fail(f"{describe(range)} cannot be reversed", "reverse a range, as in reversed(range(len(a)))")
    builder, apply = scope.builder, scope.builder.apply
    start, stop, step = (builder.cast(each, int64) for each in flatten(builder, range))
    zero, one, minus_one = (builder.constant(number, int64) for number in (0, 1, -1))
    builder.check(apply(Code.NE, step, zero), "a range cannot have a step of zero")
    back = apply(Code.SELECT, apply(Code.LT, zero, step), minus_one, one)
    steps = as_value(operators.binary(scope, "floordiv", apply(Code.ADD, apply(Code.SUB, stop, start), back), step))
    end = apply(Code.ADD, start, back)
    last = apply(Code.SELECT, apply(Code.LT, steps, zero), end, apply(Code.ADD, start, apply(Code.MUL, steps, step)))
    return Range(*(builder.cast(each, int32) for each in (last, end, apply(Code.NEG, step))))


@kernel_only
@intrinsic
def extract(scope: Scope, a: Operand, *indices: Operand) -> Operand:
    """`a[indices]`, for a vector or matrix."""
    if not isinstance(a, Composite) or not indices:
        scope.fail(f"a part cannot be extracted from {describe(a)}", "give a vector or matrix, and its indices")
    return index_composite(scope, Temporary(scope, a), indices).read()


@intrinsic
def unot(scope: Scope, a: Operand) -> Operand:
    """`not a`."""
    return scope.builder.negate(scope.truth(a))


def _packed(scope: Scope, operand: Composite | Record, bits: int) -> Value:
    """The unsigned integer with a value's bytes."""
    builder, apply, kind = scope.builder, scope.builder.apply, UNSIGNED_OF_WIDTH[bits]
    total = builder.constant(0, kind)
    for part, offset in zip(flatten(builder, operand), layout_of(type_of(operand)).offsets, strict=True):
        own = apply(
            Code.BITCAST if part.type._kind_ == "f" else Code.CAST, part, to=UNSIGNED_OF_WIDTH[part.type._bits_]
        )
        total = apply(Code.OR, total, apply(Code.SHL, builder.cast(own, kind), builder.constant(8 * offset, kind)))
    return total


@intrinsic
def cast(scope: Scope, a: Operand, dtype: Operand) -> Operand:
    """The number of type `dtype` that has the same bits as `a`, which may be a vector or a struct of that size."""
    value, kind = scope.settle(a), scalar_type(scope, dtype)
    if isinstance(value, Composite | Record) and layout_of(type_of(value)).size * 8 == kind._bits_:
        value = _packed(scope, value, kind._bits_)
    if not isinstance(value, Value) or value.type._bits_ != kind._bits_ or "b" in (kind._kind_, value.type._kind_):
        scope.fail(f"{describe(value)} cannot be read as {kind.__name__}", "cast between numbers of one width")
    return scope.builder.apply(Code.BITCAST if "f" in (kind._kind_, value.type._kind_) else Code.CAST, value, to=kind)


@kernel_only
@intrinsic
def type(scope: Scope, x: Operand) -> Operand:
    """The type of `x`, which can be called or compared."""
    return Static(builtins.type(x.thing) if isinstance(x, Static) else type_of(x))


@intrinsic
def len(scope: Scope, a: Operand) -> Operand:
    """The size of the first axis of an array, vector, matrix or tuple."""
    if isinstance(a, Array) and a.shape:
        return a.shape[0]
    if isinstance(a, Composite):
        return scope.builder.constant(a.type._shape_[0], int32)
    if count := getattr(type_of(a), "_count_", None):  # A struct that is a list.
        return scope.call(count, [a], {})
    items = a.thing if isinstance(a, Static) and isinstance(a.thing, list) else a
    if not isinstance(items, tuple | list):
        scope.fail(f"{describe(a)} has no length", "arrays, vectors, matrices and tuples have one")
    return scope.builder.constant(builtins.len(items), int32)


@intrinsic
def _require(scope: Scope, holds: Operand, message: Static, *shown: Operand) -> None:
    """An assertion whose message has a `{}` for each of some integers."""
    scope.builder.check(scope.truth(holds), message.thing, *map(scope.settle, shown))


@intrinsic
def where(scope: Scope, cond: Operand, value_if_true: Operand, value_if_false: Operand) -> Operand:
    """One of two values of the same type. Unlike `a if cond else b`, both are evaluated."""
    builder, condition = scope.builder, scope.truth(cond)
    yes = scope.settle(value_if_true, type_of(value_if_false))
    no = scope.settle(value_if_false, type_of(yes))
    if type_of(yes) != type_of(no) or is_static(yes):
        scope.fail(f"the two choices must have one type, not {describe(yes)} and {describe(no)}", "convert one of them")
    pairs = zip(flatten(builder, yes), flatten(builder, no), strict=True)
    return rebuild(yes, (builder.apply(Code.SELECT, condition, *pair) for pair in pairs), no)


@intrinsic
def select(scope: Scope, cond: Operand, value_if_false: Operand, value_if_true: Operand) -> Operand:
    """`where`, with the two values the other way round."""
    return scope.call_builtin("where", cond, value_if_true, value_if_false)


def _binary(name: str, operation: str, doc: str) -> Function:
    @intrinsic_named(name, doc)
    def emit(scope: Scope, a: Operand, b: Operand) -> Operand:
        return operators.binary(scope, operation, a, b)

    return emit


def _unary(name: str, doc: str) -> Function:
    @intrinsic_named(name, doc)
    def emit(scope: Scope, x: Operand) -> Operand:
        return operators.unary(scope, name, x)

    return emit


add = _binary("add", "add", "`a + b`.")
sub = _binary("sub", "sub", "`a - b`.")
mul = _binary("mul", "mul", "`a * b`.")
div = _binary("div", "div", "`a / b`, which truncates on integers.")
div_approx = kernel_only(_binary("div_approx", "div", "The same as `div`."))
floordiv = _binary("floordiv", "floordiv", "`a // b`, which rounds down.")
mod = _binary("mod", "mod", "`a % b`, which has the sign of `a`.")
bit_and = _binary("bit_and", "and", "`a & b`.")
bit_or = _binary("bit_or", "or", "`a | b`.")
bit_xor = _binary("bit_xor", "xor", "`a ^ b`.")
lshift = _binary("lshift", "shl", "`a << b`. The count wraps at the width of the type.")
rshift = _binary("rshift", "shr", "`a >> b`. The count wraps at the width of the type.")
neg = _unary("neg", "`-x`.")
pos = _unary("pos", "`+x`.")
invert = _unary("invert", "`~x`.")
