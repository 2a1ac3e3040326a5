"""What each pure operation gives for known numbers, bit for bit as compiled code does."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from treadle.types.scalars import Number, ScalarType, convert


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
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact) if exact else a * b + c
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


_RULES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "rem": lambda a, b: a - (b or 1) * _divide_integers(a, b),
    "min": lambda a, b: a if a < b or b != b else b,
    "max": lambda a, b: a if a > b or b != b else b,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    "floor": _rounding(math.floor),
    "ceil": _rounding(math.ceil),
    "trunc": _rounding(math.trunc),
    "rint": _rounding(round),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    "select": lambda condition, a, b: a if condition else b,
    "cast": lambda x: x,
}


def fold(code: str, result: ScalarType, operand: ScalarType, numbers: Sequence[Any]) -> Number:
    """The value of an operation whose first argument has type `operand`."""
    match code:
        case "div":
            exact: Any = _divide_floats(*numbers) if result._kind_ == "f" else _divide_integers(*numbers)
        case "shl":
            exact = numbers[0] << numbers[1] % result._bits_
        case "shr":
            exact = numbers[0] >> numbers[1] % result._bits_
        case "fma":
            exact = _fused_multiply_add(numbers[0], numbers[1], numbers[2], result._bits_)
        case "bitcast":
            exact = np.array(numbers[0], operand._numpy_).view(result._numpy_).item()
        case _:
            exact = _RULES[code](*numbers)
    return convert(exact, result)
