"""The last step of summing a gradient of 16-bit floats in 32 bits."""

from typing import Any

from treadle.builtins.library import tid
from treadle.memory.array import array
from treadle.runtime.kernel import kernel


@kernel
def add_sums(sums: array[float], gradient: array[Any]):
    i = tid()
    if sums[i] != 0.0:  # The gaps in a strided gradient belong to others.
        gradient[i] = gradient.dtype(float(gradient[i]) + sums[i])
