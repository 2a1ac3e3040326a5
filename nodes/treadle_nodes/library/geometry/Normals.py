"""Normals on points, faces or corners."""

from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import (
    NORMAL_KERNELS,
    check_geometry,
    check_least,
    chosen,
    normals_of,
    topology_of,
    with_models_changed,
)

KERNELS = NORMAL_KERNELS


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    chosen(inputs, "domain", dict.fromkeys(("point", "face", "corner")))
    check_least(inputs, cuspAngle=0)
    check_geometry(inputs.geometry, "inputs.geometry")

    def shaded(mesh: Bundle) -> Bundle:
        if len(topology_of(mesh).faces):
            normals = normals_of(mesh, inputs.domain, inputs.cuspAngle, context.run)
            return mesh.with_attribute("normals", normals, inputs.domain)
        if mesh.count("point"):
            context.warn("the geometry has no faces to take normals from")
        return mesh

    outputs.geometry = with_models_changed(inputs.geometry, shaded)
