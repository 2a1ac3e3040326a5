"""Sharing memory with other libraries through DLPack."""

from __future__ import annotations

from typing import Any

import numpy as np

from treadle.base.errors import ArrayError
from treadle.memory.array import array
from treadle.memory.capsules import BFLOAT_CODE, UNSIGNED_CODE, capsule_code
from treadle.memory.elements import element_type, is_complex
from treadle.runtime.cuda.exchange import from_capsule, is_on_gpu
from treadle.types.patterns import type_name
from treadle.types.scalars import bfloat16

_HOST = (1, 0)


class _Capsule:
    """A bare capsule, as the exporter that NumPy expects."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, stream: Any = None) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _HOST


class _AsBits:
    """An exporter whose bfloat16 tensors come as uint16, which NumPy can read."""

    def __init__(self, source: Any) -> None:
        self._source, self.is_bfloat = source, False

    def relabelled(self, capsule: Any) -> Any:
        if (code := capsule_code(capsule)).value == BFLOAT_CODE:
            code.value, self.is_bfloat = UNSIGNED_CODE, True
        return capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self.relabelled(self._source.__dlpack__(**options))

    def __dlpack_device__(self) -> Any:
        return self._source.__dlpack_device__()


def to_dlpack(wp_array: array) -> Any:
    """A DLPack capsule over an array's memory, which it keeps alive."""
    return wp_array.__dlpack__()


def from_dlpack(source: Any, dtype: Any = None) -> array:
    """An array over the memory of a capsule, or of anything with `__dlpack__`. Nothing is copied.

    `dtype` may gather the last axes into vectors or matrices, or change an integer's sign.
    """
    bits = _AsBits(source)
    if not isinstance(source, array):
        source = bits if hasattr(source, "__dlpack__") else bits.relabelled(source)
    if isinstance(source, array):
        scalars = source.dtype._scalar_ if source.dtype._shape_ and not is_complex(source.dtype) else source.dtype
        shared = source.view(scalars)
        shared.grad = None
    elif is_on_gpu(source):
        shared = from_capsule(source)
    else:
        host = np.from_dlpack(source if hasattr(source, "__dlpack__") else _Capsule(source))
        shared = array(host, shape=host.shape, copy=False)
        if host.size and shared.ptr != host.ctypes.data:
            raise ArrayError("this tensor's memory is not aligned, so kernels cannot use it in place")
        if not hasattr(source, "__dlpack__"):  # NumPy takes every unversioned capsule for read-only.
            shared = array._over(shared._address, shared.dtype, shared.shape, shared.strides, (host,), shared.device)
    if bits.is_bfloat:
        shared = shared.view(bfloat16)
    if dtype is None:
        return shared
    kind = element_type(dtype)
    theirs, ours = (getattr(each, "_scalar_", each) if not is_complex(each) else each for each in (shared.dtype, kind))
    are_integers = all(getattr(each, "_kind_", "f") != "f" for each in (theirs, ours))
    if theirs is not ours and not (are_integers and theirs._bits_ == ours._bits_):
        raise ArrayError(f"a tensor of {type_name(theirs)} cannot be used as {type_name(kind)}")
    return shared if kind is shared.dtype else shared.view(kind._scalar_).view(kind)
