"""A result of the graph."""

from typing import Any

from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    outputs.value = inputs.value


def gradient(inputs: Inputs, weights: dict[str, Any], context: Context) -> dict[str, Any]:
    return weights
