"""Add one force field to a list of them."""

import math

import numpy as np

import treadle as wp
from treadle_nodes.library.solvers.forces import KINDS
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import check_finite, check_least, merged


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "strength", "drag", "direction", "center", "radius", "size")
    check_least(inputs, drag=0, radius=0, size=0)
    for port, allowed in (("kind", KINDS), ("mode", ("acceleration", "wind"))):
        if getattr(inputs, port) not in allowed:
            raise GraphError(f"must be one of {', '.join(allowed)}", key=f"inputs.{port}")
    volumes, is_wind = {}, inputs.mode == "wind"
    if inputs.kind == "volume" and inputs.geometry.volumes:
        volume = volumes["force"] = inputs.geometry.volumes.get(inputs.volume)
        if volume is None or volume.dtype is not wp.vec3:
            raise GraphError(f"the geometry has no volume of float[3] named {inputs.volume!r}", key="inputs.volume")
    elif inputs.kind == "volume":
        # A Smoke has no volumes on its first frame.
        if not inputs.geometry and "geometry" not in context.node.wires:
            context.warn("no geometry with a volume is wired, so this force does nothing")
        outputs.forces = inputs.forces
        return
    floats = {
        "points": inputs.center,
        "normals": np.array(inputs.direction) / (math.hypot(*inputs.direction) or 1.0),
        "widths": 2.0 * inputs.radius,
        "forceStrengths": inputs.strength * (inputs.drag if is_wind else 1.0),
        "forceDrags": inputs.drag if is_wind else 0.0,
        "forceSizes": inputs.size,
    }
    numbers = {"forceKinds": KINDS.index(inputs.kind), "forceSeeds": inputs.seed}
    arrays = {name: np.array([value], np.float32) for name, value in floats.items()}
    arrays |= {name: np.array([value], np.int32) for name, value in numbers.items()}
    outputs.forces = merged([inputs.forces, Bundle(arrays, volumes=volumes)])
