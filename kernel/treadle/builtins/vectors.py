"""Vector maths, and what vectors, matrices and quaternions have in common."""

from treadle.builtins.language import where
from treadle.builtins.making_values import (
    Complex,
    Matrix,
    Quaternion,
    Transform,
    Vector,
    Vector3,
    _flat,
    _same_type,
    _shaped_like,
    matrix,
    vector,
)
from treadle.builtins.primitives import _is_half, abs, max, min, sqrt
from treadle.builtins.scalar import isfinite, isinf, isnan, sign
from treadle.frontend.definitions import builtin
from treadle.types import scalars
from treadle.types.patterns import Float, Scalar
from treadle.types.scalars import float32, uint32

_MANUAL_SECTION = "Vectors and matrices"


@builtin
def dot(a: Vector[Scalar], b: Vector[Scalar]) -> Scalar:
    """The dot product."""
    _same_type(a, b)
    total = a[0] * b[0]
    for i in range(1, len(a)):
        total += a[i] * b[i]
    return total


@builtin
def cross(a: Vector3[Scalar], b: Vector3[Scalar]) -> Vector3[Scalar]:
    """The cross product."""
    return vector(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


@builtin
def outer(a: Vector[Scalar], b: Vector[Scalar]) -> Matrix[Scalar]:
    """The matrix whose row `i` is `a[i] * b`."""
    result = matrix(shape=(len(a), len(b)), dtype=a.dtype)
    for i in range(len(a)):
        result[i] = a[i] * b
    return result


@builtin
def length_sq(a: Vector[Scalar]) -> Scalar:
    """The square of the length."""
    return dot(a, a)


@builtin
def length(a: Vector[Float]) -> Float:
    """The Euclidean length."""
    if _is_half(a):  # The squares of a float16 overflow beyond 255 and vanish below 0.0002.
        wide = vector(a, dtype=float32)
        return a.dtype(sqrt(dot(wide, wide)))
    return sqrt(dot(a, a))


@builtin
def normalize(a: Vector[Float]) -> Vector[Float]:
    """`a` scaled to length 1. A zero vector stays zero, and a zero quaternion becomes the identity."""
    if _is_half(a):
        return vector(normalize(vector(a, dtype=float32)), dtype=a.dtype)
    size = length(a)
    return where(size > 0.0, a / size, type(a)())


@builtin
def norm_l1(v: Vector[Scalar]) -> Scalar:
    """The sum of the sizes of the components."""
    return dot(abs(v), type(v)(1))


@builtin
def norm_l2(v: Vector[Float]) -> Float:
    """The same as `length`."""
    return length(v)


@builtin
def norm_huber(v: Vector[Float], delta: Float = 1.0) -> Float:
    """Half the squared length while the length is within `delta`, and a straight continuation beyond."""
    square = dot(v, v)
    if square <= delta * delta:
        return 0.5 * square
    return delta * (sqrt(square) - 0.5 * delta)


@builtin
def norm_pseudo_huber(v: Vector[Float], delta: Float = 1.0) -> Float:
    """A length that is smooth at zero, where it is `delta`."""
    return delta * sqrt(1.0 + dot(v, v) / (delta * delta))


@builtin
def smooth_normalize(v: Vector[Float], delta: Float = 1.0) -> Vector[Float]:
    """`v / norm_pseudo_huber(v, delta)`."""
    return v / norm_pseudo_huber(v, delta)


@builtin
def min(a: Vector[Scalar]) -> Scalar:
    least = a[0]
    for i in range(1, len(a)):
        least = min(least, a[i])
    return least


@builtin
def max(a: Vector[Scalar]) -> Scalar:
    greatest = a[0]
    for i in range(1, len(a)):
        greatest = max(greatest, a[i])
    return greatest


@builtin
def argmin(a: Vector[Scalar]) -> uint32:
    """The index of the first least component."""
    found, least = uint32(0), a[0]
    for i in range(1, len(a)):
        if a[i] < least:
            found, least = uint32(i), a[i]
    return found


@builtin
def argmax(a: Vector[Scalar]) -> uint32:
    """The index of the first greatest component."""
    found, greatest = uint32(0), a[0]
    for i in range(1, len(a)):
        if a[i] > greatest:
            found, greatest = uint32(i), a[i]
    return found


@builtin
def sign(x: Vector[Scalar]) -> Vector[Scalar]:
    for i in range(len(x)):
        x[i] = sign(x[i])
    return x


for Family in (Vector, Matrix):

    @builtin
    def cw_mul(a: Family[Scalar], b: Family[Scalar]) -> Family[Scalar]:
        """The product of each pair of components."""
        _same_type(a, b)
        result, factors = _flat(a), _flat(b)
        for i in range(len(result)):
            result[i] *= factors[i]
        return _shaped_like(result, a)

    @builtin
    def cw_div(a: Family[Scalar], b: Family[Scalar]) -> Family[Scalar]:
        """The quotient of each pair of components."""
        _same_type(a, b)
        result, divisors = _flat(a), _flat(b)
        for i in range(len(result)):
            result[i] /= divisors[i]
        return _shaped_like(result, a)


for Family in (Vector, Matrix, Quaternion, Transform, Complex):

    @builtin
    def lerp(a: Family[Float], b: Family[Float], t: Float) -> Family[Float]:
        return a * (1.0 - t) + b * t

    @builtin
    def isnan(a: Family[Scalar]) -> scalars.bool:
        found = False
        for component in _flat(a):
            found |= isnan(component)
        return found

    @builtin
    def isinf(a: Family[Scalar]) -> scalars.bool:
        found = False
        for component in _flat(a):
            found |= isinf(component)
        return found

    @builtin
    def isfinite(a: Family[Scalar]) -> scalars.bool:
        finite = True
        for component in _flat(a):
            finite &= isfinite(component)
        return finite
