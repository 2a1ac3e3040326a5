"""Add or replace one attribute of a bundle; the others pass through uncopied."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    if inputs.value is None:
        raise GraphError("there is nothing to set", hint="wire an array or a value to it", key="inputs.value")
    values = inputs.value
    if not isinstance(values, wp.array):
        values = _spread(values, inputs.geometry, inputs.domain, context)
    outputs.geometry = inputs.geometry.with_attribute(inputs.name, values, inputs.domain)


def gradient(inputs: Inputs, weights: dict[str, Any], context: Context) -> dict[str, Any]:
    return {"value": weights["geometry"][inputs.name].sum(axis=0)}


def _spread(value: Any, geometry: Bundle, domain: str, context: Context) -> wp.array:
    """One value for every element of the domain."""
    try:
        element = np.asarray(None if isinstance(value, Bundle) else value)
    except ValueError:
        element = np.asarray(None)
    if element.dtype.kind not in "biuf" or element.shape not in ((), (2,), (3,), (4,), (2, 2), (3, 3), (4, 4)):
        raise GraphError("expected an array, or one number, vector or matrix", key="inputs.value")
    count = 1 if domain == "whole" else geometry.count(domain)
    if count is None:
        raise GraphError(f"the geometry has no {domain}s to give the value to", hint='wire some, or use domain "whole"')
    # Wires do not say how wide a single number is, so it gets the kernel language's usual type.
    if element.dtype.kind == "f" and element.ndim < 2:
        with np.errstate(over="ignore"):
            element = element.astype(np.float32)
    elif element.ndim == 2:
        element = element.astype(np.float64)
    elif element.dtype.kind == "i" and np.array_equal(element, element.astype(np.int32)):
        element = element.astype(np.int32)
    array = context.empty(count, wp.from_numpy(element[np.newaxis]).dtype)
    array.numpy()[...] = element
    return array
