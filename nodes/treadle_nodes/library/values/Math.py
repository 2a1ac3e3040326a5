"""Arithmetic on numbers, vectors and arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from treadle_nodes.formats.geometry import Array
from treadle_nodes.library.operands import aligned, as_value, common_type, gathered, operand
from treadle_nodes.library.values.slopes import backward
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import chosen


class Operation(NamedTuple):
    function: Callable[..., Array]
    operands: str
    is_real: bool = True
    """Whether integers must become real numbers first."""
    vector_sizes: range | None = None
    """If it takes only vectors, their lengths."""


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("...k,...k->...", *np.broadcast_arrays(a, b))


def _length(a: Array) -> Array:
    return np.sqrt(np.einsum("...k,...k->...", a, a, dtype=np.float64)).astype(a.dtype)


def _normalize(a: Array) -> Array:
    length = _length(a)[..., np.newaxis]
    return a / np.where(length == 0, a.dtype.type(1), length)


def _smoothstep(a: Array, low: Array, high: Array) -> Array:
    t = np.where(low == high, a >= high, np.clip((a - low) / (high - low), 0, 1))
    return t * t * (3 - 2 * t)


def _rounding(function: Callable[[Array], Array]) -> Operation:
    return Operation(lambda a: function(a) if a.dtype.kind == "f" else a, "a", False)


def _round(a: Array) -> Array:
    """Halves go away from zero, as in a kernel."""
    whole = np.trunc(a)
    return np.where(abs(a - whole) >= 0.5, whole + np.sign(a), whole)


_ANY_LENGTH = range(1, 4097)
OPERATIONS = {
    "add": Operation(np.add, "ab", False),
    "subtract": Operation(np.subtract, "ab", False),
    "multiply": Operation(np.multiply, "ab", False),
    "divide": Operation(np.divide, "ab"),
    "modulo": Operation(np.mod, "ab", False),
    "power": Operation(np.power, "ab"),
    "minimum": Operation(np.minimum, "ab", False),
    "maximum": Operation(np.maximum, "ab", False),
    "multiplyAdd": Operation(lambda a, b, c: a * b + c, "abc", False),
    "clamp": Operation(np.clip, "abc", False),
    "mix": Operation(lambda a, b, c: a * (1 - c) + b * c, "abc"),
    "smoothstep": Operation(_smoothstep, "abc"),
    "negate": Operation(np.negative, "a", False),
    "absolute": Operation(np.absolute, "a", False),
    "sign": Operation(np.sign, "a", False),
    "floor": _rounding(np.floor),
    "ceil": _rounding(np.ceil),
    "round": _rounding(_round),
    "fraction": Operation(lambda a: a - np.floor(a), "a"),
    **{name: Operation(getattr(np, name), "a") for name in ("sqrt", "exp", "log", "sin", "cos", "tan")},
    **{f"a{name}": Operation(getattr(np, f"arc{name}"), "a") for name in ("sin", "cos", "tan")},
    "atan2": Operation(np.arctan2, "ab"),
    "radians": Operation(np.radians, "a"),
    "degrees": Operation(np.degrees, "a"),
    "dot": Operation(_dot, "ab", False, _ANY_LENGTH),
    "cross": Operation(np.cross, "ab", False, range(3, 4)),
    "length": Operation(_length, "a", True, _ANY_LENGTH),
    "distance": Operation(lambda a, b: _length(a - b), "ab", True, _ANY_LENGTH),
    "normalize": Operation(_normalize, "a", True, _ANY_LENGTH),
}


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    operation = chosen(inputs, "operation", OPERATIONS)
    operands = [operand(inputs, name) for name in operation.operands]
    for each in operands if operation.vector_sizes else ():
        if len(each.element_shape) != 1 or each.element_shape[0] not in operation.vector_sizes:
            wanted = "vectors" if operation.vector_sizes is _ANY_LENGTH else "3-vectors"
            raise GraphError(f"{inputs.operation} takes {wanted}", key=f"inputs.{each.name}")
    dtype = common_type(operands, operation.is_real)
    dtype = np.dtype(np.int32) if dtype.kind == "b" else dtype
    values, rank = aligned(operands, dtype)
    if inputs.operation == "modulo" and dtype.kind != "f" and not values[1].all():
        raise GraphError("an integer cannot be divided by zero", key="inputs.b")
    with np.errstate(all="ignore"):
        outputs.result = as_value(np.asarray(operation.function(*values), dtype), rank, operands)


def gradient(inputs: Inputs, weights: dict[str, Any], context: Context) -> dict[str, Any]:
    operands = [operand(inputs, name) for name in OPERATIONS[inputs.operation].operands]
    values, _ = aligned(operands, np.dtype(np.float64))
    gradients = backward(inputs.operation, values, weights["result"])
    return {each.name: gathered(gradients[at], each, values[at]) for at, each in enumerate(operands)}
