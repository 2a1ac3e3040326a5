"""The ReadGeometry node."""

from treadle_nodes.formats.reading import read_geometry
from treadle_nodes.formats.values import as_bundle
from treadle_nodes.library.files import numbered
from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    # Asking for the frame makes the node rerun on every frame, so only an animated file may ask.
    path = context.read_path(numbered(context, inputs.path) if "####" in inputs.path else inputs.path)
    geometry = read_geometry(path, frame=lambda: context.frame, prim_path=inputs.primPath, watch=context.read_path)
    outputs.geometry = as_bundle(geometry)
