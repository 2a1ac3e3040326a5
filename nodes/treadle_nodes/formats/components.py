"""A geometry's components apart, for formats whose meshes, point clouds and curves share no points."""

from __future__ import annotations

import numpy as np

from treadle_nodes.formats.values import without_domains
from treadle_ogn import Bundle
from treadle_ogn.geometry.domains import CURVES, FACES
from treadle_ogn.toolkit import data_names, selected, topology_of


def surface_and_cloud(geometry: Bundle) -> tuple[Bundle | None, Bundle | None]:
    """Loose points are particles if they have widths or follow the mesh's. Others are only its unused vertices."""
    topology, faceless = topology_of(geometry), without_domains(geometry, FACES.domain, FACES.vertex_domain)
    if not len(topology.faces):
        return None, faceless
    is_used = np.zeros(topology.point_count, bool)
    is_used[topology.faces.indices.numpy()] = True
    if is_used.all() or not ("widths" in geometry or np.count_nonzero(np.diff(is_used)) == 1):
        return geometry, None
    surface = selected(geometry, {"point": np.flatnonzero(is_used)})
    return surface, selected(faceless, {"point": np.flatnonzero(~is_used)})


def curves_of(geometry: Bundle) -> Bundle:
    """Each vertex becomes a point."""
    curves = topology_of(geometry).curves
    geometry = without_domains(geometry, FACES.domain, FACES.vertex_domain)
    arrays, domains = {CURVES.counts: geometry.attribute(CURVES.counts)}, {}
    for name in ("points", *data_names(geometry)):
        domain, values = geometry.domain(name), geometry[name].numpy()
        values = values[curves.indices.numpy()] if domain == "point" else values
        if name != "normals" or values.any():  # Normals make ribbons, and these would have no width.
            arrays[name] = geometry.attribute(name, values)
            domains[name] = "point" if domain == CURVES.vertex_domain else domain
    return Bundle(arrays, domains)
