"""Parallel operations on whole arrays, and other conveniences."""

from collections.abc import Sequence
from typing import Any

from treadle.algorithms.mapping import create_warp_function
from treadle.algorithms.whole_arrays import (
    array_cast,
    array_inner,
    array_scan,
    array_sum,
    radix_sort_pairs,
    runlength_encode,
)
from treadle.types.aliases import transformf

__all__ = [
    "array_cast",
    "array_inner",
    "array_scan",
    "array_sum",
    "create_warp_function",
    "radix_sort_pairs",
    "runlength_encode",
    "transform_expand",
]


def transform_expand(t: Sequence[float]) -> Any:
    """The transform of seven numbers: a position, then a quaternion."""
    return transformf(*t)
