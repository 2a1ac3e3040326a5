"""Split faces into triangles."""

import numpy as np

from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import TRIANGLE_KERNELS, for_each_part, grouped, picked, selected, topology_of, triangles_of

KERNELS = TRIANGLE_KERNELS


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    def triangulated(mesh: Bundle) -> Bundle:
        faces = topology_of(mesh, "inputs.geometry").faces
        counts, is_split = faces.counts.numpy(), picked(mesh, inputs.selection if len(faces) else "", "face")
        if (counts[is_split] == 3).all():
            return mesh
        triangles = triangles_of(mesh, "inputs.geometry", context.run)
        owners, corners = triangles.faces.numpy(), triangles.corners.numpy().ravel()
        if not is_split.all():
            corners = np.append(corners[is_split[owners].repeat(3)], np.flatnonzero(~is_split.repeat(counts)))
            corners = corners[grouped(faces.owners.numpy()[corners], len(faces))[1]]
            owners = np.arange(len(faces)).repeat(np.where(is_split, np.maximum(counts - 2, 0), 1))
        return selected(
            mesh, {"face": owners, "corner": corners}, faceVertexCounts=np.where(is_split, 3, counts)[owners]
        )

    outputs.geometry = for_each_part(inputs.geometry, triangulated, inputs.selection)
