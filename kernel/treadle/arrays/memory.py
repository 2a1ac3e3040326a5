"""Host memory for arrays."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from treadle.errors import AllocationError

HostArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]

LONGEST_AXIS = 2**31 - 1
CACHE_LINE = 64
_WORTH_ALIGNING = 4096
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def memory_limit() -> int:
    """The most that this process could hold. The system may grant more, and then kill whoever touches it."""
    limits = [sys.maxsize]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for file in _CONTAINER_LIMITS:
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path(file).read_text()))
    return min(limits)


def allocate(shape: tuple[int, ...], element: np.dtype[Any], *, zeroed: bool) -> HostArray:
    """A large array starts on a cache line, so that no wide load straddles two."""
    size = math.prod(shape) * element.itemsize
    make = np.zeros if zeroed else np.empty
    if size <= memory_limit():
        check_axes(shape)
        with contextlib.suppress(MemoryError):
            if size < _WORTH_ALIGNING:
                return make(shape, element)
            block = make(size + CACHE_LINE, np.uint8)
            return np.ndarray(shape, element, block, -address_of(block) % CACHE_LINE)
    raise AllocationError(
        f"an array of shape {shape} needs {size / 2**30:,.1f} GiB, which does not fit in memory "
        f"({memory_limit() / 2**30:,.1f} GiB in all)"
    )


def check_axes(shape: tuple[int, ...]) -> None:
    if max(shape, default=0) > LONGEST_AXIS:
        raise AllocationError(f"an array of shape {shape} is too long: an axis holds at most {LONGEST_AXIS:,} elements")


def address_of(host: HostArray) -> int:
    return int(host.__array_interface__["data"][0])
