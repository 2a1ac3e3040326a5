"""Some prims as one geometry in world space."""

from typing import Any

from treadle_nodes.formats.usd_read import stage_to_graph
from treadle_nodes.omnigraph.prim_geometry import read_prims
from treadle_nodes.omnigraph.stages import Clock, with_node_stage
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import converted


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    def read(stage: Any, clock: Clock) -> Bundle:
        return converted(read_prims(stage, inputs.prims, clock), stage_to_graph(stage, inputs.convert))

    outputs.geometry = with_node_stage(inputs, context, read)
