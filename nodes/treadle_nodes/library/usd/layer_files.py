"""Where the nodes that write prims may write."""

from pathlib import Path

from treadle_nodes.library.files import file_to_write
from treadle_ogn import Context, Inputs


def layer_file(inputs: Inputs, context: Context) -> Path | None:
    """The layer for this frame, if the graph may write there; None if the node names none."""
    return file_to_write(context, inputs.layer, ".usdc", ".usda", ".usd") if inputs.layer else None
