"""Elementary functions of one or two numbers."""

import math

from treadle.builtins.constants import INF
from treadle.builtins.language import where
from treadle.builtins.primitives import _bits, _by_width, _from_bits, _is_half, abs, fma, max, min, trunc
from treadle.frontend.definitions import builtin
from treadle.types import scalars
from treadle.types.patterns import Float, Int, Scalar
from treadle.types.scalars import float32, uint64

_MANUAL_SECTION = "Numbers"

_ALL_BITS = {bits: (1 << bits) - 1 for bits in (8, 16, 32, 64)}
_SIGN_BIT = {bits: -(1 << bits - 1) for bits in (32, 64)}
_JUST_UNDER_HALF = {32: 0.5 - 2.0**-25, 64: 0.5 - 2.0**-54}
_EXACT_QUOTIENT = 2.0**20
_DEGREES_PER_RADIAN, _RADIANS_PER_DEGREE = 180 / math.pi, math.pi / 180


@builtin
def copysign(x: Float, y: Float) -> Float:
    """The size of `x` with the sign of `y`."""
    if _is_half(x):
        return type(x)(copysign(float32(x), float32(y)))
    return _from_bits(_bits(abs(x)) | (_bits(y) & _by_width(x, _SIGN_BIT)))


@builtin
def clamp(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    """`x` held between `low` and `high`. NaN gives `low`."""
    return min(max(x, low), high)


@builtin
def sign(x: Scalar) -> Scalar:
    """-1 below zero, and otherwise 1; for a vector, that of each component."""
    return where(x < 0, type(x)(-1), type(x)(1))


@builtin
def step(x: Scalar) -> Scalar:
    """1 below zero, and otherwise 0."""
    return type(x)(x < 0)


@builtin
def nonzero(x: Scalar) -> Scalar:
    """0 for zero, and otherwise 1."""
    return type(x)(x != 0)


@builtin
def round(x: Float) -> Float:
    """The nearest whole number, with halves going away from zero."""
    if _is_half(x):
        return type(x)(round(float32(x)))
    return trunc(x + copysign(type(x)(_by_width(x, _JUST_UNDER_HALF)), x))


@builtin
def frac(x: Float) -> Float:
    """`x - trunc(x)`, which has the sign of `x`."""
    return x - trunc(x)


@builtin
def degrees(x: Float) -> Float:
    """Radians as degrees."""
    return x * _DEGREES_PER_RADIAN


@builtin
def radians(x: Float) -> Float:
    """Degrees as radians."""
    return x * _RADIANS_PER_DEGREE


@builtin
def isnan(a: Scalar) -> scalars.bool:
    """Whether a number, or any component, is NaN."""
    return a != a


@builtin
def isinf(a: Scalar) -> scalars.bool:
    """Whether a number, or any component, is infinite."""
    return abs(a) == INF


@builtin
def isfinite(a: Scalar) -> scalars.bool:
    """Whether a number, or every component, is neither infinite nor NaN."""
    return abs(a) < INF


@builtin
def lerp(a: Float, b: Float, t: Float) -> Float:
    """`a * (1 - t) + b * t`."""
    return a * (1.0 - t) + b * t


@builtin
def smoothstep(a: Float, b: Float, x: Float) -> Float:
    """A cubic that rises from 0, where `x` is `a`, to 1, where it is `b`."""
    t = clamp((x - a) / (b - a), 0.0, 1.0)
    return t * t * (3.0 - 2.0 * t)


@builtin
def pow(x: Int, y: Int) -> Int:
    """`x ** y`. On integers it wraps, and a negative power truncates. On floats it is within 1.5 ulps."""
    result = type(x)(1)
    if y < 0:
        return where(abs(x) != 1, type(x)(0), where(y & 1, x, result))
    while y != 0:
        if y & 1:
            result *= x
        x *= x
        y >>= 1
    return result


@builtin
def bit_count(x: Int) -> int:
    """How many bits are set, with a negative number in two's complement."""
    bits = uint64(x) & _by_width(x, _ALL_BITS)
    bits -= (bits >> 1) & 0x5555555555555555
    bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333)
    return int((((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101) >> 56)


@builtin
def _subtract_multiple(size: Float, divisor: Float) -> Float:
    """Exact while the quotient is small. Its rounding can make it one too many."""
    rest = fma(-trunc(size / divisor), divisor, size)
    return where(rest < 0.0, rest + divisor, rest)


@builtin
def _float_remainder(a: Float, b: Float) -> Float:
    if _is_half(a):
        return type(a)(_float_remainder(float32(a), float32(b)))
    size, divisor = abs(a), abs(b)
    while size > divisor * _EXACT_QUOTIENT and size < INF and divisor > 0.0:
        multiple = divisor
        while size > multiple * _EXACT_QUOTIENT:
            multiple *= _EXACT_QUOTIENT
        size = _subtract_multiple(size, multiple)
    return copysign(where(size < divisor, size, _subtract_multiple(size, divisor)), a)
