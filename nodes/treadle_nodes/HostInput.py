"""Geometry from a host, a file or a wire."""

from treadle_nodes.formats.reading import read_geometry
from treadle_nodes.formats.values import as_bundle
from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    geometry = context.supplied()
    if geometry is None and inputs.path:
        path = context.read_path(inputs.path)
        geometry = as_bundle(read_geometry(path, frame=lambda: context.frame, watch=context.read_path))
    outputs.geometry = inputs.default if geometry is None else geometry
