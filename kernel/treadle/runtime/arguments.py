"""Checking a launch's arguments, and flattening them into the scalars that compiled code takes."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from treadle.memory.any_array import AnyArray
from treadle.memory.array import array, facts_of
from treadle.memory.elements import one_element
from treadle.memory.gathered import GatheredArray
from treadle.memory.indexed import indexedarray
from treadle.runtime.cuda.exchange import from_cuda_interface
from treadle.runtime.dlpack import from_dlpack
from treadle.types.composites import is_composite_type
from treadle.types.layout import parts_of
from treadle.types.patterns import ArrayType, type_name
from treadle.types.scalars import bfloat16, convert, integer_range
from treadle.types.structs import coerce, is_struct_type

Flattener: TypeAlias = Callable[[Any, list[Any], list[array]], None]
"""Appends an argument's scalars to one list and its arrays to another. Raises TypeError or ValueError on a misfit."""


def flattener_for(kind: Any) -> Flattener:
    if isinstance(kind, ArrayType):
        return _array_flattener(kind) if kind.form == "array" else _gathered_flattener(kind)
    if is_struct_type(kind):
        return _struct_flattener(kind)
    if kind._scalar_ is bfloat16:  # It is passed as its bits.
        return lambda value, fields, arrays: fields.extend(one_element(value, kind).ravel().tolist())
    if is_composite_type(kind):
        return lambda value, fields, arrays: fields.extend((value if type(value) is kind else kind(value))._items_)

    plain, (low, high) = (float, (-3e38, 3e38)) if kind._kind_ == "f" else (int, integer_range(kind))
    as_it_is = plain if kind._bits_ > 16 else None  # Packing converts these as it should.

    def flatten_scalar(value: Any, fields: list[Any], arrays: list[array]) -> None:
        if type(value) is as_it_is and low <= value <= high:
            fields.append(value)
            return
        if kind._kind_ != "f" and isinstance(value, float | np.floating) and not float(value).is_integer():
            raise TypeError(f"expected {kind.__name__}, not the fraction {value}")
        fields.append(converted := convert(value, kind))
        # As in kernel text, a bit pattern may be given with either sign. Warp wraps the rest too, but silently.
        is_integer = kind._kind_ in "iu" and isinstance(value, int | np.integer)
        if is_integer and not -(1 << kind._bits_ - 1) <= int(value) < 1 << kind._bits_:
            message = f"a kernel's argument does not fit in {kind.__name__}, and became {converted}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    return flatten_scalar


def _array_flattener(kind: ArrayType) -> Flattener:
    missing, usual = array(dtype=kind.dtype, ndim=kind.ndim), facts_of(kind.dtype, kind.ndim)[0]

    def checked(value: Any) -> array:
        found = value if isinstance(value, array) else missing if value is None else _borrow(value, kind)
        if found.dtype is not kind.dtype or found.ndim != kind.ndim:
            raise TypeError(f"expected {kind}, not {found._array_type_}")
        return found

    def flatten(value: Any, fields: list[Any], arrays: list[array]) -> None:
        if type(value) is not array or value._array_type_ is not usual:
            value = checked(value)
        fields += value._fields
        arrays.append(value)

    return flatten


def _gathered_flattener(kind: ArrayType) -> Flattener:
    missing = [array(dtype=part.dtype, ndim=part.ndim) for part in parts_of(kind).values()]

    def flatten(value: Any, fields: list[Any], arrays: list[array]) -> None:
        if isinstance(value, array) and kind.form == "indexedarray":
            value = indexedarray(value)
        if value is not None and not (isinstance(value, GatheredArray) and value._array_type_ == kind):
            raise TypeError(f"expected {kind}, not {type_name(getattr(value, '_array_type_', type(value)))}")
        parts = missing if value is None else value._plain_parts()
        for part in parts:
            fields += part._fields
        fields += (0,) * (kind.ndim or 0) if value is None else value._extents
        arrays += parts

    return flatten


def _borrow(value: Any, kind: ArrayType) -> array:
    """Use a NumPy array or a tensor in place. It is never copied, since the kernel's stores would then be lost."""
    if hasattr(value, "__cuda_array_interface__"):
        return from_cuda_interface(value).view(kind.dtype)
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array_interface__") and not isinstance(value, AnyArray):
        return from_dlpack(value.__dlpack__(), kind.dtype)
    if not hasattr(value, "__array_interface__") or isinstance(value, np.generic):
        raise TypeError(f"expected {kind}, not {type_name(getattr(value, '_array_type_', type(value)))}")
    host = np.asarray(value)
    borrowed = array(host, kind.dtype, () if kind.ndim == 0 else None, copy=False, device="cpu")
    if host.size and not np.may_share_memory(host, borrowed._host):
        raise TypeError(f"a NumPy array of {host.dtype} with this layout cannot be used as {kind} in place")
    return borrowed


def _struct_flattener(kind: Any) -> Flattener:
    members = [(name, flattener_for(member)) for name, member in kind._members_.items()]

    def flatten(value: Any, fields: list[Any], arrays: list[array]) -> None:
        values = vars(value if type(value) is kind else coerce(value, kind))
        for name, flatten_member in members:
            flatten_member(values[name], fields, arrays)

    return flatten
