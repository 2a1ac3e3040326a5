"""Checking and converting the values that wires carry."""

import math
from contextlib import suppress
from functools import cache
from typing import Any, Protocol

import numpy as np

import treadle as wp
from treadle_ogn.base.errors import GraphError
from treadle_ogn.geometry.arrays import describe, frozen_array
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.values.base_types import is_carried
from treadle_ogn.values.literals import as_literal, number_range
from treadle_ogn.values.port_types import PortType

# What an unwired bundle input reads. It is known by identity, so it never travels along a wire.
UNWIRED = Bundle()
_EMPTY = Bundle()


class TypedPort(Protocol):
    @property
    def type(self) -> PortType: ...

    @property
    def ndim(self) -> int | None: ...


def from_stored(value: Any, port: TypedPort) -> Any:
    """What an input reads from its stored value or default."""
    if port.type.kind == "bundle":
        return UNWIRED if port.type._entry.carries is Bundle else None
    if not port.type.is_array or port.type.kind == "text":
        return value
    if value == ():
        return _empty_array(port.type.dtype, port.ndim or 1)
    return frozen_array(value, port.type.dtype)


@cache
def _empty_array(dtype: Any, ndim: int) -> wp.array:
    return frozen_array(wp.zeros((0,) * ndim, dtype=dtype, device="cpu"))


def from_node(value: Any, port: TypedPort) -> Any:
    """What an output carries, given what a node assigned to it."""
    port_type = port.type
    if type(value) is wp.array and value._read_only and port_type.is_array and value.dtype is port_type.dtype:
        return value if port_type.kind != "text" else conform(value, port_type)
    if value is UNWIRED:
        value = _EMPTY
    elif type(value) is float:
        pass
    elif isinstance(value, wp.array):
        value = frozen_array(value)
    elif port_type.kind == "any" and is_carried(value):
        pass
    elif port_type.kind == "any":
        value = frozen_array(value) if isinstance(value, np.ndarray) else as_literal(value, port_type)
    elif port_type.is_array and port_type.kind != "text":
        value = frozen_array(value, port_type.dtype)
    return conform(value, port_type)


def conform(value: Any, port_type: PortType) -> Any:
    """A wire's value as `port_type`. Numbers convert; anything else must match."""
    if type(value) is port_type._python_type:
        return value
    kind = port_type.kind
    if isinstance(value, wp.array):
        if port_type.is_array and value.dtype is port_type.dtype and kind != "text":
            return value
        if port_type.is_array and value.dtype is wp.bool and kind in ("integer", "real") and not port_type.size:
            return frozen_array(value.numpy(), port_type.dtype)
    elif carried := port_type._entry.carries:
        if isinstance(value, carried) or (value is None and carried is not Bundle):
            return value
    elif isinstance(value, Bundle):
        pass
    elif port_type.is_number:
        return _convert(int(value) if isinstance(value, bool | np.bool_) else value, port_type)
    elif kind == "execution":
        return bool(value)
    elif kind == "bool" and not port_type.is_array:
        if isinstance(value, bool | np.bool_):
            return bool(value)
    elif kind != "any":
        literal = as_literal(value, port_type)
        return frozen_array(literal, port_type.dtype) if port_type.is_array and kind != "text" else literal
    if kind == "any" and not port_type.members:
        return value
    if (value.dtype is wp.bool if isinstance(value, wp.array) else isinstance(value, bool)) and any(
        member.kind == "bool" and member.is_array == isinstance(value, wp.array) for member in port_type.members
    ):
        return value
    # A member of the value's own kind goes first, so that a union of int and float does not truncate.
    for member in sorted(port_type.members, key=lambda member: (member.kind == "real") != _is_real(value)):
        with suppress(GraphError):
            return conform(value, member)
    raise GraphError(f"expected {port_type}, not {describe(value)}")


def element_value(element: Any) -> Any:
    """One element of a NumPy array, as a number or nested tuples."""
    return _tuples(element.tolist())


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _is_real(value: Any) -> bool:
    return any(map(_is_real, value)) if isinstance(value, tuple) else isinstance(value, float)


def _convert(value: Any, port_type: PortType) -> Any:
    if port_type.kind == "real":
        # Narrowing is left to whoever uses the value, and gives infinity where it overflows.
        return as_literal(value, PortType.parse(_as_doubles(port_type)))
    least, greatest = number_range(port_type)
    if type(value) is int and not port_type.size and least <= value <= greatest:
        return value
    return as_literal(_truncated(value), port_type)


def _as_doubles(port_type: PortType) -> str:
    if len(port_type.shape) == 2:
        return f"matrixd[{port_type.size}]"
    return f"double[{port_type.size}]" if port_type.size else "double"


def _truncated(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_truncated, value))
    return int(value) if isinstance(value, float) and math.isfinite(value) else value
