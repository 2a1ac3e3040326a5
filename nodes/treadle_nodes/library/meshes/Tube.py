"""A cylinder or a cone."""

import numpy as np

from treadle_nodes.library.meshes.lathe import turned
from treadle_ogn import Context, Inputs, Outputs
from treadle_ogn.toolkit import check_finite, check_least, check_size, with_normals


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "radius", "taper", "height", "center")
    check_least(inputs, radius=0, taper=0, height=0, segments=3, rings=1)
    check_size(4 * inputs.segments * inputs.rings, "corners", "use fewer segments or rings", 2**28)
    radii = np.linspace(1, inputs.taper, inputs.rings + 1) * inputs.radius
    heights = np.linspace(-0.5, 0.5, inputs.rings + 1) * inputs.height
    tube = turned(radii, heights, inputs.segments, inputs.center, is_closed=False, caps=inputs.caps)
    outputs.geometry = with_normals(tube, "corner", 50.0)
