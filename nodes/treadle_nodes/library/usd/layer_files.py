"""Where the nodes that write prims may write."""

from pathlib import Path

from treadle_nodes.library.files import target_for
from treadle_ogn import Context, Inputs


def layer_file(inputs: Inputs, context: Context) -> Path | None:
    """The layer for this frame, or None if the node names none. Ask with the stage open, so that its files count."""
    return target_for(context, inputs.layer, "stage").path if inputs.layer else None
