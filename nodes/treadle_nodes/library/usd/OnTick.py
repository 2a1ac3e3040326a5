"""A trigger at each frame."""

import math

from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    period = inputs.framePeriod + 1
    outputs.tick = (math.ceil(context.frame) - inputs.startFrame) % period == 0
    outputs.frame, outputs.time = context.frame, context.time
    outputs.deltaSeconds = period / context.fps
    outputs.timeSinceStart = (context.frame - inputs.startFrame) / context.fps
