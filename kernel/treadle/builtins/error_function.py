"""The error function, its complement and their inverses. A 16-bit float is done as a float32 and rounded."""

import math

from treadle.builtins.coefficients import ERROR, ERROR_TAIL
from treadle.builtins.constants import INF, NAN
from treadle.builtins.exponential import exp, log
from treadle.builtins.language import where
from treadle.builtins.primitives import _by_width, _is_half, _polynomial, abs, fma, sqrt
from treadle.frontend.definitions import builtin
from treadle.types.patterns import Float
from treadle.types.scalars import float32

_MANUAL_SECTION = "Numbers"

_UNDERFLOW = {32: 10.2, 64: 27.5}
_HALF_ROOT_PI = math.sqrt(math.pi) / 2
_NEWTON_STEPS = {32: 3, 64: 5}


@builtin
def _erf_near_zero(x: Float) -> Float:
    x = where(abs(x) > 1.0, 1.0, x)
    return fma(x, _polynomial(x * x, ERROR), x)


@builtin
def _scaled_erfc(size: Float) -> Float:
    return (1.0 + _polynomial((size - 3.0) / (size + 3.0), ERROR_TAIL)) / (1.0 + 2.0 * size)


@builtin
def _erfc_of_size(size: Float) -> Float:
    size = where(size > _by_width(size, _UNDERFLOW), _by_width(size, _UNDERFLOW), size)
    square, scaled = size * size, _scaled_erfc(size)
    return fma(fma(-size, size, square), scaled, scaled) * exp(-square)


@builtin
def erf(x: Float) -> Float:
    """The error function, within 2 ulps."""
    if _is_half(x):
        return type(x)(erf(float32(x)))
    far = 1.0 - _erfc_of_size(abs(x))
    return where(abs(x) < 1.0, _erf_near_zero(x), where(x < 0.0, -far, far))


@builtin
def erfc(x: Float) -> Float:
    """`1 - erf(x)`, within 5 ulps."""
    if _is_half(x):
        return type(x)(erfc(float32(x)))
    far = _erfc_of_size(abs(x))
    return where(abs(x) < 0.5, 1.0 - _erf_near_zero(x), where(x < 0.0, 2.0 - far, far))


@builtin
def _invert_erf(value: Float, gap: Float) -> Float:
    """Newton's method, on `erf` near zero and on the logarithm of `erfc` beyond. `gap` is `1 - abs(value)`, exactly."""
    near, target = gap > 0.5, log(where(gap > 0.0, gap, 0.5))
    x = where(near, _HALF_ROOT_PI * value, sqrt(where(near, 1.0, -target - 0.5 * log(1.0 - 2.0 * target))))
    steps = 0
    while steps < _by_width(x, _NEWTON_STEPS):
        scaled = _scaled_erfc(abs(x))
        inner = (value - _erf_near_zero(x)) * exp(where(near, x * x, 0.0))
        x = fma(_HALF_ROOT_PI, where(near, inner, (fma(-x, x, -target) + log(scaled)) * scaled), x)
        steps += 1
    x = where(gap > 0.0, x, where(gap == 0.0, type(x)(INF), type(x)(NAN)))
    return where(value < 0.0 and not near, -x, x)


@builtin
def erfinv(x: Float) -> Float:
    """The inverse of `erf`, within 5 ulps."""
    if _is_half(x):
        return type(x)(erfinv(float32(x)))
    return where(x == 0.0, x, _invert_erf(x, 1.0 - abs(x)))


@builtin
def erfcinv(x: Float) -> Float:
    """The inverse of `erfc`, within 5 ulps."""
    if _is_half(x):
        return type(x)(erfcinv(float32(x)))
    return _invert_erf(1.0 - x, where(x > 1.0, 2.0 - x, x))
