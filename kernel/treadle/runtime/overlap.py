"""Whether arrays use the same memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from treadle.arrays.array import array
from treadle.types.layout import layout_of

_MOST_WORK: Any = 10_000


def address_range(values: array) -> tuple[int, int]:
    """The lowest address that an array touches, and the one past its highest."""
    return values._span


def overlaps_itself(values: array) -> bool:
    """Whether two indices may lead to the same memory, as with a stride of 0."""
    reach = layout_of(values.dtype).size
    for stride, extent in sorted(zip(map(abs, values.strides), values.shape, strict=True)):
        if extent > 1 and stride < reach:
            return bool(values.size)
        reach += stride * (extent - 1)
    return False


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
