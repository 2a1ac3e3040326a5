"""Move points by layers of Perlin noise."""

import treadle as wp
from treadle_ogn import Inputs, Outputs


@wp.kernel
def compute(inputs: Inputs, outputs: Outputs) -> None:
    i = wp.tid()
    count = len(inputs.points)
    assert len(inputs.influence) == 0 or len(inputs.influence) == count, "influence needs one value for each point"
    assert not inputs.alongNormals or len(inputs.normals) == count, "add a Normals node: each point needs a normal"

    point = inputs.points[i]
    push = wp.vec3()
    for axis in range(wp.where(inputs.alongNormals, 1, 3)):
        place = (point + inputs.offset) * inputs.frequency
        height, strength, total = 0.0, 1.0, 0.0
        for octave in range(wp.clamp(inputs.octaves, 1, 16)):
            state = wp.rand_init(inputs.seed, 3 * octave + axis)
            height += strength * wp.noise(state, wp.vec4(place, inputs.time))
            total += strength
            place *= 2.0
            strength *= wp.clamp(inputs.roughness, 0.0, 1.0)
        push[axis] = height / total
    if inputs.alongNormals:
        push = push.x * inputs.normals[i]
    if len(inputs.influence) > 0:
        push *= inputs.influence[i]
    if len(inputs.selectionWeights) > 0:
        push *= inputs.selectionWeights[i]
    outputs.points[i] = point + 2.0 * inputs.amplitude * push  # This noise seldom goes beyond a half.
