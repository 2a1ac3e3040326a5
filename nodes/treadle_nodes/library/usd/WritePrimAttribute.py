"""Set one attribute of a prim, in a layer over the stage."""

from typing import Any

from pxr import Sdf

from treadle_nodes.formats.errors import Unfit
from treadle_nodes.library.usd.layer_files import layer_file
from treadle_nodes.omnigraph.layers import Opinion, write_layer
from treadle_nodes.omnigraph.prim_geometry import with_points
from treadle_nodes.omnigraph.stages import Clock, find_prim, with_node_stage
from treadle_nodes.omnigraph.usd_values import to_usd, usd_type_for
from treadle_ogn import Context, GraphError, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    if inputs.value is None:
        raise GraphError("there is nothing to write", hint="wire an array or a value to it", key="inputs.value")
    if not Sdf.Path.IsValidNamespacedIdentifier(inputs.name):
        raise GraphError(f"{inputs.name!r} cannot name an attribute", key="inputs.name")

    def write(stage: Any, clock: Clock) -> None:
        prim = find_prim(stage, inputs.primPath)
        existing = prim.GetAttribute(inputs.name)
        try:
            type_name = existing.GetTypeName() if existing else usd_type_for(inputs.value)
            opinion = Opinion(prim.GetPath(), inputs.name, type_name, to_usd(inputs.value, type_name))
        except Unfit as unfit:
            raise Unfit(str(unfit), f"attribute {prim.GetPath()}.{inputs.name}") from None
        if inputs.name == "points" and type_name == Sdf.ValueTypeNames.Point3fArray:
            outputs.geometry = with_points(prim, opinion.value, clock)
        if file := layer_file(inputs, context):
            write_layer(file, stage, clock.time(), [opinion])

    with_node_stage(inputs, context, write, "write over")
    outputs.value = inputs.value
