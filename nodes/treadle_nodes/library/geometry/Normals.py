"""Normals on points, faces or corners."""

from treadle_nodes.library import shading
from treadle_nodes.library.attributes import check_least, chosen, vectors
from treadle_nodes.library.topology import topology_of
from treadle_ogn import Context, Inputs, Outputs

KERNELS = (shading.face_normals, shading.corner_angles, shading.point_normals, shading.corner_normals)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    geometry, topology = inputs.geometry, topology_of(inputs.geometry, context)
    chosen(inputs, "domain", topology.sizes)
    check_least(inputs, cuspAngle=0)
    if topology.sizes["face"]:
        result = shading.normals(context, vectors(geometry), topology, inputs.domain, inputs.cuspAngle)
        geometry = geometry.with_attribute("normals", result, inputs.domain)
    elif topology.point_count:
        context.warn("the geometry has no faces to take normals from")
    outputs.geometry = geometry
