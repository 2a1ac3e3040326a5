"""A value that a host or an enclosing graph may set."""

from typing import Any

from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    supplied = context.supplied()
    outputs.value = inputs.value if supplied is None else supplied


def gradient(inputs: Inputs, weights: dict[str, Any], context: Context) -> dict[str, Any]:
    return weights if context.supplied() is None else {}
