"""One attribute of a prim."""

from typing import Any

from treadle_nodes.formats.errors import Unfit
from treadle_nodes.omnigraph.stages import Clock, find_prim, with_node_stage
from treadle_nodes.omnigraph.usd_values import to_wire
from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    def read(stage: Any, clock: Clock) -> Any:
        prim = find_prim(stage, inputs.primPath)
        if not inputs.name or not prim.HasAttribute(inputs.name):
            raise Unfit(f"it has no attribute '{inputs.name}'", f"prim {prim.GetPath()}")
        attribute = prim.GetAttribute(inputs.name)
        return to_wire(attribute, clock.time(attribute.ValueMightBeTimeVarying()))

    outputs.value = with_node_stage(inputs, context, read)
