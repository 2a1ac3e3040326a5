"""Making arrays. `order` is 'C' for row-major or 'F' for column-major, and `n` is an old name for `shape`."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from treadle.base.errors import ArrayError
from treadle.memory.any_array import AnyArray
from treadle.memory.array import array, supplied
from treadle.memory.copying import copy
from treadle.memory.devices import Device, get_device
from treadle.memory.elements import element_type, infer_element_type, is_complex, one_element
from treadle.memory.host_memory import HostArray
from treadle.memory.shapes import as_shape
from treadle.types.composites import shaped
from treadle.types.nesting import as_numpy
from treadle.types.scalars import SCALAR_OF_PYTHON
from treadle.types.structs import type_of

Where: TypeAlias = Device | str | None


def _sizes(shape: Any, n: int | None) -> tuple[int, ...]:
    return as_shape(n if n is not None else 0 if shape is None else shape)


def _with_grad(made: array, requires_grad: bool, retain_grad: bool) -> array:
    if requires_grad:
        made.requires_grad = True
    if retain_grad:
        made.retain_grad = True
    return made


def zeros(
    shape: Any = 0,
    dtype: Any = float,
    device: Where = None,
    requires_grad: bool = False,
    pinned: bool = False,
    retain_grad: bool = False,
    *,
    order: str = "C",
    n: int | None = None,
) -> array:
    """A new array of zeros."""
    made = array._new(element_type(dtype), _sizes(shape, n), get_device(device), order, zeroed=True, pinned=pinned)
    return _with_grad(made, requires_grad, retain_grad)


def empty(
    shape: Any = 0,
    dtype: Any = float,
    device: Where = None,
    requires_grad: bool = False,
    pinned: bool = False,
    retain_grad: bool = False,
    *,
    order: str = "C",
    n: int | None = None,
) -> array:
    """A new array whose elements may hold anything."""
    made = array._new(element_type(dtype), _sizes(shape, n), get_device(device), order, pinned=pinned)
    return _with_grad(made, requires_grad, retain_grad)


def full(
    shape: Any = 0,
    value: Any = 0,
    dtype: Any = Any,
    device: Where = None,
    requires_grad: bool = False,
    pinned: bool = False,
    retain_grad: bool = False,
    *,
    order: str = "C",
    n: int | None = None,
) -> array:
    """A new array of `value`, by default of that value's type. A list is a vector, and a list of lists a matrix."""
    kind = _type_of_fill(value) if dtype is Any or dtype is None else dtype
    made = empty(shape, kind, device, requires_grad, pinned, retain_grad, order=order, n=n)
    element = one_element(value, made.dtype)
    if made._held is not None:
        made._held.add_described(element, made.dtype)
    made._upload(element)
    return made


def _type_of_fill(value: Any) -> Any:
    if not isinstance(value, list | tuple | np.ndarray):
        return type_of(value)
    host = as_numpy(value)
    if host.ndim not in (1, 2) or host.size == 0:
        raise ArrayError(f"a value of shape {host.shape} is neither a vector nor a matrix")
    first = value[0] if host.ndim == 1 else value[0][0]
    return shaped(host.shape, SCALAR_OF_PYTHON[type(host.item(0))] if type(first) in (int, float) else type_of(first))


def ones(
    shape: Any = 0,
    dtype: Any = float,
    device: Where = None,
    requires_grad: bool = False,
    pinned: bool = False,
    retain_grad: bool = False,
    *,
    order: str = "C",
    n: int | None = None,
) -> array:
    """A new array in which every component is one."""
    return full(shape, 1, dtype, device, requires_grad, pinned, retain_grad, order=order, n=n)


def _like(
    src: AnyArray, device: Where, requires_grad: bool | None, pinned: bool | None
) -> tuple[Any, Where, bool, bool]:
    if not isinstance(src, AnyArray):
        raise ArrayError(f"expected an array, not {type(src).__name__}")
    requires_grad = src.requires_grad if requires_grad is None else requires_grad
    return src.dtype, device or src.device, requires_grad, getattr(src, "pinned", False) if pinned is None else pinned


def zeros_like(
    src: AnyArray,
    device: Where = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> array:
    """Zeros with the shape, type and options of `src`."""
    options = _like(src, device, requires_grad, pinned)
    return zeros(src.shape, *options, retain_grad=retain_grad)


def empty_like(
    src: AnyArray,
    device: Where = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> array:
    """An unset array with the shape, type and options of `src`."""
    options = _like(src, device, requires_grad, pinned)
    return empty(src.shape, *options, retain_grad=retain_grad)


def full_like(
    src: AnyArray,
    value: Any,
    device: Where = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> array:
    """An array of `value` with the shape, type and options of `src`."""
    options = _like(src, device, requires_grad, pinned)
    return full(src.shape, value, *options, retain_grad=retain_grad)


def ones_like(
    src: AnyArray,
    device: Where = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> array:
    """Ones with the shape, type and options of `src`."""
    return full_like(src, 1, device, requires_grad, pinned, retain_grad)


def clone(
    src: AnyArray,
    device: Where = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> array:
    """A contiguous copy of `src`."""
    made = empty_like(src, device, requires_grad, pinned, retain_grad)
    copy(made, src)
    return made


def from_numpy(
    arr: HostArray,
    dtype: Any = None,
    shape: Any = None,
    device: Where = None,
    requires_grad: bool = False,
    retain_grad: bool = False,
) -> array:
    """A copy of a NumPy array. With no dtype, a second axis makes vectors and a third makes matrices."""
    if dtype is None:
        dtype = infer_element_type(arr)
        if arr.ndim in (2, 3) and not is_complex(dtype):
            dtype = shaped(arr.shape[1:], dtype)
    return array(arr, dtype, shape, device=device, requires_grad=requires_grad, retain_grad=retain_grad)


def from_ptr(ptr: int, length: int, dtype: Any = None, shape: Any = None, device: Where = None) -> array:
    """`length` elements, or a shape of them, in memory that the caller keeps alive."""
    return array(None, Any if dtype is None else dtype, length if shape is None else shape, ptr=ptr, device=device)


def asarray(data: Any, dtype: Any = None, device: Where = None) -> array:
    """`data` as an array, which shares its memory unless the type or the device must change."""
    if device is None and not isinstance(data, AnyArray) and hasattr(data, "__cuda_array_interface__"):
        data = supplied.from_cuda_interface(data)
        return array(data, Any if dtype is None else dtype, device=data.device, copy=False)
    if isinstance(data, AnyArray):
        found = data if isinstance(data, array) else data.contiguous()
        found = found if dtype is None or element_type(dtype) is found.dtype else found.astype(dtype)
        return found.to(device or found.device)
    is_number = isinstance(data, int | float | complex) or getattr(data, "ndim", None) == 0
    return array(data, Any if dtype is None else dtype, () if is_number else None, device=device, copy=False)
