"""Stored values: the immutable plain data (numbers, text, nested tuples) that graphs and definitions hold."""

import math
import os
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from treadle_ogn.base.errors import GraphError, brief
from treadle_ogn.values.port_types import PortType

_BOOLEANS = {"true": True, "1": True, 1: True, "false": False, "0": False, 0: False}
_MAX_RANK = 6  # Four array dimensions of matrices.


def default_value(port_type: PortType) -> Any:
    """Zero, empty, or the identity; None where a type has no stored form."""
    if port_type.kind in ("bundle", "any"):
        return None
    if port_type.is_array or port_type.kind == "target":
        return ()
    zero = {"text": "", "integer": 0, "real": 0.0}.get(port_type.kind, False)
    span = range(port_type.size)
    if len(port_type.shape) == 2:
        return tuple(tuple(float(row == column) for column in span) for row in span)
    if port_type._entry.form == "quaternion":
        return (0.0, 0.0, 0.0, 1.0)
    return (zero,) * port_type.size if port_type.size else zero


def as_bool(value: object) -> bool:
    """A flag, however files spell it."""
    spelling = value.lower() if isinstance(value, str) else value
    if isinstance(spelling, int | str) and spelling in _BOOLEANS:
        return _BOOLEANS[spelling]
    raise GraphError(f"expected true or false, not {brief(value)}")


def as_literal(value: Any, port_type: PortType, ndim: int = 1) -> Any:
    """`value` in the stored form of `port_type`, or a GraphError. Nothing is rounded or cut off."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if port_type.kind == "any":
        return _untyped(value, port_type)
    if port_type.kind in ("bundle", "execution"):
        raise GraphError(f"an input of type {port_type} takes a wire, not a value")
    if port_type.kind == "target":
        return as_literal([value] if isinstance(value, str) else value, PortType.parse("token[]"))
    if port_type.is_array:
        inner = port_type if ndim > 1 else port_type.element
        rows = tuple(as_literal(item, inner, ndim - 1) for item in _items(value, port_type))
        if ndim > 1 and len({np.shape(row) for row in rows}) > 1:
            raise GraphError("the rows of an array must all have one length")
        return rows
    if not port_type.shape:
        return _scalar(value, port_type)
    items, size = _items(value, port_type), port_type.size
    if len(port_type.shape) == 2 and len(items) == size * size:
        items = [items[start : start + size] for start in range(0, len(items), size)]
    if len(items) != size:
        raise GraphError(f"{port_type} needs {math.prod(port_type.shape)} numbers, not {brief(value)}")
    if len(port_type.shape) == 2:
        return tuple(as_literal(row, PortType.parse(f"double[{size}]")) for row in items)
    return tuple(_scalar(item, port_type) for item in items)


def same_value(first: Any, second: Any) -> bool:
    """Whether two values would give the same results: 0.0 differs from -0.0 and 1 from 1.0, and NaN equals NaN."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, float):
        if first != second:
            return math.isnan(first) and math.isnan(second)
        return math.copysign(1.0, first) == math.copysign(1.0, second)
    if isinstance(first, tuple | list):
        return len(first) == len(second) and all(map(same_value, first, second))
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same_value(first[key], second[key]) for key in first)
    return isinstance(first, int | str) and bool(first == second)


@cache
def number_range(port_type: PortType) -> tuple[Any, Any]:
    """The least and the greatest finite component of a numeric type."""
    dtype = port_type.dtype._scalar_._numpy_
    if port_type.kind == "integer":
        return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    # Slightly wide, so that the rounded spelling of the greatest value (3.4028235e38) still fits.
    greatest = min(float(np.finfo(dtype).max) * (1.0 + 2.0**-26), float(np.finfo(np.float64).max))
    return -greatest, greatest


def as_text(value: object) -> str:
    """Text that a file can hold."""
    if not isinstance(value, str):
        raise GraphError(f"expected text, not {brief(value)}", hint="put it in quotes")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise GraphError(f"{brief(value)} is not valid Unicode") from None
    return str(value)


def _items(value: Any, port_type: PortType) -> list[Any]:
    if not isinstance(value, str | bytes | Mapping) and hasattr(value, "__len__") and hasattr(value, "__getitem__"):
        return [value[index] for index in range(len(value))]
    raise GraphError(f"expected a list for {port_type}, not {brief(value)}")


def _scalar(value: Any, port_type: PortType) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if port_type.kind == "text":
        return as_text(os.fspath(value) if isinstance(value, os.PathLike) else value)
    if port_type.kind == "bool":
        return as_bool(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise GraphError(f"expected a number for {port_type}, not {brief(value)}")
    if port_type.kind == "integer" and isinstance(value, float) and not value.is_integer():
        raise GraphError(f"expected a whole number for {port_type}, not {value}")
    least, greatest = number_range(port_type)
    if not least <= value <= greatest and (isinstance(value, int) or math.isfinite(value)):
        raise GraphError(f"{brief(value)} is out of range for {port_type}")
    return int(value) if port_type.kind == "integer" else float(value)


def _untyped(value: Any, port_type: PortType) -> Any:
    if isinstance(value, Mapping) and set(value) == {"type", "value"}:
        value = as_literal(value["value"], PortType.parse(value["type"]))
    value = _frozen(value, _MAX_RANK)
    if not port_type.members:
        return value
    fitting = []
    for member in port_type.members:
        try:
            fitting.append(as_literal(value, member))
        except GraphError:
            continue
    if not fitting:
        raise GraphError(f"expected {port_type}, not {brief(value)}")
    return value if any(same_value(value, candidate) for candidate in fitting) else fitting[0]


def _frozen(value: Any, depth: int) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple) and depth:
        return tuple(_frozen(item, depth - 1) for item in value)
    if isinstance(value, str):
        return as_text(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, int) and -(2**63) <= value < 2**64:
        return value if isinstance(value, bool) else int(value)
    raise GraphError(f"expected a number, text or a list of them, not {brief(value)}")
