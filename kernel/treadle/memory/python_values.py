"""An array's elements as Python values."""

from __future__ import annotations

from typing import Any

from treadle.base.errors import ArrayError
from treadle.memory.any_array import AnyArray, holder_for
from treadle.memory.array import array
from treadle.types.patterns import ArrayType
from treadle.types.scalars import from_stored, is_scalar_type
from treadle.types.structs import is_struct_type


def python_values(source: AnyArray) -> list[Any]:
    elements = source._download().reshape(source.size, *source.dtype._shape_)
    if is_scalar_type(source.dtype):
        return list(from_stored(elements, source.dtype).tolist())
    return [_value(element, source.dtype, source) for element in elements]


def _value(element: Any, kind: Any, source: AnyArray) -> Any:
    if isinstance(kind, ArrayType):
        return _held_array(element, kind, source)
    if is_struct_type(kind):
        return kind(*(_value(element[name], member, source) for name, member in kind._members_.items()))
    numbers = from_stored(element, kind._scalar_)
    return kind(*numbers.ravel().tolist()) if kind._shape_ else numbers.item()


def _held_array(descriptor: Any, kind: ArrayType, source: AnyArray) -> array | None:
    if kind.form != "array":
        raise ArrayError(f"a member of type {kind} cannot be read back from an array of structs")
    address, strides, shape = int(descriptor["data"]), *(tuple(descriptor[n].tolist()) for n in ("strides", "shape"))
    if address == 0:
        return None
    assert source._held is not None
    held: list[array] = [each for each in source._held.arrays.values() if each.dtype is kind.dtype]
    for each in held:
        if (each._address, each.shape, each.strides) == (address, shape, strides):
            return each._view(0, shape, strides)
    part = array._over(address, kind.dtype, shape, strides, held, source.device)  # A kernel stored a view of one.
    part._read_only, part._held = any(each._read_only for each in held), holder_for(kind.dtype) and source._held
    return part
