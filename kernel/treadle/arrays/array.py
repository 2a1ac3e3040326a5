"""The array class, and its spellings as an annotation."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from treadle.arrays.memory import HostArray, address_of, allocate, check_axes
from treadle.devices import Device, get_device
from treadle.types.annotations import canonical
from treadle.types.composites import CompositeBase
from treadle.types.layout import layout_of
from treadle.types.patterns import ArrayType, is_generic, type_name
from treadle.types.scalars import SCALAR_OF_NUMPY, ScalarBase
from treadle.types.structs import StructBase, coerce, is_struct_type

MOST_DIMENSIONS = 4


def as_shape(shape: Any) -> tuple[int, ...]:
    sizes = tuple(map(operator.index, shape)) if hasattr(shape, "__iter__") else (operator.index(shape),)
    if min(sizes, default=0) < 0:
        raise ValueError(f"a shape cannot have a negative size: {sizes}")
    return sizes


def element_type(dtype: Any) -> Any:
    kind = canonical(dtype)
    if is_generic(kind) or not isinstance(kind, type):
        raise TypeError(f"an array cannot hold elements of type {type_name(kind)}")
    return kind


def _infer_element_type(data: Any) -> Any:
    first = data
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if isinstance(first, ScalarBase | CompositeBase | StructBase):
        return canonical(type(first))
    numpy = np.asarray(data).dtype.newbyteorder("=")
    if numpy not in SCALAR_OF_NUMPY:
        raise TypeError(f"an array cannot hold NumPy's {numpy}; give a dtype")
    return SCALAR_OF_NUMPY[numpy]


def _struct_records(data: Any) -> Any:
    return data.numpy_value() if isinstance(data, StructBase) else [_struct_records(item) for item in data]


def _as_elements(data: Any, dtype: Any) -> HostArray:
    """`data` in NumPy with the element's own axes last; a view of it where that is possible."""
    if is_struct_type(dtype):
        records = data if isinstance(data, np.ndarray) else _struct_records(data)
        return np.atleast_1d(np.asarray(records, layout_of(dtype).numpy))
    host = np.atleast_1d(np.asarray(data, dtype._scalar_._numpy_))
    inner = dtype._shape_
    if not inner or host.shape[-len(inner) :] == inner:
        return host if host.ndim > len(inner) else host[np.newaxis]
    if host.ndim > 1 and host.shape[-1] == dtype._length_:
        return host.reshape(*host.shape[:-1], *inner)
    if host.size == 0 or (host.ndim == 1 and host.size % dtype._length_ == 0):
        return host.reshape(-1, *inner)
    raise ValueError(f"data of shape {host.shape} does not divide into elements of type {type_name(dtype)}")


def _has_packed_elements(host: HostArray, dtype: Any) -> bool:
    if host.size == 0 or not dtype._shape_:
        return host.flags.aligned
    return host.flags.aligned and bool(host[(0,) * (host.ndim - len(dtype._shape_))].flags.c_contiguous)


class array:
    """Elements of one kernel type, in one to four dimensions, on a device.

    `data` is copied unless `copy` is false, which shares a NumPy array's memory where its type and layout allow.
    With neither data nor a shape the result is empty, and serves as an annotation.
    """

    dtype: Any
    ndim: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """Bytes from one element to the next, along each axis."""
    size: int
    ptr: int
    device: Device

    def __init__(
        self,
        data: Any = None,
        dtype: Any = Any,
        shape: Any = None,
        *,
        device: Device | str | None = None,
        copy: bool = True,
        ndim: int | None = None,
    ) -> None:
        self.device = get_device(device)
        if data is not None:
            self._take(data, dtype, shape, copy)
        elif shape is not None:
            kind = element_type(float if dtype is Any else dtype)
            self._adopt(allocate(as_shape(shape), layout_of(kind).numpy, zeroed=True), kind)
        else:
            self._annotate(canonical(dtype), 1 if ndim is None else ndim)
        if ndim is not None and ndim != self.ndim:
            raise ValueError(f"an array of shape {self.shape} does not have {ndim} dimensions")

    def _take(self, data: Any, dtype: Any, shape: Any, copy: bool) -> None:
        if isinstance(data, array):
            data, dtype = data.numpy(), data.dtype if dtype is Any else dtype
        kind = _infer_element_type(data) if dtype is Any else element_type(dtype)
        host = _as_elements(data, kind)
        if shape is not None:
            host = host.reshape(*as_shape(shape), *kind._shape_)
        if copy or not _has_packed_elements(host, kind):
            source, host = host, allocate(host.shape, host.dtype, zeroed=False)
            host[...] = source
        self._adopt(host, kind)

    def _annotate(self, dtype: Any, ndim: int) -> None:
        _check_rank(ndim)
        if isinstance(dtype, ArrayType | tuple):
            raise TypeError(f"an array cannot hold elements of type {type_name(dtype)}")
        stored = canonical(float) if is_generic(dtype) else dtype
        self._adopt(np.empty((0,) * ndim, layout_of(stored).numpy), stored)
        self.dtype, self._array_type_ = dtype, ArrayType(dtype, ndim)

    def _adopt(self, host: HostArray, dtype: Any) -> None:
        self.dtype = dtype
        self.ndim = host.ndim - len(dtype._shape_)
        _check_rank(self.ndim)
        self.shape, self.strides = host.shape[: self.ndim], host.strides[: self.ndim]
        check_axes(self.shape)
        self.size = math.prod(self.shape)
        self.ptr = address_of(host)
        self._host = host
        self._array_type_ = ArrayType(dtype, self.ndim)
        element_size = layout_of(dtype).size
        # A launch reads these, so they are worked out once.
        self._read_only = not host.flags.writeable
        self._strided = self.size > 0 and self.shape[-1] > 1 and self.strides[-1] != element_size
        self._reach = element_size + sum(abs(step) * (n - 1) for step, n in zip(self.strides, self.shape, strict=True))
        self._fields = (self.ptr, *self.strides, *self.shape)

    @classmethod
    def _wrap(cls, host: HostArray, dtype: Any, device: Device) -> array:
        wrapped = cls.__new__(cls)
        wrapped.device = device
        wrapped._adopt(host, dtype)
        return wrapped

    def __class_getitem__(cls, dtype: Any) -> ArrayType:
        return array1d[dtype]

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"array(shape={self.shape}, dtype={type_name(self.dtype)}, device={self.device!r})"

    def __str__(self) -> str:
        return str(self._host)

    def __reduce__(self) -> tuple[Any, ...]:
        return array, (self._host, self.dtype)  # A copy must not keep this array's address.

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self._host.__array_interface__

    @property
    def is_contiguous(self) -> bool:
        return self._host.flags.c_contiguous

    def numpy(self) -> HostArray:
        """The elements in NumPy, with a vector's or matrix's own axes last. On the CPU nothing is copied."""
        return self._host.view()

    def zero_(self) -> None:
        """Set every element to zero."""
        self._host[...] = np.zeros((), self._host.dtype)

    def fill_(self, value: Any) -> None:
        """Set every element to `value`. One number fills all the components of a vector or matrix."""
        self._host[...] = _as_elements([coerce(value, self.dtype)], self.dtype)[0]

    def assign(self, source: Any) -> None:
        """Copy in the elements of an array, NumPy array or list of the same size."""
        if isinstance(source, array) and source.dtype is not self.dtype:
            raise TypeError(f"cannot assign {type_name(source.dtype)} elements to an array of {type_name(self.dtype)}")
        elements = _as_elements(source.numpy() if isinstance(source, array) else source, self.dtype)
        if elements.size != self._host.size:
            raise ValueError(f"cannot assign data of shape {elements.shape} to an array of shape {self.shape}")
        self._host[...] = elements.reshape(self._host.shape)

    def to(self, device: Device | str | None) -> array:
        """This array if it is on `device`, else a copy there."""
        return self if get_device(device) is self.device else array(self, device=device)


def _check_rank(ndim: int) -> None:
    if not 1 <= ndim <= MOST_DIMENSIONS:
        raise ValueError(f"an array has from 1 to {MOST_DIMENSIONS} dimensions, not {ndim}")


class ArrayOfRank:
    """`array2d(dtype=T)` and `array2d[T]` both mean `array(dtype=T, ndim=2)`."""

    def __init__(self, ndim: int) -> None:
        self._array_type_ = ArrayType(Any, ndim)

    def __call__(self, *arguments: Any, **options: Any) -> array:
        return array(*arguments, **{**options, "ndim": self._array_type_.ndim})

    def __getitem__(self, dtype: Any) -> ArrayType:
        return self(dtype=dtype)._array_type_


array1d, array2d, array3d, array4d = map(ArrayOfRank, (1, 2, 3, 4))
