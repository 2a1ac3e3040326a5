"""Each kind of Blender's evaluated data as a bundle's attributes: meshes, curves, points and volumes."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import bpy
import numpy as np

from .attribute_types import BUNDLE_NAMES, DOMAINS, LAYOUTS, Origin, identifier
from .child import BridgeError
from .protocol import CURVE_COUNTS, LOOSE_EDGE, TOPOLOGY, VDB, Array, Attribute, Geometry

MESHABLE = ("MESH", "CURVE", "SURFACE", "FONT", "META")
CLOUDS = ("POINTCLOUD", "CURVES")
WITH_GEOMETRY = (*MESHABLE, *CLOUDS, "VOLUME")
_CURVE_INDICES = "curveVertexIndices"
_STRUCTURE = ("points", *TOPOLOGY, CURVE_COUNTS, _CURVE_INDICES)
_OF_SPLINES = ("curve_type", "cyclic", "resolution", "handle_", "nurbs_", "knots_mode")
_VDB_UUID = slice(21, 57)


class Reading(NamedTuple):
    with_attributes: bool
    origins: dict[str, Origin]
    """It is told what each attribute was."""

    def data(self, data: Any) -> Geometry:
        if isinstance(data, bpy.types.Mesh):
            return self.mesh(data)
        if isinstance(data, bpy.types.Volume):
            return _volume(data)
        geometry = cloud(0) | self.attributes(data)
        return geometry | _curves(data) if isinstance(data, bpy.types.Curves) and len(data.curves) else geometry

    def mesh(self, mesh: Any, *, marks_edges: bool = True) -> Geometry:
        geometry = cloud(0)
        if len(mesh.polygons):
            starts = get(mesh.polygons, "loop_start", "uint32").view(np.int32)
            corners = get(mesh.attributes[".corner_vert"].data, "value", "int32")
            geometry["faceVertexCounts"] = Attribute("face", np.diff(starts, append=np.int32(len(corners))))
            geometry["faceVertexIndices"] = Attribute("corner", corners)
        geometry |= self.attributes(mesh, next((layer.name for layer in mesh.uv_layers if layer.active_render), None))
        if not self.with_attributes:
            return geometry
        if colors := geometry.get(identifier(mesh.attributes.default_color_name)):
            geometry["displayColor"] = Attribute(colors.domain, np.ascontiguousarray(colors.values[:, :3]))
        geometry |= _loose_edges(mesh, geometry["faceVertexIndices"].values)
        if marks_edges and CURVE_COUNTS in geometry:
            geometry[LOOSE_EDGE] = Attribute("curve", np.ones(len(geometry[CURVE_COUNTS].values), bool))
        return geometry

    def attributes(self, data: Any, uv_map: str | None = None) -> Geometry:
        geometry: Geometry = {}
        hidden = (".", *_OF_SPLINES) if isinstance(data, bpy.types.Curves) else (".",)
        for attribute in data.attributes:
            layout, domain = LAYOUTS.get(attribute.data_type), DOMAINS.get(attribute.domain)
            wanted = self.with_attributes or attribute.name == "position"
            if not (layout and domain and wanted) or attribute.name.startswith(hidden):
                continue
            name = "st" if attribute.name == uv_map else BUNDLE_NAMES.get(attribute.name) or identifier(attribute.name)
            while name in geometry or (name in _STRUCTURE and attribute.name != "position"):
                name += "_"
            values = get(attribute.data, *layout)
            geometry[name] = Attribute(domain, values * np.float32(2) if attribute.name == "radius" else values)
            self.origins[name] = Origin(attribute.name, attribute.data_type)
        return geometry


@contextmanager
def mesh_of(evaluated: Any) -> Iterator[Any]:
    try:
        yield evaluated.to_mesh()
    finally:
        evaluated.to_mesh_clear()


def modifier_types(holder: Any) -> list[str]:
    """Geometry nodes with no group do nothing, and do not count."""
    return [each.type for each in holder.modifiers if each.type != "NODES" or each.node_group]


def cloud(count: int) -> Geometry:
    return {
        "points": Attribute("point", np.zeros((count, 3), np.float32)),
        "faceVertexCounts": Attribute("face", np.zeros(0, np.int32)),
        "faceVertexIndices": Attribute("corner", np.zeros(0, np.int32)),
    }


def get(collection: Any, field: str, dtype: str, shape: tuple[int, ...] = ()) -> Array:
    """The dtype must be Blender's own, sign included, or it converts element by element."""
    values = np.empty((len(collection), *shape), dtype)
    collection.foreach_get(field, values.reshape(-1))
    return values


def _curves(curves: Any) -> Geometry:
    starts = get(curves.curve_offset_data, "value", "int32")
    cyclic = curves.attributes.get("cyclic")
    if cyclic is None or not (is_closed := get(cyclic.data, "value", "bool")).any():
        return {CURVE_COUNTS: Attribute("curve", np.diff(starts))}
    points = np.insert(np.arange(starts[-1], dtype=np.int32), starts[1:][is_closed], starts[:-1][is_closed])
    return _chains(np.diff(starts) + is_closed, points)


def _loose_edges(mesh: Any, corners: Array) -> Geometry:
    """An edge goes on with the curve of the one before it, if they meet at a point that has nothing else."""
    is_loose = np.ones(len(mesh.edges), bool)
    if len(corners):
        is_loose[get(mesh.attributes[".corner_edge"].data, "value", "int32")] = False
    if not is_loose.any():
        return {}
    edges = get(mesh.attributes[".edge_verts"].data, "value", "int32", (2,))[is_loose]
    uses = np.bincount(edges.ravel(), minlength=len(mesh.vertices))
    uses[corners] = 0
    goes_on = (edges[1:, 0] == edges[:-1, 1]) & (uses[edges[1:, 0]] == 2)
    firsts = np.flatnonzero(np.concatenate([[True], ~goes_on]))
    return _chains(np.diff(firsts, append=len(edges)) + 1, np.insert(edges[:, 1], firsts, edges[firsts, 0]))


def _chains(counts: Array, points: Array) -> Geometry:
    return {CURVE_COUNTS: Attribute("curve", counts.astype(np.int32)), _CURVE_INDICES: Attribute("curveVertex", points)}


def _volume(volume: Any) -> Geometry:
    """Blender gives out a volume's voxels only as a file."""
    grids = volume.grids
    if not grids.load():
        raise BridgeError(f"The volume {volume.name} cannot be read: {grids.error_message}")
    if not len(grids):
        return {}
    with tempfile.TemporaryDirectory(dir=bpy.app.tempdir) as folder:
        if not grids.save(path := os.path.join(folder, "input.vdb")):
            raise BridgeError(f"The volume {volume.name} cannot be written to {folder}")
        content = np.fromfile(path, np.uint8)
    content[_VDB_UUID] = ord("0")  # It is random, and equal grids must give equal bytes.
    return {VDB: Attribute("whole", content)}
