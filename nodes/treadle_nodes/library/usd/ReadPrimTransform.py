"""A prim's transform to world space."""

from treadle_nodes.omnigraph.prim_geometry import world_matrix
from treadle_nodes.omnigraph.stages import find_prim, with_node_stage
from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    outputs.matrix = with_node_stage(
        inputs, context, lambda stage, clock: world_matrix(find_prim(stage, inputs.primPath), clock).tolist()
    )
