"""Arithmetic on numbers, vectors and arrays."""

from typing import Any, NamedTuple

import numpy as np

from treadle_nodes.library.values.elementwise import Calculation, Formula, kept, prepare
from treadle_nodes.library.values.operands import common_type, operand, outline
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import chosen


class Operation(NamedTuple):
    operands: str
    code: str
    for_integers: str | None = None
    """With none, integers become real numbers first."""
    vector_sizes: range | None = None
    """If it takes only vectors, their lengths."""
    gives_number: bool = False


def _exact(operands: str, code: str, vector_sizes: range | None = None, gives_number: bool = False) -> Operation:
    """An operation that keeps integers whole."""
    return Operation(operands, code, code, vector_sizes, gives_number)


# Unlike the builtins of these names, minimum, maximum and clamp pass on a NaN.
_LESSER, _GREATER = "{0} if {0} <= {1} or {0} != {0} else {1}", "{0} if {0} >= {1} or {0} != {0} else {1}"
_CLAMP = f"""\
raised = b if b >= c and a == a else {_GREATER.format("a", "b")}
return raised if raised < c or raised != raised else c"""
_MODULO = "rest = a % b\nreturn {zero} if rest == T(0) else rest + b if (rest < T(0)) != (b < T(0)) else rest"
_SMOOTHSTEP = """\
if b == c:
    return T(a >= c)
t = (a - b) / (c - b)
if t <= T(0) or t >= T(1):
    return T(t >= T(1))
return t * t * (T(3) - T(2) * t)"""
_ANY_LENGTH = range(1, 4097)
_GROWING = ("add", "subtract", "multiply", "multiplyAdd", "negate", "absolute", "dot", "cross")
_ROOMIER = {"int8": "int32", "uint8": "int32", "int16": "int32", "uint16": "int64", "uint32": "int64"}

OPERATIONS = {
    "add": _exact("ab", "a + b"),
    "subtract": _exact("ab", "a - b"),
    "multiply": _exact("ab", "a * b"),
    "divide": Operation("ab", "a / b"),
    "modulo": Operation("ab", _MODULO.format(zero="wp.copysign(rest, b)"), _MODULO.format(zero="rest")),
    "power": Operation("ab", "wp.pow(a, b)"),
    "minimum": _exact("ab", _LESSER.format("a", "b")),
    "maximum": _exact("ab", _GREATER.format("a", "b")),
    "multiplyAdd": _exact("abc", "a * b + c"),
    "clamp": _exact("abc", _CLAMP),
    "mix": Operation("abc", "a * (T(1) - c) + b * c"),
    "smoothstep": Operation("abc", _SMOOTHSTEP),
    "negate": _exact("a", "-a"),
    "absolute": _exact("a", "wp.abs(a)"),
    "sign": _exact("a", "T(a > T(0)) - T(a < T(0)) if a == a else a"),
    **{name: Operation("a", f"wp.{name}(a)", "a") for name in ("floor", "ceil", "round")},
    "fraction": Operation("a", "a - wp.floor(a)"),
    **{
        name: Operation("a", f"wp.{name}(a)")
        for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "radians", "degrees")
    },
    "atan2": Operation("ab", "wp.atan2(a, b)"),
    "dot": _exact("ab", "wp.dot(a, b)", _ANY_LENGTH, True),
    "cross": _exact("ab", "wp.cross(a, b)", range(3, 4)),
    "length": Operation("a", "T(wp.length(Wide(a)))", None, _ANY_LENGTH, True),
    "distance": Operation("ab", "T(wp.length(Wide(a - b)))", None, _ANY_LENGTH, True),
    "normalize": Operation("a", "size = T(wp.length(Wide(a)))\nreturn a / (size if size else T(1))", None, _ANY_LENGTH),
}


def _integer_type(common: np.dtype[Any], operation: str) -> np.dtype[Any]:
    """A narrow or unsigned type would wrap round: as bytes, 200 + 100 is 44."""
    if common.kind == "b":
        return np.dtype(np.int32)
    return np.dtype(_ROOMIER.get(common.name, common.name)) if operation in _GROWING else common


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    calculation = kept(inputs, chosen(inputs, "operation", OPERATIONS).operands, context, _calculation)
    if inputs.operation == "modulo" and calculation.work.kind != "f" and not operand(inputs, "b").values.all():
        raise GraphError("an integer cannot be divided by zero", key="inputs.b")
    outputs.result = calculation.run(inputs, context)


def _calculation(inputs: Inputs) -> Calculation:
    operation = OPERATIONS[inputs.operation]
    operands, sizes = [outline(inputs, name) for name in operation.operands], operation.vector_sizes
    for each in operands:
        if sizes and (len(each.element_shape) != 1 or each.element_shape[0] not in sizes):
            wanted = "vectors" if sizes is _ANY_LENGTH else "3-vectors"
            raise GraphError(f"{inputs.operation} takes {wanted}", key=f"inputs.{each.name}")
    work, code = common_type(operands, operation.for_integers is None), operation.code
    if work.kind != "f":
        work, code = _integer_type(work, inputs.operation), operation.for_integers or code
    return prepare(Formula(code, bool(sizes), operation.gives_number), operands, work)
