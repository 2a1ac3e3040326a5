"""Changing the type of an array's numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from treadle.memory.array import array
from treadle.memory.base import AnyArray
from treadle.memory.creation import clone, empty, zeros
from treadle.memory.elements import element_type, is_complex, numpy_type
from treadle.memory.shapes import ArrayError
from treadle.types.composites import composite_type
from treadle.types.patterns import type_name
from treadle.types.scalars import is_scalar_type


def scalars_of(source: AnyArray) -> array:
    """Every number in row-major order; a view, if `source` is plain and either contiguous or a line of scalars."""
    if not hasattr(source.dtype, "_scalar_"):
        raise ArrayError(f"this needs an array of numbers, vectors or matrices, not of {type_name(source.dtype)}")
    if isinstance(source, array) and source.ndim == 1 and is_scalar_type(source.dtype):
        return source
    return source.contiguous().flatten().view(source.dtype._scalar_).flatten()


def cast_into(target: array, source: array) -> None:
    """Both are 1-D arrays of scalars, of one length."""
    from treadle.algorithms.kernels.moving import cast_scalars  # Kernels are built on arrays.
    from treadle.runtime.launch import launch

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


def result_type(*arrays_and_types: Any) -> Any:
    """The type that holds values of all these arrays and types, by NumPy's rules. Python's numbers adapt."""
    numbers = [each for each in arrays_and_types if type(each) in (bool, int, float, complex)]
    kinds = [
        element_type(each.dtype if isinstance(each, AnyArray | np.ndarray | np.generic) else each)
        for each in arrays_and_types
        if type(each) not in (bool, int, float, complex)
    ]
    shapes = {(kind._family_, kind._shape_) for kind in kinds if kind._shape_ and not is_complex(kind)}
    if kinds and len(shapes) < 2 and all(hasattr(kind, "_scalar_") for kind in kinds):
        common = element_type(np.result_type(*map(numpy_type, kinds), *numbers))
        if not shapes:
            return common
        if not is_complex(common):
            return composite_type(*shapes.pop(), common)
    raise ArrayError(f"these types have no common one: {', '.join(map(type_name, kinds)) or 'none was given'}")
