"""Matrix maths."""

from treadle.builtins.language import where
from treadle.builtins.making_values import (
    Matrix,
    Matrix22,
    Matrix33,
    Matrix44,
    Vector,
    Vector3,
    _flat,
    _same_type,
    matrix,
    vector,
)
from treadle.builtins.primitives import _require
from treadle.builtins.vectors import cross, dot
from treadle.frontend.definitions import builtin, kernel_only
from treadle.types.patterns import Float, Scalar
from treadle.types.scalars import float64

_MANUAL_SECTION = "Vectors and matrices"


@builtin
def _product(a: Matrix[Scalar], b: Vector[Scalar]) -> Vector[Scalar]:
    result = vector(length=len(a), dtype=a.dtype)
    for i in range(len(a)):
        result[i] = dot(a[i], b)
    return result


@builtin
def _product(a: Vector[Scalar], b: Matrix[Scalar]) -> Vector[Scalar]:
    total = a[0] * b[0]
    for i in range(1, len(a)):
        total += a[i] * b[i]
    return total


@builtin
def _product(a: Matrix[Scalar], b: Matrix[Scalar]) -> Matrix[Scalar]:
    result = matrix(shape=(len(a), b.shape[1]), dtype=a.dtype)
    for i in range(len(a)):
        result[i] = a[i] * b
    return result


@builtin
def transpose(a: Matrix[Scalar]) -> Matrix[Scalar]:
    """The matrix with its rows as columns."""
    result = matrix(shape=(a.shape[1], a.shape[0]), dtype=a.dtype)
    for i in range(len(a)):
        result[:, i] = a[i]
    return result


@builtin
def ddot(a: Matrix[Scalar], b: Matrix[Scalar]) -> Scalar:
    """The sum of the products of each pair of components."""
    _same_type(a, b)
    return dot(_flat(a), _flat(b))


@builtin
def get_diag(mat: Matrix[Scalar]) -> Vector[Scalar]:
    """The diagonal of a square matrix."""
    _require(mat.shape[0] == mat.shape[1], "this needs a square matrix")
    return _flat(mat)[:: len(mat) + 1]


@builtin
def trace(a: Matrix[Scalar]) -> Scalar:
    """The sum of the diagonal of a square matrix."""
    total = a.dtype(0)
    for component in get_diag(a):
        total += component
    return total


@builtin
def diag(vec: Vector[Scalar]) -> Matrix[Scalar]:
    """The matrix with `vec` on its diagonal and zeros elsewhere."""
    result = matrix(shape=(len(vec), len(vec)), dtype=vec.dtype)
    for i in range(len(vec)):
        result[i, i] = vec[i]
    return result


@builtin
def skew(vec: Vector3[Scalar]) -> Matrix33[Scalar]:
    """The matrix that multiplies as `cross(vec, ...)` does."""
    return matrix(0, -vec.z, vec.y, vec.z, 0, -vec.x, -vec.y, vec.x, 0, shape=(3, 3))


@builtin
def determinant(a: Matrix22[Float]) -> Float:
    """The determinant of a matrix of 2, 3 or 4 rows."""
    return a[0, 0] * a[1, 1] - a[1, 0] * a[0, 1]


@builtin
def determinant(a: Matrix33[Float]) -> Float:
    return dot(a[0], cross(a[1], a[2]))


@builtin
def _cofactors(a: Matrix44[Float]):
    """The matrix of cofactors and the determinant, in doubles, from cross products of the rows' first three parts."""
    m = matrix(a, dtype=float64)
    p, q, r, s = m[0, :3], m[1, :3], m[2, :3], m[3, :3]
    x, y, z, w = m[:, 3]
    upper, lower = cross(p, q), cross(r, s)
    near, far = p * y - q * x, r * w - s * z
    m[0] = vector(cross(q, far) + lower * y, -dot(q, lower))
    m[1] = vector(cross(far, p) - lower * x, dot(p, lower))
    m[2] = vector(cross(s, near) + upper * w, -dot(s, upper))
    m[3] = vector(cross(near, r) - upper * z, dot(r, upper))
    return m, dot(upper, far) + dot(lower, near)


@builtin
def determinant(a: Matrix44[Float]) -> Float:
    return a.dtype(_cofactors(a)[1])


@builtin
def _invert(adjugate: Matrix[Float], volume: Float) -> Matrix[Float]:
    return where(volume != 0.0, adjugate * (1.0 / volume), type(adjugate)())


@builtin
def inverse(a: Matrix22[Float]) -> Matrix22[Float]:
    """The inverse of a matrix of 2, 3 or 4 rows; zeros if it has none."""
    return _invert(type(a)(a[1, 1], -a[0, 1], -a[1, 0], a[0, 0]), determinant(a))


@builtin
def inverse(a: Matrix33[Float]) -> Matrix33[Float]:
    return _invert(type(a)(cross(a[1], a[2]), cross(a[2], a[0]), cross(a[0], a[1])), determinant(a))


@builtin
def inverse(a: Matrix44[Float]) -> Matrix44[Float]:
    cofactors, volume = _cofactors(a)
    return type(a)(_invert(transpose(cofactors), volume))


@kernel_only
@builtin
def inverse_approx(a: Matrix[Float]) -> Matrix[Float]:
    """The same as `inverse`."""
    return inverse(a)


@builtin
def transform_point(mat: Matrix44[Float], point: Vector3[Float]) -> Vector3[Float]:
    """Move a point by a transform, or by a matrix, which takes it as a column with w = 1."""
    return (mat * vector(point, 1.0))[:3]


@builtin
def transform_point(xform: Matrix44[Float], point: Vector3[Float]) -> Vector3[Float]:
    return transform_point(mat=xform, point=point)


@builtin
def transform_vector(mat: Matrix44[Float], vec: Vector3[Float]) -> Vector3[Float]:
    """Transform a direction, which ignores the translation."""
    return mat[:3, :3] * vec
