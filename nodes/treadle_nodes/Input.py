"""A value that a host or an enclosing graph may set."""

from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    supplied = context.supplied()
    outputs.value = inputs.value if supplied is None else supplied
