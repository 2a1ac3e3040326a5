"""Filling a new array from data that exists: lists, arrays of ours or of other libraries, and bare addresses."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from treadle.base import recording
from treadle.base.errors import ArrayError
from treadle.memory.any_array import AnyArray, holder_for
from treadle.memory.array import array, check_strides, supplied
from treadle.memory.elements import (
    as_elements,
    element_type,
    has_packed_elements,
    infer_element_type,
)
from treadle.memory.host_memory import HostArray, address_of
from treadle.memory.shapes import (
    Sizes,
    as_shape,
    as_sizes,
    byte_range,
    packed_strides,
    resolve_shape,
)
from treadle.types.layout import held_arrays, layout_of
from treadle.types.patterns import type_name
from treadle.types.scalars import bfloat16, from_stored


class _Lent:
    """Memory that someone else owns, to be given back when its last view dies."""

    def __init__(self, deleter: Callable[[int, int], None], address: int, capacity: int) -> None:
        weakref.finalize(self, deleter, address, capacity)


def _adopt(made: array, host: HostArray, dtype: Any) -> None:
    rank = host.ndim - len(dtype._shape_)
    owner = host.base if isinstance(host.base, np.ndarray) else host
    made._place(address_of(host), dtype, host.shape[:rank], host.strides[:rank], owner)
    vars(made).update(_read_only=not host.flags.writeable, _host=host.view())  # The caller may reshape theirs.


def take(made: array, data: Any, dtype: Any, shape: Any, strides: Any, copy: bool, order: str) -> None:
    if not isinstance(data, AnyArray) and hasattr(data, "__cuda_array_interface__"):
        data = supplied.from_cuda_interface(data)
    source = data if isinstance(data, AnyArray) else None
    on_gpus = isinstance(data, array) and data.device.is_cuda and made.device.is_cuda
    if on_gpus and strides is None and _take_on_gpu(made, data, dtype, shape, copy, order):
        return
    is_captured = made.device.is_cpu and recording.state.capture is not None
    if source is not None:
        if is_captured and copy:
            raise ArrayError("in a capture, copy an array with clone or astype, which each replay repeats")
        data, dtype = source.numpy(), source.dtype if dtype is Any else dtype
        scalars = [getattr(each, "_scalar_", None) for each in (source.dtype, element_type(dtype))]
        if bfloat16 in scalars and scalars[0] is not scalars[1]:
            data = from_stored(data, scalars[0]).astype(np.float64)
    elif hasattr(data, "__dlpack__") and not hasattr(data, "__array_interface__"):
        data = np.from_dlpack(data)
    kind = infer_element_type(data) if dtype is Any else element_type(dtype)
    host = as_elements(data, kind)
    if shape is None and source is not None and source.ndim == 0:
        shape = ()
    if strides is not None:
        host = _restrided(host, kind, shape, as_sizes(strides))
    elif shape is not None:
        host = host.reshape(resolve_shape(shape, math.prod(_outer_shape(host, kind))) + kind._shape_)
    if not copy and made.device.is_cpu and not held_arrays(kind) and has_packed_elements(host, kind):
        _adopt(made, host, kind)
        return
    made._allocate(kind, _outer_shape(host, kind), None, order, zeroed=False)
    if made._held is not None and source is not None and source._held is not None and source.dtype is kind:
        made._held.arrays |= source._held.arrays
    elif made._held is not None:
        made._held.add_described(host, kind)
    made.device._backend.upload(made, host)
    if is_captured:  # Tables that launches share are made here, and must be whole before any replay.
        made._host[...] = host


def _take_on_gpu(made: array, source: array, dtype: Any, shape: Any, copy: bool, order: str) -> bool:
    """Fill it from another GPU array with no trip through the host, and say whether that was possible."""
    kind = source.dtype if dtype is Any else element_type(dtype)
    if kind is not source.dtype and getattr(kind, "_scalar_", None) is not source.dtype:
        return False
    try:
        source = source.view(kind)
        source = source if shape is None else source.reshape(shape)
    except ArrayError:
        return False
    if copy or source.device is not made.device:
        made._allocate(kind, source.shape, None, order, zeroed=False)
        if made._held is not None and source._held is not None:
            made._held.arrays |= source._held.arrays
        made.device._backend.transfer(made, source)
    else:
        made._place(source._address, kind, source.shape, source.strides, source._owner)
        made._read_only, made._held = source._read_only, source._held
    return True


def borrow(
    made: array, address: int, dtype: Any, shape: Any, strides: Any, capacity: int | None, deleter: Any, order: str
) -> None:
    if dtype is Any or shape is None:
        raise ArrayError("an array over a pointer needs a dtype and a shape")
    kind, shape = element_type(dtype), as_shape(shape)
    layout = layout_of(kind)
    strides = packed_strides(shape, layout.size, order) if strides is None else as_sizes(strides)
    check_strides(kind, shape, strides)
    needed = byte_range(shape, strides, layout.size)[1]
    if not 0 <= address < 2**64 or (needed and (address == 0 or address % layout.numpy.alignment)):
        raise ArrayError(f"{address:#x} cannot be the address of {type_name(kind)} elements")
    if capacity is not None and capacity < needed:
        raise ArrayError(f"an array of shape {shape} needs {needed} bytes, but the capacity is {capacity}")
    made._place(address, kind, shape, strides, None)
    if deleter is not None:
        made._place(address, kind, shape, strides, _Lent(deleter, address, capacity or needed))
    made._held = holder_for(kind)


def _outer_shape(host: HostArray, dtype: Any) -> Sizes:
    return tuple(host.shape[: host.ndim - len(dtype._shape_)])


def _restrided(host: HostArray, dtype: Any, shape: Any, strides: Sizes) -> HostArray:
    """Strides that come with data say where in that data each element lies."""
    shape = _outer_shape(host, dtype) if shape is None else as_shape(shape)
    check_strides(dtype, shape, strides)
    if shape == _outer_shape(host, dtype) and strides == host.strides[: len(shape)]:
        return host
    return np.ndarray(shape, layout_of(dtype).numpy, np.ascontiguousarray(host), 0, strides)
