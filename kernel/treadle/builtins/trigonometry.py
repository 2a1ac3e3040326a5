"""Circular functions and their inverses. A 16-bit float is done as a float32 and rounded."""

import math
from typing import Any

from treadle.builtins.coefficients import ARCSINE, ARCTANGENT, COSINE, SINE
from treadle.builtins.constants import HALF_PI
from treadle.builtins.exponential import _ROUNDER, _two_sum
from treadle.builtins.language import where
from treadle.builtins.primitives import _bits, _by_width, _from_bits, _is_half, _polynomial, abs, fma, rint, sqrt
from treadle.builtins.scalar import copysign
from treadle.frontend.definitions import builtin
from treadle.types.composites import vector
from treadle.types.patterns import Float
from treadle.types.scalars import float32, float64, int64

_MANUAL_SECTION = "Numbers"

_TWO_OVER_PI = 2 / math.pi
_HALF_PI_REST = {32: -4.371138828673793e-08, 64: 6.123233995736766e-17}
_HALF_PI_LAST = {32: -1.7151245100058819e-15, 64: -1.4973849048591698e-33}
_NEAR = {32: 2.0**17, 64: 2.0**30}
"""Up to here, those three parts of pi / 2 are enough to reduce an angle."""
_BIT_BELOW_SIGN = {32: 30, 64: 62}

_TWO_OVER_PI_PLACES = 1280
_TWO_OVER_PI_BITS = int(
    "a2f9836e4e441529fc2757d1f534ddc0db6295993c439041fe5163abdebbc561b7246e3a424dd2e006492eea09d1921cfe1deb1cb129a73e"
    "e88235f52ebb4484e99c7026b45f7e413991d639835339f49c845f8bbdf9283b1ff897ffde05980fef2f118b5a0a6d1f6d367ecf27cb09b7"
    "4f463f669e5fea2d7527bac7ebe5f17b3d0739f78a5292ea6bfb5fb11f8d5d0856033046fc7b6babf0cfbc209af4361d",
    16,
)
_SHIFT = 256
_SHRINK = 2.0**-_SHIFT


def _pieces_of_two_over_pi(count: int, bits: int, shift: int) -> Any:
    ends = range(bits, bits * (count + 1), bits)
    pieces = [math.ldexp(_TWO_OVER_PI_BITS >> _TWO_OVER_PI_PLACES - end & (1 << bits) - 1, shift - end) for end in ends]
    return vector(count, float64)(pieces)


_SHORT_PIECES = _pieces_of_two_over_pi(7, 28, 0)
_LONG_PIECES = _pieces_of_two_over_pi(23, 53, _SHIFT)  # Scaled up, or the last would underflow.


@builtin
def _within_a_turn(quarters: float64) -> float64:
    return fma(rint(0.25 * quarters), -4.0, quarters)


@builtin
def _reduce_far(x: float32):
    """Multiply by 2 / pi piece by piece, each product exact, dropping whole turns on the way (Payne and Hanek)."""
    whole, fraction, piece = float64(0.0), float64(0.0), 0
    while piece < len(_SHORT_PIECES):
        fraction += _within_a_turn(float64(x) * _SHORT_PIECES[piece])
        whole += rint(fraction)
        fraction -= rint(fraction)
        piece += 1
    return int(_bits(whole + _by_width(whole, _ROUNDER))), float32(fraction * HALF_PI)


@builtin
def _reduce_far(x: float64):
    whole, high, low, part = float64(0.0), float64(0.0), float64(0.0), 0
    x *= _SHRINK
    while part < 2 * len(_LONG_PIECES):
        piece = _LONG_PIECES[part >> 1]
        term = where(part & 1, fma(x, piece, -(x * piece)), x * piece)
        high, lost = _two_sum(high, _within_a_turn(term))
        whole += rint(high)
        high, low = _two_sum(high - rint(high), low + lost)
        part += 1
    return int64(whole), fma(high, HALF_PI, low * HALF_PI + high * _by_width(x, _HALF_PI_REST))


@builtin
def _quadrant_sine_cosine(x: Float):
    """How many quarter turns to take from `x`, and the sine and cosine of what is left."""
    rounder = type(x)(_by_width(x, _ROUNDER))
    shifted = fma(x, _TWO_OVER_PI, rounder)
    quadrant, n = _bits(shifted), shifted - rounder
    r = fma(n, -_by_width(x, _HALF_PI_LAST), fma(n, -_by_width(x, _HALF_PI_REST), fma(n, -HALF_PI, x)))
    if abs(x) > _by_width(x, _NEAR):
        quadrant, r = _reduce_far(x)
    z = r * r
    return quadrant, fma(r * z, _polynomial(z, SINE), r), fma(z, fma(z, _polynomial(z, COSINE), -0.5), 1.0)


@builtin
def _sine_after_quarter_turns(x: Float, turns: int) -> Float:
    quadrant, sine, cosine = _quadrant_sine_cosine(x)
    quadrant += type(quadrant)(turns)
    return _from_bits(_bits(where(quadrant & 1, cosine, sine)) ^ ((quadrant & 2) << _by_width(x, _BIT_BELOW_SIGN)))


@builtin
def sin(x: Float) -> Float:
    """The sine of `x` radians, within 2 ulps for any `x`."""
    if _is_half(x):
        return type(x)(sin(float32(x)))
    return where(x == 0.0, x, _sine_after_quarter_turns(x, 0))


@builtin
def cos(x: Float) -> Float:
    """The cosine of `x` radians, within 2 ulps for any `x`."""
    if _is_half(x):
        return type(x)(cos(float32(x)))
    return _sine_after_quarter_turns(x, 1)


@builtin
def tan(x: Float) -> Float:
    """The tangent of `x` radians, within 4 ulps for any `x`."""
    if _is_half(x):
        return type(x)(tan(float32(x)))
    quadrant, sine, cosine = _quadrant_sine_cosine(x)
    return where(x == 0.0, x, where(quadrant & 1, -cosine, sine) / where(quadrant & 1, sine, cosine))


@builtin
def _small_arcsine(size: Float):
    """The arcsine of `size` up to 1/2, and above that half of its arccosine."""
    large = size > 0.5
    z = where(large, 0.5 - 0.5 * where(size > 1.0, 1.0, size), size * size)
    s = where(large, sqrt(z), size)
    return large, fma(s * z, _polynomial(z, ARCSINE), s)


@builtin
def _quarter_turns_less(turns: Float, angle: Float) -> Float:
    return fma(turns, HALF_PI, fma(turns, _by_width(angle, _HALF_PI_REST), -angle))


@builtin
def asin(x: Float) -> Float:
    """The arcsine, within 3 ulps. `x` is first held between -1 and 1."""
    if _is_half(x):
        return type(x)(asin(float32(x)))
    large, angle = _small_arcsine(abs(x))
    return copysign(where(large, _quarter_turns_less(1.0, 2.0 * angle), angle), x)


@builtin
def acos(x: Float) -> Float:
    """The arccosine, within 2 ulps. `x` is first held between -1 and 1."""
    if _is_half(x):
        return type(x)(acos(float32(x)))
    large, angle = _small_arcsine(abs(x))
    near_end = where(x < 0.0, _quarter_turns_less(2.0, 2.0 * angle), 2.0 * angle)
    return where(large, near_end, _quarter_turns_less(1.0, copysign(angle, x)))


@builtin
def atan2(y: Float, x: Float) -> Float:
    """The angle of the point (`x`, `y`), from -pi to pi, within 3 ulps."""
    if _is_half(x):
        return type(x)(atan2(float32(y), float32(x)))
    across, up = abs(x), abs(y)
    steep = up > across
    ratio = where(steep, across, up) / where(steep, up, across)
    ratio = where(up == across, type(x)(up != 0.0), ratio)
    z = ratio * ratio
    angle = fma(ratio * z, _polynomial(z, ARCTANGENT), ratio)
    behind = _bits(x) < 0
    turns = where(steep, type(x)(1.0), where(behind, type(x)(2.0), 0.0))
    return copysign(_quarter_turns_less(turns, where(steep == behind, -angle, angle)), y)


@builtin
def atan(x: Float) -> Float:
    """The arctangent, within 3 ulps."""
    return atan2(x, 1.0)
