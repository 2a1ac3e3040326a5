"""One piece of some geometry."""

from treadle_nodes.library.geometry.pieces import Pieces
from treadle_nodes.library.surfaces import real_geometry
from treadle_ogn import Bundle, Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    geometry, name = inputs.geometry, inputs.attribute
    pieces = context.cached(
        "pieces", (geometry,), lambda: Pieces(real_geometry(geometry, context), name, "inputs.attribute"), name
    )
    outputs.geometry, outputs.count = pieces[inputs.index] if 0 <= inputs.index < len(pieces) else Bundle(), len(pieces)
