"""A straight curve."""

import numpy as np

from treadle_nodes.library.tables import floats, ints
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import check_finite, check_least, check_size


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "start", "end")
    check_least(inputs, segments=1)
    check_size(count := inputs.segments + 1, "points", "use fewer segments", 2**27)
    points = floats(np.linspace(inputs.start, inputs.end, count))
    outputs.geometry = Bundle(
        {"points": points, "curveVertexCounts": ints([count]), "curveVertexIndices": ints(np.arange(count))}
    )
