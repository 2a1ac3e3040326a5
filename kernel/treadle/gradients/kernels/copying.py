"""A copy between arrays, as a kernel, so that it has an adjoint."""

from typing import Any

from treadle.arrays.array import array
from treadle.library.language import tid
from treadle.runtime.kernel import kernel


@kernel
def copy_elements(source: array(dtype=Any), target: array(dtype=Any)):
    target[tid()] = source[tid()]
