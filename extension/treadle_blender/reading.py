"""An evaluated object as a bundle's attributes, in the object's own space."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .attribute_types import BUNDLE_NAMES, DOMAINS, LAYOUTS, Origin, identifier
from .protocol import Array, Attribute, Geometry, Stream, same_array

_MESHABLE = ("MESH", "CURVE", "SURFACE", "FONT", "META")
_CLOUDS = ("POINTCLOUD", "CURVES")
WITH_GEOMETRY = (*_MESHABLE, *_CLOUDS)
_WEIGHT_MODIFIERS = ("VERTEX_WEIGHT", "DYNAMIC_PAINT", "DATA_TRANSFER", "NODES")
_POINT_MODIFIERS = (
    *("ARMATURE", "CAST", "CLOTH", "COLLISION", "CORRECTIVE_SMOOTH", "CURVE", "DISPLACE", "HOOK", "LAPLACIANDEFORM"),
    *("LAPLACIANSMOOTH", "LATTICE", "MESH_CACHE", "MESH_DEFORM", "SHRINKWRAP", "SIMPLE_DEFORM", "SMOOTH"),
    *("SOFT_BODY", "SURFACE_DEFORM", "WARP", "WAVE"),
)


class ObjectReader:
    """Reads one bound object. An attribute that has not changed stays the same object, so it is not sent again."""

    def __init__(self, *, with_attributes: bool, with_normals: bool) -> None:
        self.geometry: Geometry = {}
        self.origins: dict[str, Origin] = {}
        self._with_attributes = with_attributes
        self._normals = "withheld" if with_attributes and with_normals else ""
        self._weights: Geometry | None = None
        self._edited = True
        self._streaming = False

    @property
    def normals(self) -> str:
        """As a Sample says it."""
        return self._normals if len(self.geometry["faceVertexCounts"].values) else ""

    def send_normals(self, wanted: bool) -> bool:
        """Returns whether the object must be read again."""
        before = self._normals
        self._normals = before and ("sent" if wanted else "withheld")
        self._edited |= self._normals != before
        return self._normals != before

    def note_edit(self) -> None:
        """More than time has changed, so anything may have."""
        self._weights, self._edited = None, True

    def follow(self, evaluated: Any, *, reshaped: bool) -> dict[str, Stream]:
        """Bring `geometry` up to date, but for what is returned: the points of a mesh that time only deforms."""
        if not (reshaped or self._streaming):
            return {}
        length = len(self.geometry["points"].values) if self.geometry else 0
        self._streaming = not self._edited and _only_deforms(evaluated) and 0 < length == len(evaluated.data.vertices)
        if not self._streaming:
            self._read(evaluated)
            return {}
        names = ("points", "normals") if self.normals == "sent" else ("points",)
        return {name: Stream(length, partial(_fill, evaluated, name)) for name in names}

    def _read(self, evaluated: Any) -> None:
        if evaluated.type in _MESHABLE:
            mesh = evaluated.to_mesh()
            try:
                fresh = self._mesh(evaluated, mesh) if mesh else _cloud(np.zeros((0, 3), np.float32))
            finally:
                evaluated.to_mesh_clear()
        elif evaluated.type in _CLOUDS:
            fresh = _cloud(np.zeros((0, 3), np.float32)) | self._attributes(evaluated.data, None)
            if evaluated.type == "CURVES" and len(evaluated.data.curves):
                starts = _get(evaluated.data.curve_offset_data, "value", "int32")
                fresh["curveVertexCounts"] = Attribute("curve", np.diff(starts))
        else:
            fresh = _cloud(np.zeros((1, 3), np.float32))
        self.geometry = {name: self._kept(name, attribute) for name, attribute in fresh.items()}
        self._edited = False

    def _kept(self, name: str, fresh: Attribute) -> Attribute:
        old = self.geometry.get(name)
        return old if old and old.domain == fresh.domain and same_array(old.values, fresh.values) else fresh

    def _mesh(self, evaluated: Any, mesh: Any) -> Geometry:
        geometry = _cloud(np.zeros((0, 3), np.float32))
        if len(mesh.polygons):
            starts = _get(mesh.polygons, "loop_start", "uint32").view(np.int32)
            corners = _get(mesh.attributes[".corner_vert"].data, "value", "int32")
            geometry["faceVertexCounts"] = Attribute("face", np.diff(starts, append=np.int32(len(corners))))
            geometry["faceVertexIndices"] = Attribute("corner", corners)
        uv_map = next((layer.name for layer in mesh.uv_layers if layer.active_render), None)
        geometry |= self._attributes(mesh, uv_map)
        if not self._with_attributes:
            return geometry
        if self._normals == "sent" and len(mesh.polygons):
            geometry["normals"] = Attribute("point", _get(mesh.vertex_normals, "vector", "float32", (3,)))
        if colors := geometry.get(identifier(mesh.attributes.default_color_name)):
            geometry["displayColor"] = Attribute(colors.domain, np.ascontiguousarray(colors.values[:, :3]))
        return self._vertex_groups(evaluated, mesh, geometry) | geometry

    def _attributes(self, data: Any, uv_map: str | None) -> Geometry:
        geometry: Geometry = {}
        for attribute in data.attributes:
            layout, domain = LAYOUTS.get(attribute.data_type), DOMAINS.get(attribute.domain)
            wanted = self._with_attributes or attribute.name == "position"
            if not (layout and domain and wanted) or attribute.name.startswith("."):
                continue
            name = "st" if attribute.name == uv_map else BUNDLE_NAMES.get(attribute.name) or identifier(attribute.name)
            while name in geometry or (
                name in ("points", "faceVertexCounts", "faceVertexIndices") and attribute.name != "position"
            ):
                name += "_"
            values = _get(attribute.data, *layout)
            geometry[name] = Attribute(domain, values * np.float32(2) if attribute.name == "radius" else values)
            self.origins[name] = Origin(attribute.name, attribute.data_type)
        return geometry

    def _vertex_groups(self, evaluated: Any, mesh: Any, geometry: Geometry) -> Geometry:
        """Blender gives weights one by one, which is slow, so they are read again only if they may have changed."""
        groups = evaluated.vertex_groups
        if not groups:
            return {}
        corners, known = geometry["faceVertexIndices"], self._weights
        if (
            known
            and len(next(iter(known.values())).values) == len(mesh.vertices)
            and self._kept("faceVertexIndices", corners) is not corners
            and not any(modifier.type.startswith(_WEIGHT_MODIFIERS) for modifier in evaluated.modifiers)
        ):
            return known
        weights = np.zeros((len(groups), len(mesh.vertices)), np.float32)
        for index, vertex in enumerate(mesh.vertices):
            for member in vertex.groups:
                if member.group < len(weights):
                    weights[member.group, index] = member.weight
        self._weights = {identifier(group.name): Attribute("point", weights[group.index]) for group in groups}
        self.origins |= {identifier(group.name): Origin(group.name, "FLOAT") for group in groups}
        return self._weights


def _only_deforms(evaluated: Any) -> bool:
    """Whether time can change nothing but where the points are."""
    if evaluated.type != "MESH" or evaluated.original.data.animation_data or evaluated.original.data.is_editmode:
        return False
    return all(modifier.type in _POINT_MODIFIERS for modifier in evaluated.modifiers)


def _fill(evaluated: Any, name: str, room: Array) -> None:
    mesh = evaluated.data  # A mesh from `to_mesh` would share its points, and so copy them when they are touched.
    vectors = mesh.attributes["position"].data if name == "points" else mesh.vertex_normals
    vectors.foreach_get("vector", room.reshape(-1))


def _cloud(points: Array) -> Geometry:
    return {
        "points": Attribute("point", points),
        "faceVertexCounts": Attribute("face", np.zeros(0, np.int32)),
        "faceVertexIndices": Attribute("corner", np.zeros(0, np.int32)),
    }


def _get(collection: Any, field: str, dtype: str, shape: tuple[int, ...] = ()) -> Array:
    """The dtype must be Blender's own, sign included, or it converts element by element."""
    values = np.empty((len(collection), *shape), dtype)
    collection.foreach_get(field, values.reshape(-1))
    return values
