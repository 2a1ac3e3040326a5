"""Add or replace one attribute of a bundle; the others pass through uncopied."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import deformed, realized, with_models_changed


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    if inputs.value is None:
        raise GraphError("there is nothing to set", hint="wire an array or a value to it", key="inputs.value")
    geometry, name, domain, values = inputs.geometry, inputs.name, inputs.domain, inputs.value
    if isinstance(values, wp.Volume):
        outputs.geometry = geometry.with_components(volumes={**geometry.volumes, name: values})
        return
    is_text = isinstance(values, tuple) and bool(values) and isinstance(values[0], str)
    if isinstance(values, wp.array) or is_text:
        geometry = realized(geometry) if domain != "whole" else geometry
    elif domain != "whole" and geometry.instances:
        outputs.geometry = with_models_changed(
            geometry,
            lambda each: _set(each, inputs, _spread(values, each, domain, context)) if each.count(domain) else each,
        )
        return
    else:
        values = _spread(values, geometry, domain, context)
    outputs.geometry = _set(geometry, inputs, values)


def _set(geometry: Bundle, inputs: Inputs, values: Any) -> Bundle:
    if (inputs.name, inputs.domain) == ("points", "point"):
        return deformed(geometry, values)
    return geometry.with_attribute(inputs.name, values, inputs.domain)


def gradient(inputs: Inputs, weights: dict[str, Any], context: Context) -> dict[str, Any]:
    return {"value": weights["geometry"][inputs.name].sum(axis=0)}


def _spread(value: Any, geometry: Bundle, domain: str, context: Context) -> Any:
    """One value for every element of the domain."""
    count = 1 if domain == "whole" else geometry.count(domain)
    if isinstance(value, str) and count is not None:
        return np.full(count, value, object)
    try:
        element = np.asarray(None if isinstance(value, Bundle) else value)
    except ValueError:
        element = np.asarray(None)
    if element.dtype.kind not in "biuf" or element.shape not in ((), (2,), (3,), (4,), (2, 2), (3, 3), (4, 4)):
        raise GraphError("expected an array, or one number, vector, matrix or string", key="inputs.value")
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
