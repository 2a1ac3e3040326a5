"""Derivatives of the builtins whose own code works on bits or approximates.

Each takes the arguments, the result and its adjoint, and gives the arguments' adjoints. Where a derivative is
infinite at the edge of a domain, the rule gives zero.
"""

import math

from treadle.compiler.definitions import Function, defined_later
from treadle.compiler.source import library_file_of
from treadle.library.exponential import cosh, exp, log, pow, sinh
from treadle.library.language import where
from treadle.library.primitives import abs, rint, sqrt
from treadle.library.scalar import LOG2E, LOG10E
from treadle.library.trigonometry import cos, sin
from treadle.types.patterns import Float

RULES: dict[str, Function] = {}
_ERF_SLOPE = 2 / math.sqrt(math.pi)


def rule(function):
    library_file_of(function)
    RULES[function.__name__.removeprefix("of_")] = derivative = Function(function.__name__)
    derivative.add(defined_later(function))
    return derivative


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
    square = x * x + y * y
    share = where(square > 0.0, g / square, 0.0)
    return share * x, -share * y


@rule
def of_sinh(x: Float, y: Float, g: Float):
    return g * cosh(x)


@rule
def of_cosh(x: Float, y: Float, g: Float):
    return g * sinh(x)


@rule
def of_tanh(x: Float, y: Float, g: Float):
    return g * (1.0 - y * y)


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
def of_cbrt(x: Float, y: Float, g: Float):
    return where(x == 0.0, 0.0, g / (3.0 * y * y))


@rule
def of_erf(x: Float, y: Float, g: Float):
    return g * _ERF_SLOPE * exp(-x * x)


@rule
def of_erfc(x: Float, y: Float, g: Float):
    return -of_erf(x, y, g)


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
