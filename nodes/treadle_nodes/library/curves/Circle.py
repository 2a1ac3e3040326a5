"""A circle or an arc, as a curve or a face."""

import numpy as np

from treadle_nodes.library.tables import floats, ints
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import Array, check_finite, check_least, check_size


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "radius", "center", "arc")
    check_least(inputs, segments=3, radius=0, arc=0)
    check_size(inputs.segments, "points", "use fewer segments", 2**27)
    is_whole = inputs.arc >= 360
    points = ring(inputs.segments, min(inputs.arc, 360))[: inputs.segments + (not is_whole)] * inputs.radius
    if inputs.fill and not is_whole:
        points = np.vstack([points, (0, 0, 0)])
    kind, count = "face" if inputs.fill else "curve", len(points) + (is_whole and not inputs.fill)
    arrays = {f"{kind}VertexCounts": ints([count]), f"{kind}VertexIndices": ints(np.arange(count) % len(points))}
    outputs.geometry = Bundle({"points": floats(points + inputs.center), **arrays})


def ring(segments: int, degrees: float = 360.0) -> Array:
    """Points 1 from the Y axis, anticlockwise from Z as seen from above, with both ends."""
    angles = np.radians(np.linspace(0.0, degrees, segments + 1))
    return np.stack([np.sin(angles), np.zeros_like(angles), np.cos(angles)], axis=1)
