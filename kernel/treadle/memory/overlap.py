"""Whether arrays use the same memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from treadle.memory.array import array
from treadle.types.layout import layout_of

_MOST_WORK: Any = 10_000


def address_range(values: array) -> tuple[int, int]:
    """The lowest address that an array touches, and the one past its highest."""
    return values._span


def are_same_elements(one: array, other: array) -> bool:
    """Whether each index leads to the same bytes in both."""
    return one._fields == other._fields and layout_of(one.dtype).size == layout_of(other.dtype).size


def may_overlap(one: array, other: array) -> bool:
    (start, end), (other_start, other_end) = address_range(one), address_range(other)
    return max(start, other_start) < min(end, other_end) and one.device is other.device


def share_memory(one: array, other: array) -> bool:
    """Like `may_overlap`, but on the CPU it tells apart views that only interleave."""
    if not may_overlap(one, other) or not one.device.is_cpu:
        return may_overlap(one, other)
    try:
        return np.shares_memory(one._host, other._host, max_work=_MOST_WORK)
    except np.exceptions.TooHardError:
        return True
