"""Geometry that lies too far out for `float32` is measured from an origin near it."""

from __future__ import annotations

import numpy as np

import treadle as wp
from treadle_ogn.geometry.arrays import Array, typed
from treadle_ogn.geometry.bundle import Bundle

ORIGIN = "origin"


def origin_of(geometry: Bundle) -> Array | None:
    """What to add to its coordinates, if it has a single `vec3d` of that name on the whole."""
    array = geometry._arrays.get(ORIGIN)
    if array is None or array.dtype is not wp.vec3d or array.shape != (1,) or geometry.domain(ORIGIN) != "whole":
        return None
    origin: Array = array.numpy()[0]
    return origin


def with_origin(geometry: Bundle, origin: Array | None) -> Bundle:
    return geometry if origin is None else geometry.with_attribute(ORIGIN, typed(origin[None], wp.vec3d), "whole")


def shift_by(offset: Array) -> Array:
    """The 4 x 4 matrix of a move."""
    matrix = np.eye(4)
    matrix[:3, 3] = offset
    return matrix
