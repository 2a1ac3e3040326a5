"""Builtins that are one operation of the IR, and tools for the library's own use."""

from typing import Annotated, Any, TypeAlias

from treadle.frontend.definitions import intrinsic
from treadle.frontend.scope import Scope
from treadle.frontend.values import Composite, Operand, Static, lift
from treadle.ir.codes import Code
from treadle.ir.program import Value
from treadle.types import scalars
from treadle.types.composites import vector
from treadle.types.patterns import Float, Scalar

_MANUAL_SECTION = "Numbers"

_Float: TypeAlias = Annotated[Value, Float]
_Scalar: TypeAlias = Annotated[Value, Scalar]
_Vector: TypeAlias = Annotated[Composite, vector(Any, Scalar)]


@intrinsic
def sqrt(scope: Scope, x: _Float) -> _Float:
    """The square root, correctly rounded."""
    return scope.builder.apply(Code.SQRT, x)


@intrinsic
def floor(scope: Scope, x: _Float) -> _Float:
    """The greatest whole number that is not above `x`."""
    return scope.builder.apply(Code.FLOOR, x)


@intrinsic
def ceil(scope: Scope, x: _Float) -> _Float:
    """The least whole number that is not below `x`."""
    return scope.builder.apply(Code.CEIL, x)


@intrinsic
def trunc(scope: Scope, x: _Float) -> _Float:
    """`x` without its fraction."""
    return scope.builder.apply(Code.TRUNC, x)


@intrinsic
def rint(scope: Scope, x: _Float) -> _Float:
    """The nearest whole number, with halves going to the even one."""
    return scope.builder.apply(Code.RINT, x)


@intrinsic
def fma(scope: Scope, a: _Float, b: _Float, c: _Float) -> _Float:
    """`a * b + c` with one rounding. Nothing else is fused, except under `fast_math`."""
    return scope.builder.apply(Code.FMA, a, b, c)


def _by_component(scope: Scope, code: Code, *vectors: Composite) -> Composite:
    if len({each.type for each in vectors}) > 1:
        scope.fail(
            f"{code} needs vectors of one length, not {' and '.join(each.type.__name__ for each in vectors)}",
            "slice the longer one, as in v[:2]",
        )
    return Composite(
        vectors[0].type,
        [scope.builder.apply(code, *items) for items in zip(*(each.items for each in vectors), strict=True)],
    )


@intrinsic
def abs(scope: Scope, x: _Scalar) -> _Scalar:
    """The absolute value, of each component of a vector."""
    return scope.builder.apply(Code.ABS, x)


@intrinsic
def abs(scope: Scope, x: _Vector) -> _Vector:
    return _by_component(scope, Code.ABS, x)


@intrinsic
def min(scope: Scope, a: _Scalar, b: _Scalar) -> _Scalar:
    """The lesser of two numbers, or of each pair of components; or the least component of one vector. NaN loses."""
    return scope.builder.apply(Code.MIN, a, b)


@intrinsic
def min(scope: Scope, a: _Vector, b: _Vector) -> _Vector:
    return _by_component(scope, Code.MIN, a, b)


@intrinsic
def max(scope: Scope, a: _Scalar, b: _Scalar) -> _Scalar:
    """The greater of two numbers, or of each pair of components; or the greatest component of one vector. NaN loses."""
    return scope.builder.apply(Code.MAX, a, b)


@intrinsic
def max(scope: Scope, a: _Vector, b: _Vector) -> _Vector:
    return _by_component(scope, Code.MAX, a, b)


_SIGNED_OF_WIDTH = {32: scalars.int32, 64: scalars.int64}
_FLOAT_OF_WIDTH = {kind._bits_: kind for kind in scalars.FLOAT_TYPES}


@intrinsic
def _is_half(scope: Scope, x: Value | Composite) -> Operand:
    """Whether its numbers are 16-bit floats."""
    return scope.builder.constant(x.type._scalar_ in scalars.HALF_TYPES, scalars.bool)


@intrinsic
def _bits(scope: Scope, x: _Float) -> Operand:
    """A float's bits, as the signed integer of its width."""
    return scope.builder.apply(Code.BITCAST, x, to=_SIGNED_OF_WIDTH[x.type._bits_])


@intrinsic
def _from_bits(scope: Scope, bits: Value) -> Operand:
    return scope.builder.apply(Code.BITCAST, bits, to=_FLOAT_OF_WIDTH[bits.type._bits_])


@intrinsic
def _by_width(scope: Scope, x: Value, table: Static) -> Operand:
    """The entry of `table` for the width of `x`, which is a literal or a tuple of them."""
    return lift(scope.builder, table.thing[x.type._bits_])


@intrinsic
def _polynomial(scope: Scope, x: _Float, table: Static) -> Operand:
    """By Horner's rule, with the coefficients for the width of `x`."""
    builder = scope.builder
    *lower, total = (builder.constant(coefficient, x.type) for coefficient in table.thing[x.type._bits_])
    for coefficient in reversed(lower):
        total = builder.apply(Code.FMA, total, x, coefficient)
    return total


@intrinsic
def _require(scope: Scope, condition: Value, message: Static) -> None:
    """A compile error if the condition is known to fail, and otherwise a check when the kernel runs."""
    if condition.constant is False:
        scope.fail(message.thing, "see this builtin in docs/builtins.md")
    scope.builder.check(condition, message.thing)
