"""Split every face into triangles."""

import numpy as np

from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import TRIANGLE_KERNELS, selected, topology_of, triangles_of, with_models_changed

KERNELS = TRIANGLE_KERNELS


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    def triangulated(mesh: Bundle) -> Bundle:
        if (topology_of(mesh, "inputs.geometry").faces.counts.numpy() == 3).all():
            return mesh
        triangles = triangles_of(mesh, "inputs.geometry", context.run)
        picks = {"face": triangles.faces.numpy(), "corner": triangles.corners.numpy().ravel()}
        return selected(mesh, picks, faceVertexCounts=np.full(len(triangles), 3, np.int32))

    outputs.geometry = with_models_changed(inputs.geometry, triangulated)
