"""The kernels that a tape launches on whole arrays."""

from typing import Any

from treadle.builtins.library import atomic_max, tid
from treadle.memory.array import array
from treadle.runtime.kernel import kernel


@kernel
def copy_elements(source: array(dtype=Any), target: array(dtype=Any)):
    """A copy that has an adjoint."""
    target[tid()] = source[tid()]


@kernel
def find_difference(one: array(dtype=Any), other: array(dtype=Any), found: array(dtype=int)):
    if one[tid()] != other[tid()]:
        atomic_max(found, 0, 1)


@kernel
def keep_cleared(before: array(dtype=Any), after: array(dtype=Any)):
    if after[tid()] != after.dtype(0):
        before[tid()] = before.dtype(0)
