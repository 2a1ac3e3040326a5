"""How much memory and how many cores this process may use."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import sys
from functools import cache
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _physical_memory() -> int:
    if sys.platform != "win32":
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its own size, then the physical bytes.
    ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
    return int(status[1])


@cache
def memory_limit() -> int:
    """The most that this process could hold. The system may grant more, and then kill whoever touches it."""
    limits = [_physical_memory()]
    for file in _CONTAINER_LIMITS:
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path(file).read_text()))
    return min(limits)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # A container may have less time than it has cores.
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores
