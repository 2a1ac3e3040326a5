"""Factorings of small matrices by plane rotations. A 16-bit float is done as a float32 and rounded."""
# A parameter marked Updated is written back to the caller, so assigning it is a use.
# ruff: noqa: RUF059

from treadle.builtins.language import where
from treadle.builtins.making_values import Matrix, Matrix22, Matrix33, Vector2, Vector3, _flat, identity, matrix
from treadle.builtins.matrices import get_diag, transpose
from treadle.builtins.primitives import _by_width, _is_half, abs, max, sqrt
from treadle.builtins.vectors import dot
from treadle.frontend.definitions import Updated, builtin
from treadle.types.patterns import Float
from treadle.types.scalars import float32

_MANUAL_SECTION = "Vectors and matrices"

_SETTLED = {32: 2.0**-21, 64: 2.0**-50}
_NEGLIGIBLE_SQUARE = {32: 1e-24, 64: 1e-200}
_MOST_SWEEPS = 10


@builtin
def _scaled(a: Matrix[Float]):
    """`a` with its largest component near 1, so that no square overflows or vanishes, and the factor taken out."""
    if _is_half(a):
        a = matrix(a, dtype=float32)
    size = max(abs(_flat(a)))
    size = where(size > 0.0, size, 1.0)
    return a / size, size


@builtin
def _turn_rows(a: Matrix[Float], p: int, q: int, cosine: Float, sine: Float) -> Matrix[Float]:
    a[p], a[q] = cosine * a[p] + sine * a[q], cosine * a[q] - sine * a[p]
    return a


@builtin
def _diagonalising_turn(first: Float, second: Float, coupling: Float):
    """The cosine and sine of the least rotation that makes a symmetric 2 by 2 matrix diagonal."""
    gap, twice = first - second, 2.0 * coupling
    square = gap * gap + twice * twice
    usable = square > _by_width(square, _NEGLIGIBLE_SQUARE)
    root = sqrt(where(usable, square, 1.0))
    tangent = where(usable, twice / (gap + where(gap < 0.0, -root, root)), 0.0)
    cosine = 1.0 / sqrt(1.0 + tangent * tangent)
    return cosine, tangent * cosine


@builtin
def _triangulate(r: Matrix[Float]):
    """A rotation and an upper triangle whose product is `r`."""
    turns = identity(len(r), r.dtype)
    for p in range(len(r)):
        for q in range(p + 1, len(r)):
            square = r[p, p] * r[p, p] + r[q, p] * r[q, p]
            usable = square > _by_width(square, _NEGLIGIBLE_SQUARE)
            size = sqrt(where(usable, square, 1.0))
            cosine, sine = where(usable, r[p, p] / size, 1.0), where(usable, r[q, p] / size, 0.0)
            r, turns = _turn_rows(r, p, q, cosine, sine), _turn_rows(turns, p, q, cosine, sine)
            r[q, p] = 0.0
    return transpose(turns), r


@builtin
def _singular_values(a: Matrix[Float]):
    """One-sided Jacobi: turn the columns until they are perpendicular, which never squares the matrix."""
    scaled, size = _scaled(a)
    columns, turns = transpose(scaled), identity(len(a), scaled.dtype)
    sweeps, settled = 0, False
    while not settled and sweeps < _MOST_SWEEPS:
        sweeps, settled = sweeps + 1, True
        for p, q in ((0, 1), (1, 2), (0, 2)) if len(a) == 3 else ((0, 1),):
            first, second = dot(columns[p], columns[p]), dot(columns[q], columns[q])
            coupling = dot(columns[p], columns[q])
            settled &= abs(coupling) <= _by_width(size, _SETTLED) * max(first, second)
            cosine, sine = _diagonalising_turn(first, second, coupling)
            columns, turns = _turn_rows(columns, p, q, cosine, sine), _turn_rows(turns, p, q, cosine, sine)
    for p in range(len(a)):
        for q in range(p + 1, len(a)):
            swap = dot(columns[p], columns[p]) < dot(columns[q], columns[q])
            columns[p], columns[q] = where(swap, (columns[q], -columns[p]), (columns[p], columns[q]))
            turns[p], turns[q] = where(swap, (turns[q], -turns[p]), (turns[p], turns[q]))
    u, r = _triangulate(transpose(columns))
    return type(a)(u), type(a[0])(get_diag(r) * size), type(a)(transpose(turns))


@builtin
def svd3(A: Matrix33[Float]):
    """`U, sigma, V` with `A = U * diag(sigma) * transpose(V)`, returned or written to the given variables.

    `U` and `V` are rotations. `sigma` falls in size, and its last value has the sign of the determinant.
    """
    return _singular_values(A)


@builtin
def svd3(A: Matrix33[Float], U: Updated[Matrix33[Float]], sigma: Updated[Vector3[Float]], V: Updated[Matrix33[Float]]):
    U, sigma, V = svd3(A)


@builtin
def svd2(A: Matrix22[Float]):
    """As `svd3`, except that `sigma` is never negative, so `U` may be a reflection."""
    u, sigma, v = _singular_values(A)
    u[:, 1] = where(sigma.y < 0.0, -u[:, 1], u[:, 1])
    return u, abs(sigma), v


@builtin
def svd2(A: Matrix22[Float], U: Updated[Matrix22[Float]], sigma: Updated[Vector2[Float]], V: Updated[Matrix22[Float]]):
    U, sigma, V = svd2(A)


@builtin
def qr3(A: Matrix33[Float]):
    """A rotation `Q` and an upper triangle `R` with `A = Q * R`, returned or written to the given variables."""
    scaled, size = _scaled(A)
    q, r = _triangulate(scaled)
    return type(A)(q), type(A)(r * size)


@builtin
def qr3(A: Matrix33[Float], Q: Updated[Matrix33[Float]], R: Updated[Matrix33[Float]]):
    Q, R = qr3(A)


@builtin
def eig3(A: Matrix33[Float]):
    """For a symmetric matrix, a rotation `Q` and unsorted eigenvalues `d` with `A = Q * diag(d) * transpose(Q)`."""
    a, size = _scaled(A)
    a, turns = 0.5 * (a + transpose(a)), identity(3, a.dtype)
    sweeps, settled = 0, False
    while not settled and sweeps < _MOST_SWEEPS:
        sweeps, settled = sweeps + 1, True
        for p, q, other in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            settled &= abs(a[p, q]) <= _by_width(size, _SETTLED)
            cosine, sine = _diagonalising_turn(a[p, p], a[q, q], a[p, q])
            shift, beside = sine / cosine * a[p, q], _turn_rows(a, p, q, cosine, sine)[:, other]
            a[p, p], a[q, q], a[p, q], a[q, p] = a[p, p] + shift, a[q, q] - shift, 0.0, 0.0
            a[other] = a[:, other] = beside
            turns = _turn_rows(turns, p, q, cosine, sine)
    return type(A)(transpose(turns)), type(A[0])(get_diag(a) * size)


@builtin
def eig3(A: Matrix33[Float], Q: Updated[Matrix33[Float]], d: Updated[Vector3[Float]]):
    Q, d = eig3(A)
