"""Compare values, or combine conditions."""

import numpy as np

from treadle_nodes.formats.geometry import Array
from treadle_nodes.library.operands import aligned, as_value, common_type, operand
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import check_least, chosen

TESTS = {
    "less": np.less,
    "lessEqual": np.less_equal,
    "greater": np.greater,
    "greaterEqual": np.greater_equal,
    "equal": np.equal,
    "notEqual": np.equal,  # Negated once a vector's components have been put together.
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
    "not": np.logical_not,
}


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    test = chosen(inputs, "operation", TESTS)
    if isinstance(inputs.a, str) and isinstance(inputs.b, str):
        if test is not np.equal:
            raise GraphError("text can only be equal or notEqual", key="inputs.operation")
        passed, rank = np.asarray(inputs.a == inputs.b), 0
    else:
        passed, rank = _test_numbers(inputs, test)
    passed = ~passed if inputs.operation == "notEqual" else passed
    outputs.result = as_value(passed, rank)
    outputs.execTrue, outputs.execFalse = bool(passed.all()), not passed.all()


def _test_numbers(inputs: Inputs, test: np.ufunc) -> tuple[Array, int]:
    check_least(inputs, tolerance=0)
    operands = [operand(inputs, name) for name in "ab"[: test.nin]]
    values, rank = aligned(operands, common_type(operands))
    passed = test(*values)
    if test is np.equal and inputs.tolerance:
        with np.errstate(all="ignore"):
            passed = passed | (abs(np.subtract(*values, dtype=np.float64)) <= inputs.tolerance)
    return np.all(passed, axis=tuple(range(rank, np.ndim(passed)))), rank
