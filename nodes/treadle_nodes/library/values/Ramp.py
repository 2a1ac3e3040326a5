"""Map numbers to colours, and to other numbers, through a list of stops."""

import treadle as wp
from treadle_ogn import Inputs, Outputs


@wp.kernel
def compute(inputs: Inputs, outputs: Outputs) -> None:
    i = wp.tid()
    count = len(inputs.stops)
    assert len(inputs.stopColors) == 0 or len(inputs.stopColors) == count, "stopColors needs one colour for each stop"
    assert len(inputs.stopValues) == 0 or len(inputs.stopValues) == count, "stopValues needs one number for each stop"

    place = (inputs.values[i] - inputs.range[0]) / (inputs.range[1] - inputs.range[0])
    below = 0
    for stop in range(1, count):
        assert inputs.stops[stop] >= inputs.stops[stop - 1], "the stops must be in rising order"
        if place >= inputs.stops[stop]:
            below = stop
    above = wp.min(below + 1, count - 1)
    # Clamping also turns the NaN of a stop with no width into 0.
    t = wp.clamp((place - inputs.stops[below]) / (inputs.stops[above] - inputs.stops[below]), 0.0, 1.0)
    if inputs.smooth:
        t = wp.smoothstep(0.0, 1.0, t)

    value = wp.lerp(inputs.stops[below], inputs.stops[above], t)
    if len(inputs.stopValues) > 0:
        value = wp.lerp(inputs.stopValues[below], inputs.stopValues[above], t)
    color = wp.vec3(value)
    if len(inputs.stopColors) > 0:
        color = wp.lerp(inputs.stopColors[below], inputs.stopColors[above], t)
    outputs.ramp[i] = value
    outputs.displayColor[i] = color
