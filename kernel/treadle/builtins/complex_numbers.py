"""Complex numbers."""

from treadle.builtins.constants import INF
from treadle.builtins.exponential import cosh, exp, log, sinh
from treadle.builtins.language import where
from treadle.builtins.making_values import Complex
from treadle.builtins.primitives import abs, max, sqrt
from treadle.builtins.scalar import copysign
from treadle.builtins.trigonometry import atan2, cos, sin
from treadle.frontend.definitions import builtin
from treadle.types.patterns import Float

_MANUAL_SECTION = "Numbers"


@builtin
def _product(a: Complex[Float], b: Complex[Float]) -> Complex[Float]:
    return type(a)(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


@builtin
def conj(z: Complex[Float]) -> Complex[Float]:
    """The complex conjugate."""
    return type(z)(z.real, -z.imag)


@builtin
def _quotient(a: Complex[Float], b: Complex[Float]) -> Complex[Float]:
    unit = b / max(abs(b.real), abs(b.imag))  # The divisor's square could overflow.
    return a * conj(unit) / (b.real * unit.real + b.imag * unit.imag)


@builtin
def abs(x: Complex[Float]) -> Float:
    real, imag = abs(x.real), abs(x.imag)
    large, small = where(real < imag, (imag, real), (real, imag))
    ratio = small / where(large > 0.0, large, 1.0)
    return where(max(real, imag) == INF, INF, large * sqrt(1.0 + ratio * ratio))


@builtin
def angle(z: Complex[Float]) -> Float:
    """The angle of a complex number from the real axis, between -pi and pi."""
    return atan2(z.imag, z.real)


@builtin
def exp(x: Complex[Float]) -> Complex[Float]:
    return type(x)(cos(x.imag), sin(x.imag)) * exp(x.real)


@builtin
def log(x: Complex[Float]) -> Complex[Float]:
    return type(x)(log(abs(x)), angle(x))


@builtin
def sin(x: Complex[Float]) -> Complex[Float]:
    return type(x)(sin(x.real) * cosh(x.imag), cos(x.real) * sinh(x.imag))


@builtin
def cos(x: Complex[Float]) -> Complex[Float]:
    return type(x)(cos(x.real) * cosh(x.imag), -sin(x.real) * sinh(x.imag))


@builtin
def sqrt(x: Complex[Float]) -> Complex[Float]:
    large = sqrt(0.5 * abs(x.real) + 0.5 * abs(x))
    small = 0.5 * abs(x.imag) / where(large > 0.0, large, 1.0)
    real, imag = where(x.real < 0.0, (small, large), (large, small))
    return type(x)(real, copysign(imag, x.imag))


@builtin
def pow(x: Complex[Float], y: Complex[Float]) -> Complex[Float]:
    zero = type(x)()
    return where(y == zero, type(x)(1.0), where(x == zero and y.real > 0.0, zero, exp(y * log(x))))
