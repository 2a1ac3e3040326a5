"""Some prims as one geometry in world space."""

from treadle_nodes.omnigraph.prim_geometry import read_prims
from treadle_nodes.omnigraph.stages import with_node_stage
from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    outputs.geometry = with_node_stage(inputs, context, lambda stage, clock: read_prims(stage, inputs.prims, clock))
