"""Making the read-only arrays that wires carry."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_ogn.base.errors import GraphError, brief


def frozen_array(values: Any, dtype: Any = None) -> wp.array:
    """A read-only array that shares the memory of `values` if it can. With no dtype, rows of 2 to 4 are vectors."""
    if isinstance(values, wp.array):
        return values._frozen()
    try:
        host = np.asarray(values, None if dtype is None else dtype._scalar_._numpy_).view()
        host.flags.writeable = False
        array = wp.array(host, dtype=dtype or _element_type(host), device="cpu", copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise GraphError(f"cannot make an array of {brief(values)}: {error}") from None
    return array._frozen()


def describe(value: object) -> str:
    """A wire's value, for a message."""
    if isinstance(value, wp.array):
        return f"an array of {value.dtype.__name__}"
    return "a bundle" if type(value).__name__ == "Bundle" else brief(value)


def _element_type(host: np.ndarray[Any, Any]) -> Any:
    scalar = getattr(wp, host.dtype.name, None) if host.dtype.kind in "biuf" else None
    if scalar is None or host.ndim == 0:
        raise TypeError("it is not an array of numbers")
    inner = host.shape[1:]
    if inner in ((2,), (3,), (4,)):
        return wp.types.vector(inner[0], scalar)
    return wp.types.matrix(inner, scalar) if inner in ((2, 2), (3, 3), (4, 4)) else scalar
