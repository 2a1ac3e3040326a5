"""An array of any rank as a 1-D one."""

from typing import Any

from treadle_nodes.library.values.operands import as_value, operand
from treadle_ogn import Context, GraphError, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    given = operand(inputs, "array")
    if not given.rank:
        raise GraphError("expected an array, not a single value", key="inputs.array")
    outputs.array = as_value(given.values.reshape(-1, *given.element_shape), 1, [given])


def gradient(inputs: Inputs, weights: dict[str, Any], context: Context) -> dict[str, Any]:
    return {"array": weights["array"].reshape(operand(inputs, "array").values.shape)}
