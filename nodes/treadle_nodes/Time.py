"""The frame being evaluated."""

from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    outputs.frame = context.frame
    outputs.time = context.time
    outputs.deltaSeconds = 1.0 / context.fps
