"""Any geometry as the one mesh that a host shows."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

import treadle as wp
from treadle_blender.protocol import EDGES
from treadle_nodes.formats.writing import holding
from treadle_ogn import Bundle
from treadle_ogn.hosting import CURVES, FACES, frozen_array
from treadle_ogn.toolkit import Topology, adapt, data_names, topology_of

_OF_CURVES = (CURVES.domain, CURVES.vertex_domain)
_edges: WeakKeyDictionary[Topology, wp.array] = WeakKeyDictionary()


def as_one_mesh(geometry: Bundle, warnings: list[str]) -> Bundle:
    """Instances become real and curves become edges. What cannot be shown is added to `warnings`."""
    has_more = geometry.instances or geometry.volumes or (FACES.indices in geometry and FACES.counts not in geometry)
    if not has_more and not any(geometry.is_string(name) or geometry.domain(name) in _OF_CURVES for name in geometry):
        return geometry
    geometry = holding(geometry, ["faces", "curves"], "A result in Blender", warnings.append)
    if strings := list(filter(geometry.is_string, geometry)):
        warnings.append(f"A result in Blender cannot hold strings, so these are left out: {', '.join(strings)}")
    topology = topology_of(geometry := geometry.without(*strings))
    for name in data_names(geometry):
        if geometry.domain(name) in _OF_CURVES:
            geometry = geometry.with_attribute(name, adapt(geometry, name, "point"))
    geometry = geometry.without(CURVES.counts, CURVES.indices)
    if not len(topology.curves):
        return geometry
    warnings.append("Curves arrive as edges. To render them, add Mesh to Curve and Curve to Mesh in geometry nodes")
    return geometry.with_attribute(EDGES, _curve_edges(topology), "whole")


def _curve_edges(topology: Topology) -> wp.array:
    """Each once, as Blender requires."""
    if topology not in _edges:
        starts = topology.curves.indices.numpy().astype(np.int64)
        ends = starts[topology.curves.following.numpy()]
        keys = np.unique((np.minimum(starts, ends) << 32 | np.maximum(starts, ends))[starts != ends])
        _edges[topology] = frozen_array(np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1), wp.vec2i)
    return _edges[topology]
