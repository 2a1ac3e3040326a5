"""Between Python values, NumPy data and an array's elements."""

from __future__ import annotations

import ctypes
import math
from functools import lru_cache
from typing import Any

import numpy as np

from treadle.base.errors import ArrayError
from treadle.memory.host_memory import HostArray
from treadle.types.annotations import canonical
from treadle.types.composites import CompositeBase
from treadle.types.layout import layout_of
from treadle.types.nesting import as_numpy, first_item, map_items
from treadle.types.patterns import is_generic, type_name
from treadle.types.scalars import ScalarBase, bfloat16, to_stored
from treadle.types.structs import StructBase, coerce, is_struct_type


def element_type(dtype: Any) -> Any:
    return _element_class(dtype) if isinstance(dtype, type) else _element_class.__wrapped__(dtype)


@lru_cache(maxsize=1024)
def _element_class(dtype: Any) -> Any:
    kind = canonical(dtype)
    if not isinstance(kind, type) or is_generic(kind):
        raise ArrayError(f"an array cannot hold elements of type {type_name(kind)}")
    return kind


def is_complex(dtype: Any) -> bool:
    return getattr(dtype, "_family_", None) == "complex"


def numpy_type(dtype: Any) -> np.dtype[Any]:
    """What `numpy()` gives for an array of this type."""
    if is_complex(dtype):
        return np.dtype(f"c{layout_of(dtype).size}")
    return layout_of(dtype).numpy.base


def infer_element_type(data: Any) -> Any:
    first = first_item(data)
    if isinstance(first, ScalarBase | CompositeBase | StructBase):
        return canonical(type(first))
    numpy = np.asarray(data).dtype.newbyteorder("=")
    try:
        return bfloat16 if numpy.name == "bfloat16" else canonical(numpy)
    except TypeError:
        raise ArrayError(f"an array cannot hold NumPy's {numpy}; give a dtype") from None


def as_elements(data: Any, dtype: Any) -> HostArray:
    """`data` in NumPy with the element's own axes last; a view of it where that is possible."""
    if is_struct_type(dtype):
        return np.atleast_1d(_as_records(data, dtype))
    if is_complex(dtype):
        numbers = map_items(data, lambda item: complex(*item._items_) if isinstance(item, CompositeBase) else item)
        parts: HostArray = np.atleast_1d(np.asarray(numbers, numpy_type(dtype)))[..., np.newaxis]
        return parts.view(layout_of(dtype).numpy.base)
    if isinstance(data, np.ndarray) and data.dtype.kind == "c":
        raise ArrayError(f"complex numbers do not fit in elements of type {type_name(dtype)}")
    try:
        host = np.atleast_1d(
            _as_bfloats(data) if dtype._scalar_ is bfloat16 else as_numpy(data, dtype._scalar_._numpy_)
        )
    except OverflowError as error:
        raise ArrayError(f"this data does not fit in elements of type {type_name(dtype)}: {error}") from None
    inner = dtype._shape_
    if not inner or host.shape[-len(inner) :] == inner:
        return host if host.ndim > len(inner) else host[np.newaxis]
    if host.ndim > 1 and host.shape[-1] == dtype._length_:
        return host.reshape(*host.shape[:-1], *inner)
    if host.size % dtype._length_ == 0 and (host.ndim == 1 or host.size == 0 or host.shape[-1] == 1):
        return host.reshape(-1, *inner)
    if host.shape[-1] % dtype._length_ == 0:
        return host.reshape(*host.shape[:-1], -1, *inner)
    raise ArrayError(f"data of shape {host.shape} does not divide into elements of type {type_name(dtype)}")


def _as_bfloats(data: Any) -> HostArray:
    """A NumPy array of uint16, as `numpy()` gives, holds their bits. So does one of ml_dtypes' bfloat16."""
    if isinstance(data, np.ndarray) and data.dtype.name in ("uint16", "bfloat16"):
        return data.view(np.uint16)
    return to_stored(as_numpy(data, np.float64), bfloat16)


def _as_records(data: Any, dtype: Any) -> HostArray:
    numpy = layout_of(dtype).numpy
    if not isinstance(data, np.ndarray):
        return np.array(map_items(data, lambda item: StructBase.numpy_value(coerce(item, dtype))), numpy)
    if data.dtype.names != numpy.names:
        raise ArrayError(f"NumPy data for {type_name(dtype)} needs the type that its numpy_dtype() gives")
    return np.asarray(data, numpy)


def one_element(value: Any, dtype: Any) -> HostArray:
    """One number stands for all the components of a vector or matrix."""
    element: HostArray = as_elements([coerce(value, dtype)], dtype)[0, ...]
    return element


def has_packed_elements(host: HostArray, dtype: Any) -> bool:
    """Whether kernels can use this memory as it lies."""
    flags = host.flags
    if flags.c_contiguous or not dtype._shape_:
        return flags.aligned
    return flags.aligned and bool(host[(0,) * (host.ndim - len(dtype._shape_))].flags.c_contiguous)


def shown(host: HostArray, dtype: Any) -> HostArray:
    """A new view of elements as users see them: the two parts of a complex number are one."""
    return host.view(numpy_type(dtype))[..., 0] if is_complex(dtype) else host.view()


def ctypes_type(numpy: np.dtype[Any]) -> Any:
    if numpy.shape:
        numbers = ctypes_type(numpy.base) * math.prod(numpy.shape)
        return type("Components", (numbers,), {"__iter__": lambda self: iter(self[:])})
    if numpy.names is not None:
        return type("Record", (ctypes.Structure,), {"_fields_": [(n, ctypes_type(numpy[n])) for n in numpy.names]})
    return ctypes.c_uint16 if numpy == np.float16 else np.ctypeslib.as_ctypes_type(numpy)
