"""A prim's transform to world space."""

from typing import Any

import numpy as np

from treadle_nodes.formats.usd_read import stage_to_graph
from treadle_nodes.omnigraph.prim_geometry import world_matrix
from treadle_nodes.omnigraph.stages import Clock, find_prim, with_node_stage
from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    def read(stage: Any, clock: Clock) -> Any:
        change = stage_to_graph(stage, inputs.convert).T
        return (np.linalg.inv(change) @ world_matrix(find_prim(stage, inputs.primPath), clock) @ change).tolist()

    outputs.matrix = with_node_stage(inputs, context, read)
