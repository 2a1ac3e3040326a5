"""Values of any numeric type in NumPy: single or an array, of numbers, vectors or matrices."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import treadle as wp
from treadle_ogn import GraphError, Inputs
from treadle_ogn.toolkit import Array, element_type, typed


class Operand(NamedTuple):
    """The first `rank` axes of `values` are the array's, and the rest those of one element."""

    name: str
    values: Array
    rank: int
    dtype: Any = None

    @property
    def element_shape(self) -> tuple[int, ...]:
        return self.values.shape[self.rank :]


def operand(inputs: Inputs, name: str) -> Operand:
    found = outline(inputs, name)
    return found._replace(values=getattr(inputs, name).numpy()) if found.dtype else found


def outline(inputs: Inputs, name: str) -> Operand:
    """An operand whose `values` have only the right shape and type, if it is an array, which then needs no memory."""
    value, key = getattr(inputs, name), f"inputs.{name}"
    if value is None:
        raise GraphError("this input has no value", hint="wire it", key=key)
    if isinstance(value, wp.array):
        element = _one_element(value.dtype)
        result = Operand(name, np.broadcast_to(element, value.shape + element.shape), value.ndim, value.dtype)
    else:
        try:
            values = np.asarray(value if isinstance(value, int | float | tuple) else None)
        except ValueError:
            values = np.asarray(None)
        # A stored list that no vector or matrix could hold is an array, in the kernel language's usual types.
        if values.dtype.kind in "biuf" and values.shape not in ((), (2,), (3,), (4,), (2, 2), (3, 3), (4, 4)):
            rank = values.ndim - (values.ndim > 1 and 2 <= values.shape[-1] <= 4)
            result = Operand(name, narrowed(values), rank)
        else:
            result = Operand(name, values, 0)
    if result.values.dtype.kind not in "biuf":
        raise GraphError("expected a number, vector or matrix, or an array of them", key=key)
    return result


@cache
def _one_element(dtype: Any) -> Array:
    return np.asarray(wp.zeros(1, dtype, device="cpu").numpy()[0])


def narrowed(values: Array) -> Array:
    """In 32 bits, unless they are integers that need more."""
    with np.errstate(over="ignore"):
        narrow = values.astype({"f": np.float32, "i": np.int32}.get(values.dtype.kind, values.dtype))
    return narrow if values.dtype.kind == "f" or np.array_equal(narrow, values) else values


def common_type(operands: list[Operand], real: bool = False) -> np.dtype[Any]:
    """The type to work in. Single values take the arrays' precision, as literals do in a kernel."""
    arrays, singles = ([each.values for each in operands if bool(each.rank) is wanted] for wanted in (True, False))
    real = real or any(each.values.dtype.kind == "f" for each in operands)
    if not arrays:
        return np.dtype(np.float64) if real else np.result_type(*singles)
    if real:
        return np.result_type(*[each.dtype for each in arrays if each.dtype.kind == "f"] or [np.dtype(np.float32)])
    dtype = np.result_type(*arrays)
    misfits = [narrowed(each) for each in singles if not np.array_equal(each.astype(dtype), each)]
    return np.result_type(dtype, *misfits)


def leading(operands: Sequence[Operand]) -> tuple[Operand, Operand]:
    """The operand with the most axes, and the one with the largest element, which all others must go with."""
    longest = max(operands, key=lambda each: each.rank)
    widest = max(operands, key=lambda each: len(each.element_shape))
    shape = longest.values.shape[: longest.rank]
    for each in operands:
        if each.rank and (own := each.values.shape[: each.rank]) != shape:
            message = f"this array has shape {own}, but {longest.name} has shape {shape}"
            raise GraphError(message, key=f"inputs.{each.name}")
        if each.element_shape not in ((), widest.element_shape):
            sizes = [" x ".join(map(str, one.element_shape)) for one in (each, widest)]
            message = f"this has {sizes[0]} components, but {widest.name} has {sizes[1]}"
            raise GraphError(message, key=f"inputs.{each.name}")
    return longest, widest


def as_value(values: Array, rank: int, like: list[Operand] | None = None) -> Any:
    """What a wire carries. An array keeps the element type of one in `like`, such as a quaternion, if that fits."""
    values = np.asarray(values)
    if not rank:
        return _tuples(values.tolist())
    for each in like or ():
        if each.dtype is not None and (each.values.dtype, each.element_shape) == (values.dtype, values.shape[rank:]):
            return typed(values, each.dtype)
    return typed(values, element_type(values.dtype, values.shape[rank:]))


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
