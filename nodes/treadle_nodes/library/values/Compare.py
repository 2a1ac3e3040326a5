"""Compare values, or combine conditions."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.library.values.elementwise import Calculation, Formula, kept, prepare
from treadle_nodes.library.values.operands import common_type, outline
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import check_least, chosen

_EQUAL = "(a == b or (tolerance > wp.float64(0) and wp.abs(wp.float64(a) - wp.float64(b)) <= tolerance))"
TESTS = {
    "less": Formula("a < b", joined_by="and"),
    "lessEqual": Formula("a <= b", joined_by="and"),
    "greater": Formula("a > b", joined_by="and"),
    "greaterEqual": Formula("a >= b", joined_by="and"),
    "equal": Formula(_EQUAL, joined_by="and"),
    "notEqual": Formula(f"not {_EQUAL}", joined_by="or"),
    "and": Formula("a != T(0) and b != T(0)", joined_by="and"),
    "or": Formula("a != T(0) or b != T(0)", joined_by="and"),
    "xor": Formula("(a != T(0)) != (b != T(0))", joined_by="and"),
    "not": Formula("a == T(0)", joined_by="and"),
}


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    chosen(inputs, "operation", TESTS)
    result: Any
    if isinstance(inputs.a, str) and isinstance(inputs.b, str):
        if inputs.operation not in ("equal", "notEqual"):
            raise GraphError("text can only be equal or notEqual", key="inputs.operation")
        result = (inputs.a == inputs.b) == (inputs.operation == "equal")
    else:
        check_least(inputs, tolerance=0)
        result = kept(inputs, "ab", context, _calculation).run(inputs, context)
    passes = bool(result.numpy().all()) if isinstance(result, wp.array) else result
    outputs.result, outputs.execTrue, outputs.execFalse = result, passes, not passes


def _calculation(inputs: Inputs) -> Calculation:
    operands = [outline(inputs, name) for name in ("a" if inputs.operation == "not" else "ab")]
    work = common_type(operands)
    return prepare(TESTS[inputs.operation], operands, np.dtype(np.int32) if work.kind == "b" else work, ("tolerance",))
