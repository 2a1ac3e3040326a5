"""Put geometry on prims, in a layer over the stage."""

from typing import Any

import numpy as np

from treadle_nodes.formats.usd_read import stage_to_graph
from treadle_nodes.formats.values import as_geometry
from treadle_nodes.formats.writing import holding
from treadle_nodes.library.usd.layer_files import layer_file
from treadle_nodes.omnigraph.layers import write_layer
from treadle_nodes.omnigraph.prim_geometry import geometry_opinions
from treadle_nodes.omnigraph.stages import Clock, with_node_stage
from treadle_ogn import Context, Inputs, Outputs
from treadle_ogn.toolkit import converted


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:

    def write(stage: Any, clock: Clock) -> None:
        geometry = holding(as_geometry(inputs.geometry), ["faces"], "a prim", context.warn)
        geometry = converted(geometry, np.linalg.inv(stage_to_graph(stage, inputs.convert)))
        opinions = geometry_opinions(stage, inputs.prims, geometry, inputs.names, clock)
        if file := layer_file(inputs, context):
            write_layer(file, stage, clock.time(), opinions)

    with_node_stage(inputs, context, write, "write over")
    outputs.geometry = inputs.geometry
