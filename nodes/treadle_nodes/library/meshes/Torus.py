"""A ring with a round section."""

from treadle_nodes.library.curves.Circle import ring
from treadle_nodes.library.meshes.lathe import turned
from treadle_ogn import Context, Inputs, Outputs
from treadle_ogn.toolkit import check_finite, check_least, check_size, with_normals


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "radius", "tubeRadius", "center")
    check_least(inputs, radius=0, tubeRadius=0, segments=3, sides=3)
    check_size(4 * inputs.segments * inputs.sides, "corners", "use fewer segments or sides", 2**28)
    heights, _, outwards = ring(inputs.sides)[:-1].T * inputs.tubeRadius
    torus = turned(inputs.radius + outwards, heights, inputs.segments, inputs.center, is_closed=True)
    outputs.geometry = with_normals(torus)
