"""Join up to four geometries."""

from treadle_nodes.library.merging import merged
from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    outputs.geometry = merged(context, {f"inputs.{name}": getattr(inputs, name) for name in context.node.inputs})
