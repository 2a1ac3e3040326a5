"""Exponentials, logarithms, powers and hyperbolic functions. A 16-bit float is done as a float32 and rounded."""

import math

from treadle.builtins.coefficients import EXPONENTIAL, LOGARITHM, LOGARITHM_TAIL
from treadle.builtins.constants import INF, LOG2E, LOG10E, NAN
from treadle.builtins.language import where
from treadle.builtins.primitives import _bits, _by_width, _from_bits, _is_half, _polynomial, abs, fma, rint
from treadle.builtins.scalar import copysign
from treadle.frontend.definitions import builtin
from treadle.types.patterns import Float, Int
from treadle.types.scalars import float32, float64

_MANUAL_SECTION = "Numbers"

_FRACTION_BITS = {32: 23, 64: 52}
_EXPONENT_BIAS = {32: 127, 64: 1023}
_LEAST_NORMAL = {32: 2.0**-126, 64: 2.0**-1022}
_ROUNDER = {32: 1.5 * 2.0**23, 64: 1.5 * 2.0**52}
"""Adding this rounds a float to a whole number, and leaves that number in its low bits."""
_EXP_REACH = {32: 110.0, 64: 760.0}
_EXP_IS_NORMAL = {32: 86.0, 64: 700.0}
_SUBNORMAL_SHIFT = 60
_SUBNORMAL_SCALE = 2.0**_SUBNORMAL_SHIFT
_ROOT_HALF = math.sqrt(0.5)
_TANH_IS_ONE = 20.0

# What is left of each constant after it is rounded to a width.
_LN2, _LN2_REST = math.log(2), {32: -1.9046542121259336e-09, 64: 2.3190468138462996e-17}
_LOG2E_REST = {32: 1.925963033500011e-08, 64: 2.0355273740931033e-17}
_LOG10E_REST = {32: -1.0103049952192578e-08, 64: 1.098319650216765e-17}
_TWO_THIRDS, _TWO_THIRDS_REST = 2 / 3, 3.700743415417188e-17


@builtin
def _two_sum(a: Float, b: Float):
    """`a + b`, and exactly what rounding took from it."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@builtin
def _times_power_of_two(x: Float, power: Int) -> Float:
    """In two steps, so that the result may be subnormal or overflow."""
    half = power >> 1
    first = _from_bits((half + _by_width(x, _EXPONENT_BIAS)) << _by_width(x, _FRACTION_BITS))
    return x * first * _from_bits((power - half + _by_width(x, _EXPONENT_BIAS)) << _by_width(x, _FRACTION_BITS))


@builtin
def _split_exp(x: Float, rest: Float):
    """`n` and `q` such that `exp(x + rest)` is `2 ** n * (1 + q)`."""
    reach = type(x)(_by_width(x, _EXP_REACH))
    x = where(x > reach, reach, x)
    return _split_near_exp(where(x < -reach, -reach, x), rest)


@builtin
def _split_near_exp(x: Float, rest: Float):
    rounder = type(x)(_by_width(x, _ROUNDER))
    shifted = fma(x, LOG2E, rounder)
    n = shifted - rounder
    r = fma(n, -_LN2, x) + fma(n, -_by_width(x, _LN2_REST), rest)
    return _bits(shifted) - _bits(rounder), fma(r * r, _polynomial(r, EXPONENTIAL), r)


@builtin
def exp(x: Float) -> Float:
    """e to the power `x`, within 1.5 ulps."""
    if _is_half(x):
        return type(x)(exp(float32(x)))
    n, q = _split_near_exp(x, -0.0)
    result = _from_bits(_bits(1.0 + q) + (n << _by_width(x, _FRACTION_BITS)))
    if not abs(x) < _by_width(x, _EXP_IS_NORMAL):
        result = _far_exp(x)
    return result


@builtin
def _far_exp(x: Float) -> Float:
    n, q = _split_exp(x, -0.0)
    return _times_power_of_two(1.0 + q, n)


@builtin
def _exp_less_one(x: Float) -> Float:
    n, q = _split_exp(x, 0.0)
    scale = _times_power_of_two(type(x)(1.0), n)
    return fma(scale, q, scale - 1.0)


@builtin
def _half_exp(x: Float) -> Float:
    n, q = _split_exp(x, 0.0)
    return _times_power_of_two(1.0 + q, n - 1)


@builtin
def sinh(x: Float) -> Float:
    """The hyperbolic sine, within 3 ulps."""
    if _is_half(x):
        return type(x)(sinh(float32(x)))
    size = abs(x)
    t = _exp_less_one(size)
    return copysign(where(size < _TANH_IS_ONE, 0.5 * (t + t / (t + 1.0)), _half_exp(size)), x)


@builtin
def cosh(x: Float) -> Float:
    """The hyperbolic cosine, within 2 ulps."""
    if _is_half(x):
        return type(x)(cosh(float32(x)))
    half = _half_exp(abs(x))
    return half + 0.25 / half


@builtin
def tanh(x: Float) -> Float:
    """The hyperbolic tangent, within 3 ulps."""
    if _is_half(x):
        return type(x)(tanh(float32(x)))
    size = abs(x)
    t = _exp_less_one(2.0 * where(size > _TANH_IS_ONE, _TANH_IS_ONE, size))
    return copysign(t / (t + 2.0), x)


@builtin
def _split_log(x: Float):
    """`n` and `f` such that a positive `x` is `2 ** n * (1 + f)`, with `1 + f` between the roots of 1/2 and 2."""
    tiny = x < _by_width(x, _LEAST_NORMAL)
    bits = _bits(where(tiny, x * _SUBNORMAL_SCALE, x))
    n = (bits - _bits(type(x)(_ROOT_HALF))) >> _by_width(x, _FRACTION_BITS)
    f = _from_bits(bits - (n << _by_width(x, _FRACTION_BITS))) - 1.0
    return type(x)(int(n) - where(tiny, _SUBNORMAL_SHIFT, 0)), f


@builtin
def _log_as_two(x: Float):
    """The logarithm of a positive finite number as a sum of two floats, a few bits better than one."""
    n, f = _split_log(x)
    s = f / (2.0 + f)
    z = s * s
    half_square = 0.5 * f * f
    small = fma(s, fma(z, _polynomial(z, LOGARITHM), half_square), n * _by_width(x, _LN2_REST)) - half_square
    whole = n * _LN2
    high = whole + f
    return high, ((whole - high) + f) + (fma(n, _LN2, -whole) + small)


@builtin
def _log_at_edges(x: Float, usual: Float) -> Float:
    edge = where(x == 0.0, type(x)(-INF), where(x < 0.0, type(x)(NAN), x))
    return where(x > 0.0 and x < INF, usual, edge)


@builtin
def log(x: Float) -> Float:
    """The natural logarithm, within 1.5 ulps."""
    if _is_half(x):
        return type(x)(log(float32(x)))
    high, low = _log_as_two(x)
    return _log_at_edges(x, high + low)


@builtin
def _scaled_log(x: Float, factor: Float, factor_rest: Float) -> Float:
    high, low = _log_as_two(x)
    return _log_at_edges(x, fma(high, factor, fma(low, factor, (high + low) * factor_rest)))


@builtin
def log2(x: Float) -> Float:
    """The logarithm to base 2, within 2 ulps, and exact for powers of 2."""
    if _is_half(x):
        return type(x)(log2(float32(x)))
    return _scaled_log(x, LOG2E, _by_width(x, _LOG2E_REST))


@builtin
def log10(x: Float) -> Float:
    """The logarithm to base 10, within 2 ulps."""
    if _is_half(x):
        return type(x)(log10(float32(x)))
    return _scaled_log(x, LOG10E, _by_width(x, _LOG10E_REST))


@builtin
def _precise_log(x: float64):
    """The logarithm as a sum of two doubles, good to about 66 bits, since a power magnifies its error."""
    n, f = _split_log(x)
    below, below_rest = _two_sum(float64(2.0), f)
    s = f / below
    s_rest = (fma(-s, below, f) - s * below_rest) / below
    z = s * s
    cube = z * s
    cube_rest = fma(z, s, -cube) + fma(s, s, -z) * s + 3.0 * z * s_rest
    third = cube * _TWO_THIRDS
    third_rest = fma(cube, _TWO_THIRDS, -third) + cube * _TWO_THIRDS_REST + cube_rest * _TWO_THIRDS
    whole = n * _LN2
    high, first_rest = _two_sum(2.0 * s, third)
    high, second_rest = _two_sum(whole, high)
    low = fma(n, _LN2, -whole) + n * _by_width(x, _LN2_REST) + 2.0 * s_rest + third_rest + first_rest + second_rest
    return _two_sum(high, fma(cube * z, _polynomial(z, LOGARITHM_TAIL), low))


@builtin
def _power_of_size(size: Float, y: Float) -> Float:
    if type(size) != float64:
        return type(size)(exp(float64(y) * log(float64(size))))
    high, low = _precise_log(size)
    high = _log_at_edges(size, high)
    product = y * high
    rest = where(abs(product) < _by_width(size, _EXP_REACH), fma(y, low, fma(y, high, -product)), 0.0)
    n, q = _split_exp(product, rest)
    return _times_power_of_two(1.0 + q, n)


@builtin
def pow(x: Float, y: Float) -> Float:
    size = abs(x)
    result = where(size == 1.0 and y == y, 1.0, _power_of_size(size, y))
    whole = rint(y) == y
    odd = whole and rint(0.5 * y) != 0.5 * y
    result = where(odd, copysign(result, x), result)
    result = where(x < 0.0 and size < INF and not whole, NAN, result)
    return where(y == 0.0 or x == 1.0, 1.0, result)


@builtin
def cbrt(x: Float) -> Float:
    """The cube root, within 1.5 ulps."""
    if _is_half(x):
        return type(x)(cbrt(float32(x)))
    size = abs(x)
    root = exp(log(size) / 3.0)
    root -= (root - size / (root * root)) / 3.0
    return where(size > 0.0 and size < INF, copysign(root, x), x)
