"""Derivatives of the factorings, from their results and not from the rotations that found them.

For `A = U * diag(s) * transpose(V)`, the gradient is `U * M * transpose(V)`. The diagonal of `M` is the adjoint of `s`.
With `sign` as 1 and then as -1, `M[p, q] + sign * M[q, p]` is the loss's slope as `U` and `V` turn in that plane,
the same way or opposite ways, over `s[q] - sign * s[p]`. The limit of 0 / 0 comes from transforms/gradients/bases.py.
"""

import math
from typing import Any

from treadle.builtins.decompositions import _singular_values, _turn_rows, eig3
from treadle.builtins.derivatives.registry import (
    _basis_free,
    _in_basis,
    _stores_vectors,
    _values_read_later,
    _with_basis,
    rule,
    stand_in,
)
from treadle.builtins.language import where
from treadle.builtins.making_values import Matrix, Matrix33, Vector
from treadle.builtins.matrices import diag, transpose
from treadle.builtins.primitives import _by_width, _require, abs, max
from treadle.builtins.vectors import dot, norm_l1
from treadle.frontend.definitions import builtin
from treadle.types.patterns import Float

_CLOSE = {32: 2.0**-10, 64: 2.0**-25}
"""Near the root of the precision: below this gap, the limit is nearer to the truth than the quotient is."""
_ROUNDING = {32: 2.0**-19, 64: 2.0**-48}
_HALF_ROOT = math.sqrt(0.5)


@builtin
def _basis_number(p: int, q: int, sign: int) -> int:
    return 2 * (p + q) + (sign + 1) // 2


@builtin
def _ties(values: Vector[Float], p: int, q: int, sign: int, widths: Any):
    return abs(values[q] - values.dtype(sign) * values[p]) <= _by_width(values[0], widths) * max(abs(values))


@builtin
def _with_turned_bases(vectors: Matrix[Float], values: Vector[Float], signs: Any, is_right: bool):
    marked = vectors
    for p in range(len(values)):
        for q in range(p + 1, len(values)):
            for sign in signs:
                cosine = values.dtype(_HALF_ROOT)
                sine = cosine * values.dtype(sign if is_right else 1)
                turned = transpose(_turn_rows(transpose(vectors), p, q, cosine, sine))
                turned = where(_ties(values, p, q, sign, _CLOSE), turned, vectors)
                marked = _with_basis(marked, _basis_number(p, q, sign), turned)
    return marked


@stand_in
def for__singular_values(a: Matrix[Float]):
    u, sigma, v = _singular_values(_basis_free(a))
    return _with_turned_bases(u, sigma, (1, -1), False), sigma, _with_turned_bases(v, sigma, (1, -1), True)


@stand_in
def for_eig3(a: Matrix33[Float]):
    q, d = eig3(_basis_free(a))
    return _with_turned_bases(q, d, (1,), False), d


@builtin
def _slope_of_turn(vectors: Matrix[Float], g: Matrix[Float], p: int, q: int):
    """How the loss changes as two columns turn in their plane, and the size of the terms in that."""
    return dot(vectors[:, p], g[:, q]) - dot(vectors[:, q], g[:, p]), norm_l1(g[:, p]) + norm_l1(g[:, q])


@builtin
def _over_gap(slope: Float, terms: Float, values: Vector[Float], g: Vector[Float], p: int, q: int, sign: int) -> Float:
    side, close = values.dtype(sign), values.dtype(_by_width(slope, _CLOSE))
    gap, turned = values[q] - side * values[p], _in_basis(g, _basis_number(p, q, sign))
    limit, is_tie = side * turned[p] - turned[q], _ties(values, p, q, sign, _ROUNDING)
    # A loss that depends on the choice of basis has no limit, which shows as a slope that does not fit.
    fits = abs(slope - limit * gap) <= close * (terms + abs(limit * values[p]))
    if _stores_vectors():
        # Their adjoints can be zero in this basis and not in another.
        uses_values = g[p] != 0.0 or g[q] != 0.0 or _values_read_later()
        _require(
            not (is_tie and uses_values and (terms != 0.0 or (gap == 0.0 and g[q] != side * g[p]))),
            "at repeated values, this has a gradient only if its results are multiplied together in the same kernel",
        )
        limit, fits = type(limit)(0), not uses_values and abs(slope) <= close * terms
    return where(is_tie or (fits and _ties(values, p, q, sign, _CLOSE)), limit, slope / gap)


@rule
def of__singular_values(a: Matrix[Float], factors: Any, g: Any):
    u, sigma, v = factors
    middle = diag(g[1])
    for p in range(len(a)):
        for q in range(p + 1, len(a)):
            left, left_terms = _slope_of_turn(u, g[0], p, q)
            right, right_terms = _slope_of_turn(v, g[2], p, q)
            same = _over_gap(left + right, left_terms + right_terms, sigma, g[1], p, q, 1)
            opposite = _over_gap(left - right, left_terms + right_terms, sigma, g[1], p, q, -1)
            middle[p, q], middle[q, p] = 0.5 * (same + opposite), 0.5 * (same - opposite)
    return _basis_free(u * middle * transpose(v))


@rule
def of_eig3(a: Matrix33[Float], factors: Any, g: Any):
    vectors, values = factors
    middle = diag(g[1])
    for p in range(3):
        for q in range(p + 1, 3):
            slope, terms = _slope_of_turn(vectors, g[0], p, q)
            middle[p, q] = middle[q, p] = 0.5 * _over_gap(slope, terms, values, g[1], p, q, 1)
    return _basis_free(vectors * middle * transpose(vectors))


@rule
def of_qr3(a: Matrix33[Float], factors: Any, g: Any):
    q, r = factors
    turning = transpose(q) * g[0] - g[1] * transpose(r)
    turning -= transpose(turning)
    lower = type(a)()
    # Back substitution. A column that depends on those before it leaves Q free to jump, and passes nothing.
    lower[2, 1] = where(abs(r[1, 1]) > _by_width(r[1, 1], _ROUNDING) * abs(r[0, 1]), turning[2, 1] / r[1, 1], 0.0)
    lower[1, 0] = where(r[0, 0] != 0.0, turning[1, 0] / r[0, 0], 0.0)
    lower[2, 0] = where(r[0, 0] != 0.0, (turning[2, 0] - lower[2, 1] * r[0, 1]) / r[0, 0], 0.0)
    return q * (g[1] + lower)
