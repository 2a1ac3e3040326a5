"""Between the values on wires and the plain arrays that the formats work with."""

from __future__ import annotations

from typing import cast

import numpy as np

import treadle as wp
from treadle_nodes.formats.geometry import Array, Attribute, Domain, Geometry, Unfit, checked
from treadle_ogn import Bundle


def as_bundle(geometry: Geometry) -> Bundle:
    arrays = {name: _as_kernel_array(values) for name, (values, _) in geometry.items()}
    return Bundle(arrays, {name: domain for name, (_, domain) in geometry.items()})


def _as_kernel_array(values: Array) -> wp.array:
    """One element for each row, however wide, so that a kernel reads an attribute with one index."""
    values = np.ascontiguousarray(values)
    element = getattr(wp, values.dtype.name)
    if values.ndim == 2:
        element = wp.types.vector(values.shape[1], element)
    elif values.ndim == 3:
        element = wp.types.matrix(values.shape[1:], element)
    return wp.array(values, dtype=element, copy=False)


def as_numpy(value: object) -> Array:
    if isinstance(value, Bundle):
        raise Unfit("geometry has several arrays; save it as .npz, or in a geometry format such as .usdc")
    values = np.asarray(value.numpy() if isinstance(value, wp.array) else value)
    if values.dtype.hasobject:
        raise Unfit("the output has no value" if value is None else f"a {type(value).__name__} cannot be saved")
    return values


def is_geometry(value: object) -> bool:
    """Whether a value is a bundle or a list of 3-vectors."""
    is_points = isinstance(value, wp.array) and value.ndim == 1 and value.dtype._shape_ == (3,)
    return is_points or isinstance(value, Bundle)


def as_geometry(value: object) -> Geometry:
    """A bundle as sound geometry, or a list of 3-vectors as a point cloud."""
    if isinstance(value, Bundle):
        return checked({name: Attribute(value[name].numpy(), cast(Domain, value.domain(name))) for name in value})
    values = as_numpy(value)
    if values.shape[1:] != (3,) or values.dtype.kind not in "iuf":
        raise Unfit(f"this format holds geometry or a list of 3-vectors, not {describe(value)}; use .npy")
    return checked({"points": Attribute(values, "point")})


def describe(value: object) -> str:
    if isinstance(value, Bundle | wp.Volume):
        return "geometry" if isinstance(value, Bundle) else "a volume"
    shape = value.shape if isinstance(value, wp.array | np.ndarray) else ()
    return f"an array of shape {tuple(shape)}" if shape else "a single value"
