"""What each pure operation gives for known numbers, bit for bit as compiled code does."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from treadle.ir.codes import Code
from treadle.types.scalars import Number, ScalarType, convert, from_stored, to_stored


def _divide_integers(a: int, b: int) -> int:
    return a if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _divide_floats(a: float, b: float) -> float:
    if b != 0:
        return a / b
    return math.nan if a == 0 or math.isnan(a) else math.copysign(math.inf, a) * math.copysign(1.0, b)


def _rounding(to_integer: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(to_integer(x), x) if math.isfinite(x) else x


def _fused_multiply_add(a: float, b: float, c: float, bits: int) -> float:
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    if bits < 64:
        product = a * b  # Exact in a double.
        total = product + c
        lost = math.fsum((product, c, -total))
        if lost and not int(math.frexp(total)[0] * 2**53) & 1:
            return math.nextafter(total, math.copysign(math.inf, lost))  # An odd double narrows correctly.
        return total
    from fractions import Fraction  # It takes 3 ms to import, and only constant doubles need it.

    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact) if exact else a * b + c
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


_RULES: dict[Code, Callable[..., Any]] = {
    Code.ADD: operator.add,
    Code.SUB: operator.sub,
    Code.MUL: operator.mul,
    Code.NEG: operator.neg,
    Code.ABS: abs,
    Code.REM: lambda a, b: a - (b or 1) * _divide_integers(a, b),
    Code.MIN: lambda a, b: a if a < b or b != b else b,
    Code.MAX: lambda a, b: a if a > b or b != b else b,
    Code.SQRT: lambda x: math.sqrt(x) if x >= 0 else math.nan,
    Code.FLOOR: _rounding(math.floor),
    Code.CEIL: _rounding(math.ceil),
    Code.TRUNC: _rounding(math.trunc),
    Code.RINT: _rounding(round),
    Code.AND: operator.and_,
    Code.OR: operator.or_,
    Code.XOR: operator.xor,
    Code.LT: operator.lt,
    Code.LE: operator.le,
    Code.EQ: operator.eq,
    Code.NE: operator.ne,
    Code.SELECT: lambda condition, a, b: a if condition else b,
    Code.CAST: lambda x: x,
}


def fold(code: Code, result: ScalarType, operand: ScalarType, numbers: Sequence[Any]) -> Number:
    """The value of an operation whose first argument has type `operand`."""
    match code:
        case Code.DIV:
            exact: Any = _divide_floats(*numbers) if result._kind_ == "f" else _divide_integers(*numbers)
        case Code.SHL:
            exact = numbers[0] << numbers[1] % result._bits_
        case Code.SHR:
            exact = numbers[0] >> numbers[1] % result._bits_
        case Code.FMA:
            exact = _fused_multiply_add(numbers[0], numbers[1], numbers[2], result._bits_)
        case Code.BITCAST:
            exact = from_stored(to_stored(numbers[0], operand).view(result._numpy_), result).item()
        case _:
            exact = _RULES[code](*numbers)
    return convert(exact, result)
