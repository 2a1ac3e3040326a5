"""Making the read-only arrays that wires carry."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_ogn.base.errors import GraphError, brief

Array = NDArray[Any]


def frozen_array(values: Any, dtype: Any = None) -> wp.array:
    """A read-only array that shares the memory of `values` if it can. With no dtype, rows of 2 to 4 are vectors."""
    if isinstance(values, wp.array):
        if getattr(values.dtype, "_scalar_", None) is wp.bfloat16:  # Nodes and files would take its bits for integers.
            raise GraphError("a graph cannot hold an array of bfloat16; convert it with astype")
        return values._frozen()
    try:
        host = np.asarray(values, None if dtype is None else dtype._scalar_._numpy_).view()
        host.flags.writeable = False
        array = wp.array(host, dtype=dtype or _usual_type(host), device="cpu", copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise GraphError(f"cannot make an array of {brief(values)}: {error}") from None
    return array._frozen()


def typed(values: Any, dtype: Any) -> wp.array:
    """An array of `dtype` on the CPU, which shares the memory of `values` if it can."""
    with np.errstate(over="ignore", invalid="ignore"):
        return wp.array(np.ascontiguousarray(values, dtype._scalar_._numpy_), dtype=dtype, device="cpu", copy=False)


def element_type(scalar: np.dtype[Any], shape: tuple[int, ...]) -> Any:
    """The kernel type of a number, vector or matrix of that shape."""
    element = getattr(wp, scalar.name)
    if len(shape) == 1:
        return wp.types.vector(shape[0], element)
    return wp.types.matrix(shape, element) if shape else element


def is_quaternion(dtype: Any) -> bool:
    return dtype in (wp.quath, wp.quatf, wp.quatd)


def describe(value: object) -> str:
    """A wire's value, for a message."""
    if isinstance(value, wp.array):
        return f"an array of {value.dtype.__name__}"
    return "a bundle" if type(value).__name__ == "Bundle" else brief(value)


def _usual_type(host: Array) -> Any:
    if host.dtype.kind not in "biuf" or not hasattr(wp, host.dtype.name) or host.ndim == 0:
        raise TypeError("it is not an array of numbers")
    inner = host.shape[1:]
    return element_type(host.dtype, inner if inner in ((2,), (3,), (4,), (2, 2), (3, 3), (4, 4)) else ())
