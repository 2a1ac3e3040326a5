"""Questions about types, for generic code in plain Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from treadle.types import aliases, scalars
from treadle.types.annotations import canonical
from treadle.types.array_annotations import ArrayClass
from treadle.types.composites import is_composite_type
from treadle.types.layout import layout_of
from treadle.types.patterns import ArrayType, TileType, type_name
from treadle.types.structs import is_struct_type

int_types, float_types = scalars.INTEGER_TYPES, scalars.FLOAT_TYPES
scalar_types = (*int_types, *float_types)
non_atomic_types = (scalars.int8, scalars.uint8, scalars.int16, scalars.uint16, scalars.int64)
"""Those that Warp 1.5 cannot update atomically. Treadle can."""
vector_types = tuple(
    dict.fromkeys(kind for kind in vars(aliases).values() if is_composite_type(kind) and kind._family_ != "complex")
)
np_dtype_to_warp_type: dict[Any, Any] = {
    key: scalar for numpy, scalar in scalars.SCALAR_OF_NUMPY.items() for key in (numpy, numpy.type)
}
warp_type_to_np_dtype: dict[Any, Any] = {
    scalar: scalar._numpy_.type for scalar in scalars.SCALAR_TYPES + scalars.HALF_TYPES
}
_COMPLEX_OF_NUMPY: dict[Any, Any] = {np.complex64: aliases.complex64, np.complex128: aliases.complex128}


def dtype_from_numpy(numpy_dtype: Any) -> Any:
    """The type that stands for a NumPy type of numbers."""
    numpy = np.dtype(numpy_dtype)
    found = scalars.SCALAR_OF_NUMPY.get(numpy) or _COMPLEX_OF_NUMPY.get(numpy.type)
    if found is None:
        raise TypeError(f"kernels have no type for NumPy's {numpy}")
    return found


def dtype_to_numpy(dtype: Any) -> Any:
    """The NumPy type that stands for a scalar or complex type."""
    kind = canonical(dtype)
    found = (warp_type_to_np_dtype | {ours: numpy for numpy, ours in _COMPLEX_OF_NUMPY.items()}).get(kind)
    if found is None:
        raise TypeError(f"NumPy has no type for {type_name(kind)}")
    return found


def _known(dtype: Any) -> Any:
    try:
        return canonical(dtype)
    except TypeError:
        return dtype


def types_equal(a: Any, b: Any) -> bool:
    """Whether two annotations name one type, as `float` and `float32` do."""
    return bool(_known(a) == _known(b))


def type_size(dtype: Any) -> int:
    """How many components a type has; 1 for a scalar."""
    return int(getattr(canonical(dtype), "_length_", 1))


type_length = type_size


def type_size_in_bytes(dtype: Any) -> int:
    """The size of one element of an array of this type."""
    return layout_of(canonical(dtype)).size


def type_scalar_type(dtype: Any) -> Any:
    """The type of a type's components; a scalar type is its own."""
    return getattr(canonical(dtype), "_scalar_", dtype)


def type_repr(dtype: Any) -> str:
    """A type's name, as messages show it."""
    return type_name(_known(dtype))


def type_is_int(dtype: Any) -> bool:
    return _known(dtype) in int_types


def type_is_float(dtype: Any) -> bool:
    return _known(dtype) in (*float_types, scalars.bfloat16)


def type_is_scalar(dtype: Any) -> bool:
    return type_is_int(dtype) or type_is_float(dtype)


def type_is_vector(dtype: Any) -> bool:
    return getattr(dtype, "_family_", None) == "vector"


def type_is_matrix(dtype: Any) -> bool:
    return getattr(dtype, "_family_", None) == "matrix"


def type_is_quaternion(dtype: Any) -> bool:
    return getattr(dtype, "_family_", None) == "quaternion"


def type_is_transformation(dtype: Any) -> bool:
    return getattr(dtype, "_family_", None) == "transform"


def type_is_struct(dtype: Any) -> bool:
    return is_struct_type(dtype)


def type_is_array(dtype: Any) -> bool:
    """Whether this is a class of arrays, such as `array` or `indexedarray`."""
    return isinstance(dtype, type) and issubclass(dtype, ArrayClass)


def type_is_tile(dtype: Any) -> bool:
    """Whether this is `tile`, or the class of the annotations that it makes."""
    return getattr(dtype, "_makes_", dtype) is TileType


def type_is_composite(dtype: Any) -> bool:
    return is_composite_type(dtype)


def type_is_value(dtype: Any) -> bool:
    return scalars.is_scalar_type(_known(dtype)) or is_composite_type(dtype)


def is_array(x: Any) -> bool:
    """Whether this is an array of any kind, or the annotation of one."""
    return isinstance(x, ArrayType) or isinstance(getattr(x, "_array_type_", None), ArrayType)


def is_tile(x: Any) -> bool:
    """Whether this is the annotation of a tile."""
    return isinstance(x, TileType)


def _of_a_value(question: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda x: question(type(x))


is_int, is_float, is_scalar = map(_of_a_value, (type_is_int, type_is_float, type_is_scalar))
is_vector, is_matrix, is_quaternion = map(_of_a_value, (type_is_vector, type_is_matrix, type_is_quaternion))
is_transformation, is_composite = map(_of_a_value, (type_is_transformation, type_is_composite))
is_value, is_struct = map(_of_a_value, (type_is_value, type_is_struct))
