"""A circle or an arc, as a curve or a face."""

import numpy as np

import treadle as wp
from treadle_nodes.library.tables import floats, ints, launch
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


@wp.kernel
def _go_round(step: wp.float64, places: wp.array[wp.vec3d]) -> None:
    """Our sine has the same bits on every platform, and NumPy's does not."""
    angle = step * wp.float64(wp.tid())
    places[wp.tid()] = wp.vec3d(wp.sin(angle), wp.float64(0.0), wp.cos(angle))


def ring(segments: int, degrees: float = 360.0) -> Array:
    """Points 1 from the Y axis, anticlockwise from Z as seen from above, with both ends."""
    places = np.empty((segments + 1, 3))
    launch(_go_round, len(places), np.radians(degrees / segments), places)
    return places
