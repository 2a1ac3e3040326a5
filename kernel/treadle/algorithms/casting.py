"""Changing the type of an array's numbers."""

from __future__ import annotations

from typing import Any

from treadle.base.errors import ArrayError
from treadle.memory.array import array
from treadle.memory.creation import clone, empty, zeros
from treadle.memory.elements import element_type, is_complex
from treadle.memory.number_types import scalars_of
from treadle.runtime.launch import launch
from treadle.types.composites import composite_type
from treadle.types.patterns import type_name
from treadle.types.scalars import is_scalar_type


def cast_into(target: array, source: array) -> None:
    """Both are 1-D arrays of scalars, of one length."""
    from treadle.algorithms.kernels.moving import cast_scalars

    launch(cast_scalars, source.size, [source, target], device=source.device)


def astype(source: array, dtype: Any) -> array:
    old, kind = source.dtype, element_type(dtype)
    if old._shape_ and is_scalar_type(kind) and not is_complex(old):
        kind = composite_type(old._family_, old._shape_, kind)
    widens = is_complex(kind) and is_scalar_type(old)
    if kind is not old and (not hasattr(kind, "_scalar_") or (kind._shape_ != old._shape_ and not widens)):
        raise ArrayError(f"{type_name(old)} elements cannot be cast to {type_name(kind)}")
    if source.order == "F":
        return astype(source.transpose(), kind).transpose()
    if kind is old:
        return clone(source)
    wanted = source.requires_grad and kind._scalar_._kind_ == "f"
    made = (zeros if widens else empty)(source.shape, kind, source.device, wanted, source.pinned)
    cast_into(scalars_of(made)[:: 2 if widens else 1], scalars_of(source))
    return made
