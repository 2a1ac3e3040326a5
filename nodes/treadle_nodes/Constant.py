"""One value, for several nodes to share."""

from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    outputs.value = inputs.value
