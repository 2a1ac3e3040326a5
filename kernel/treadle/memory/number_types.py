"""The numbers in an array, and the type that holds those of several."""

from __future__ import annotations

from typing import Any

import numpy as np

from treadle.base.errors import ArrayError
from treadle.memory.any_array import AnyArray
from treadle.memory.array import array
from treadle.memory.elements import element_type, is_complex, numpy_type
from treadle.types.composites import composite_type
from treadle.types.patterns import type_name
from treadle.types.scalars import bfloat16, float32, is_scalar_type


def scalars_of(source: AnyArray) -> array:
    """Every number in row-major order; a view, if `source` is plain and either contiguous or a line of scalars."""
    if not hasattr(source.dtype, "_scalar_"):
        raise ArrayError(f"this needs an array of numbers, vectors or matrices, not of {type_name(source.dtype)}")
    if isinstance(source, array) and source.ndim == 1 and is_scalar_type(source.dtype):
        return source
    plain: array = source.contiguous()
    return plain.flatten().view(source.dtype._scalar_).flatten()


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
        numpys = [np.dtype(np.float32) if kind._scalar_ is bfloat16 else numpy_type(kind) for kind in kinds]
        common = element_type(np.result_type(*numpys, *numbers))
        if common is float32 and all(kind._scalar_ is bfloat16 for kind in kinds):
            common = bfloat16
        if not shapes:
            return common
        if not is_complex(common):
            return composite_type(*shapes.pop(), common)
    raise ArrayError(f"these types have no common one: {', '.join(map(type_name, kinds)) or 'none was given'}")
