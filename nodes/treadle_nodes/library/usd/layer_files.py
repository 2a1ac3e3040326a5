"""Where the nodes that write prims may write."""

from pathlib import Path

from treadle_nodes.library.files import file_to_write
from treadle_ogn import Context, Inputs


def layer_file(inputs: Inputs, context: Context) -> Path | None:
    """The layer for this frame, or None if the node names none. Ask with the stage open, so that its files count."""
    return file_to_write(context, inputs.layer, ".usdc", ".usda", ".usd") if inputs.layer else None
