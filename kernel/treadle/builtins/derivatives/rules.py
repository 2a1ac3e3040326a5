"""Derivatives of the builtins whose own code works on bits or approximates.

Where a derivative is infinite at the edge of a domain, the rule gives zero.
"""

import math

from treadle.builtins.complex_numbers import conj
from treadle.builtins.constants import INF, LOG2E, LOG10E
from treadle.builtins.derivatives.registry import rule
from treadle.builtins.exponential import cosh, exp, log, pow, sinh
from treadle.builtins.language import where
from treadle.builtins.making_values import Complex
from treadle.builtins.primitives import abs, max, rint, sqrt
from treadle.builtins.trigonometry import cos, sin
from treadle.types.patterns import Float

_ERF_SLOPE = 2 / math.sqrt(math.pi)


@rule
def of_sin(x: Float, y: Float, g: Float):
    return g * cos(x)


@rule
def of_cos(x: Float, y: Float, g: Float):
    return -g * sin(x)


@rule
def of_tan(x: Float, y: Float, g: Float):
    return g * (1.0 + y * y)


@rule
def of_asin(x: Float, y: Float, g: Float):
    return where(abs(x) < 1.0, g / sqrt((1.0 - x) * (1.0 + x)), 0.0)


@rule
def of_acos(x: Float, y: Float, g: Float):
    return -of_asin(x, y, g)


@rule
def of_atan(x: Float, y: Float, g: Float):
    return g / (1.0 + x * x)


@rule
def of_atan2(y: Float, x: Float, angle: Float, g: Float):
    size = max(abs(x), abs(y))  # The squares could overflow or vanish.
    x, y = x / size, y / size
    share = g / (x * x + y * y)
    return where(size > 0.0 and size < INF, (share * x / size, -share * y / size), (type(g)(0), type(g)(0)))


@rule
def of_sinh(x: Float, y: Float, g: Float):
    return g * cosh(x)


@rule
def of_cosh(x: Float, y: Float, g: Float):
    return g * sinh(x)


@rule
def of_tanh(x: Float, y: Float, g: Float):
    return g / cosh(x) / cosh(x)  # 1 - y * y would lose every digit in the tails.


@rule
def of_exp(x: Float, y: Float, g: Float):
    return g * y


@rule
def of_log(x: Float, y: Float, g: Float):
    return g / x


@rule
def of_log2(x: Float, y: Float, g: Float):
    return g * LOG2E / x


@rule
def of_log10(x: Float, y: Float, g: Float):
    return g * LOG10E / x


@rule
def of_pow(x: Float, y: Float, power: Float, g: Float):
    return where(y == 0.0 or (x == 0.0 and y < 1.0), 0.0, g * y * pow(x, y - 1.0)), where(
        x > 0.0, g * power * log(x), 0.0
    )


@rule
def of_pow(x: Complex[Float], y: Complex[Float], power: Complex[Float], g: Complex[Float]):
    zero = type(x)()
    is_steep = x == zero and y.real <= 1.0 and y != type(x)(1.0)
    by_x, by_y = where(is_steep, zero, y * pow(x, y - type(x)(1.0))), where(x == zero, zero, power * log(x))
    return g * conj(by_x), g * conj(by_y)


@rule
def of_cbrt(x: Float, y: Float, g: Float):
    return where(x == 0.0, 0.0, g / (3.0 * y * y))


@rule
def of_erf(x: Float, y: Float, g: Float):
    return g * _ERF_SLOPE * exp(-x * x)


@rule
def of_erfc(x: Float, y: Float, g: Float):
    return -of_erf(x, y, g)


@rule
def of_erfinv(x: Float, y: Float, g: Float):
    return where(abs(y) == INF, 0.0, g * exp(y * y) / _ERF_SLOPE)


@rule
def of_erfcinv(x: Float, y: Float, g: Float):
    return -of_erfinv(x, y, g)


@rule
def of_copysign(x: Float, y: Float, signed: Float, g: Float):
    return where(x == signed, g, -g), type(g)(0.0)


@rule
def of__float_remainder(a: Float, b: Float, rest: Float, g: Float):
    return g, -g * rint((a - rest) / b)


@rule
def of_clamp(x: Float, low: Float, high: Float, y: Float, g: Float):
    above = x >= high or low >= high
    return where(x >= low and not above, g, 0.0), where(x < low and not above, g, 0.0), where(above, g, 0.0)
