"""Making and copying arrays."""

from __future__ import annotations

from typing import Any

from treadle.arrays.array import array, as_shape, element_type
from treadle.arrays.memory import HostArray, allocate
from treadle.devices import Device, get_device
from treadle.types.composites import shaped
from treadle.types.layout import layout_of
from treadle.types.patterns import type_name
from treadle.types.structs import type_of


def zeros(shape: Any = 0, dtype: Any = float, device: Device | str | None = None) -> array:
    """A new array of zeros."""
    return array(dtype=dtype, shape=shape, device=device)


def empty(shape: Any = 0, dtype: Any = float, device: Device | str | None = None) -> array:
    """A new array whose elements may hold anything."""
    kind = element_type(dtype)
    element = layout_of(kind).numpy
    # A struct may hold an array's address, which must never be garbage.
    return array._wrap(allocate(as_shape(shape), element, zeroed=bool(element.names)), kind, get_device(device))


def full(shape: Any = 0, value: Any = 0, dtype: Any = Any, device: Device | str | None = None) -> array:
    """A new array of `value`, by default of that value's type."""
    filled = empty(shape, type_of(value) if dtype is Any else dtype, device)
    filled.fill_(value)
    return filled


def ones(shape: Any = 0, dtype: Any = float, device: Device | str | None = None) -> array:
    """A new array in which every component is one."""
    return full(shape, 1, dtype, device)


def zeros_like(src: array, device: Device | str | None = None) -> array:
    """Zeros with the shape and type of `src`."""
    return zeros(src.shape, src.dtype, device or src.device)


def empty_like(src: array, device: Device | str | None = None) -> array:
    """An unset array with the shape and type of `src`."""
    return empty(src.shape, src.dtype, device or src.device)


def full_like(src: array, value: Any, device: Device | str | None = None) -> array:
    """An array of `value` with the shape and type of `src`."""
    return full(src.shape, value, src.dtype, device or src.device)


def ones_like(src: array, device: Device | str | None = None) -> array:
    """Ones with the shape and type of `src`."""
    return full_like(src, 1, device)


def clone(src: array, device: Device | str | None = None) -> array:
    """A contiguous copy of `src`."""
    return array(src, device=device or src.device)


def from_numpy(arr: HostArray, dtype: Any = None, shape: Any = None, device: Device | str | None = None) -> array:
    """A copy of a NumPy array. With no dtype, a second axis makes vectors and a third makes matrices."""
    if dtype is None:
        dtype = element_type(arr.dtype)
        if arr.ndim in (2, 3):
            dtype = shaped(arr.shape[1:], dtype)
    return array(arr, dtype, shape, device=device)


def copy(dest: array, src: array, dest_offset: int = 0, src_offset: int = 0, count: int = 0) -> None:
    """Copy `count` elements, or all of `src`. Offsets count elements in row-major order."""
    if dest.dtype is not src.dtype:
        raise TypeError(f"cannot copy {type_name(src.dtype)} elements into an array of {type_name(dest.dtype)}")
    count = count or src.size - src_offset
    if min(dest_offset, src_offset, count) < 0 or src_offset + count > src.size or dest_offset + count > dest.size:
        raise ValueError(
            f"cannot copy {count} elements from offset {src_offset} of {src.size} to {dest_offset} of {dest.size}"
        )
    if count == src.size and src.shape == dest.shape:
        dest.numpy()[...] = src.numpy()
    elif dest.is_contiguous or dest.ndim == 1:
        source, target = (side.numpy().reshape(side.size, *side.dtype._shape_) for side in (src, dest))
        target[dest_offset : dest_offset + count] = source[src_offset : src_offset + count]
    else:
        raise ValueError(f"a view with gaps takes only a whole array of its own shape, {dest.shape}")
