"""Builtins that walk along arrays."""

from typing import Any

from treadle.frontend.definitions import builtin
from treadle.types.patterns import ArrayType, Float, Scalar

_MANUAL_SECTION = "Arrays"


@builtin
def lower_bound(arr: ArrayType(Scalar), value: Scalar) -> int:
    """In a sorted array, or a range of one, the first index whose element is not below `value`; else the last index."""
    return lower_bound(arr, 0, len(arr), value)


@builtin
def lower_bound(arr: ArrayType(Scalar), arr_begin: int, arr_end: int, value: Scalar) -> int:
    low, high = arr_begin, arr_end - 1
    while low < high:
        middle = low + ((high - low) >> 1)
        if arr[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@builtin
def mlp(
    weights: ArrayType(Float, 2),
    bias: ArrayType(Float),
    activation: Any,
    index: int,
    x: ArrayType(Float, 2),
    out: ArrayType(Float, 2),
):
    """One layer of a perceptron: column `index` of `out` becomes `activation(weights @ x + bias)` for that of `x`."""
    for row in range(weights.shape[0]):
        total = bias[row]
        for column in range(weights.shape[1]):
            total += weights[row, column] * x[column, index]
        out[row, index] = activation(total)
