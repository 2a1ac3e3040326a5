"""Checking the arrays that geometry is made from."""

from __future__ import annotations

from typing import Any

from treadle.base.errors import TreadleError
from treadle.memory.array import array
from treadle.memory.devices import Device
from treadle.types.patterns import ArrayType, type_name


class GeometryError(TreadleError, RuntimeError, TypeError, ValueError):
    """Geometry cannot be made from what was given: an array of the wrong kind, a bad face or a corrupt file."""


def checked_array(what: str, given: Any, dtype: Any, device: Device | None = None, ndim: int = 1) -> array:
    wanted = ArrayType(dtype, ndim)
    if not isinstance(given, array) or given._array_type_ != wanted:
        raise GeometryError(f"{what} must be an {wanted}, not {type_name(getattr(given, '_array_type_', type(given)))}")
    if device is not None and given.device != device:
        raise GeometryError(f"{what} must be on {device}, not {given.device}")
    return given
