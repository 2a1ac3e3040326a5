"""Split every face into triangles."""

import numpy as np

from treadle_nodes.library.attributes import selected, vectors
from treadle_nodes.library.topology import topology_of
from treadle_nodes.library.triangulation import split, triangulate
from treadle_ogn import Context, Inputs, Outputs

KERNELS = (split,)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    geometry, topology = inputs.geometry, topology_of(inputs.geometry, context)
    if (topology.counts != 3).any():
        corners, faces = triangulate(context, vectors(geometry), topology)
        picks = {"face": faces, "corner": corners.ravel()}
        geometry = selected(geometry, picks, faceVertexCounts=np.full(len(faces), 3, np.int32))
    outputs.geometry = geometry
