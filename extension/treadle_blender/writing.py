"""Putting a piece of a graph's result into a mesh or curves that the extension owns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import bpy
import numpy as np

from .attribute_types import BUNDLE_NAMES, DOMAINS, LAYOUTS, Origin
from .pointers import UNAVAILABLE, Slot, point
from .protocol import CURVE_COUNTS, EDGES, TOPOLOGY, Array, Attribute, Geometry

_OWNED = "treadle_result"
_NAME_BYTES = 63
_VOLUME_NAMES = ("color", "density", "flame", "heat", "temperature")
_BLENDER_NAMES = {ours: theirs for theirs, ours in BUNDLE_NAMES.items()} | {"st": "UVMap"}
_BLENDER_DOMAINS = {ours: theirs for theirs, ours in DOMAINS.items()}
_MESH = Slot("meshes", lambda result: result.data, lambda result, mesh: setattr(result, "data", mesh))


def new_result_mesh(name: str) -> Any:
    mesh = bpy.data.meshes.new(name)
    mesh[_OWNED] = True
    return mesh


def own_mesh(result: Any) -> None:
    """Give the object a mesh that may be overwritten: made by us, and its alone. Curves of its own are not written."""
    if not _is_mesh(mesh := result.data):
        return
    if not mesh.get(_OWNED):
        mesh.use_fake_user = True
        point(result, _MESH, new_result_mesh(result.name))
        for material in mesh.materials:
            result.data.materials.append(material)
    elif mesh.users - mesh.use_fake_user > 1:
        point(result, _MESH, mesh.copy())


class DataWriter:
    """Writes a mesh, or curves that have their sizes already."""

    def __init__(self) -> None:
        self.warnings: dict[str, str] = {}
        self._written: dict[str, tuple[str, str]] = {}  # The domain and Blender's name, by the bundle's name.
        self._shape: tuple[int, ...] | None = None
        self._changing: list[str] = []  # Blender's names of the attributes that the last write changed in place.

    def forget(self) -> None:
        self._shape = None

    def knows(self, mesh: Any) -> bool:
        """Whether the mesh is as it was left, so that changes alone will do."""
        return self._shape == _shape(mesh)

    def prepare(self, mesh: Any) -> None:
        """The first touch copies an attribute, which Blender's evaluation shares. Do it while the engine works."""
        for label in self._changing:
            if (attribute := mesh.attributes.get(label)) is not None and len(attribute.data):
                attribute.data[0]

    def clear(self, mesh: Any) -> None:
        self.forget()
        self.warnings.clear()
        if len(mesh.vertices):
            mesh.clear_geometry()

    def write(self, mesh: Any, names: list[str], changed: Geometry, origins: Mapping[str, Origin]) -> None:
        """`names` are all of the result's attributes. New topology comes with every one of them."""
        gone = [name for name in self._written if name not in names]
        if TOPOLOGY[0] in changed:
            if CURVE_COUNTS not in changed:
                points, counts, corners = (changed[name].values for name in ("points", *TOPOLOGY))
                _rebuild(mesh, points, counts, corners, changed.get(EDGES))
            self.warnings.clear()
        for name in gone:
            self._remove(mesh, name)
        for name, (domain, values) in changed.items():
            if name not in (*TOPOLOGY, EDGES, CURVE_COUNTS):
                self.warnings.pop(name, None)
                if name in _VOLUME_NAMES and domain != "whole":
                    self.warnings[name] = f"Cycles keeps the name '{name}' for volumes; a shader needs another"
                try:
                    self._put(mesh, name, domain, values, origins.get(name))
                except ValueError as error:
                    self._remove(mesh, name)
                    self.warnings[name] = f"The attribute '{name}' is left out: {error}"
        self.warnings = {name: warning for name, warning in self.warnings.items() if name in names}
        self._shape = _shape(mesh)
        self._changing = [] if TOPOLOGY[0] in changed else [self._written[n][1] for n in changed if n in self._written]
        if "points" in changed and _is_mesh(mesh) and len(mesh.vertices):
            # A bulk write leaves Blender's bounds, normals and triangles as they were; a single one renews them.
            mesh.vertices[0].co = changed["points"].values[0]
        if changed or gone:
            mesh.update_tag()

    def _remove(self, mesh: Any, name: str) -> None:
        domain, label = self._written.pop(name, ("", ""))
        if domain == "whole":
            mesh.pop(label, None)
        elif (attribute := mesh.attributes.get(label)) and not attribute.is_required:
            mesh.attributes.remove(attribute)

    def _put(self, mesh: Any, name: str, domain: str, values: Array, origin: Origin | None) -> None:
        label = origin.name if origin else _BLENDER_NAMES.get(name, name)
        if label.startswith(".") or label == _OWNED or (label == "position" and name != "points"):
            raise ValueError("Blender keeps that name for itself")
        if len(label.encode()) > _NAME_BYTES:
            raise ValueError("its name is too long")
        if name == "widths":
            values = values * np.float32(0.5)
        elif name == "displayColor" and values.shape[1:] == (3,):
            values = np.concatenate([values, np.ones((len(values), 1), values.dtype)], axis=1, dtype=np.float32)
        if domain == "whole" and len(values) == 1 and name in ("widths", "displayColor"):
            domain, values = "point", np.repeat(values, _shape(mesh)[1], axis=0)
        if self._written.get(name, (domain, label)) != (domain, label):
            self._remove(mesh, name)
        if domain == "whole":
            mesh[label] = values.item() if values.size == 1 else values.reshape(-1).tolist()
        elif len(values):
            _put_attribute(mesh, label, _BLENDER_DOMAINS[domain], values, origin)
        self._written[name] = (domain, label)
        if name == "displayColor" and label in mesh.color_attributes:
            mesh.attributes.default_color_name = mesh.attributes.active_color_name = label
        elif name == "st" and _is_mesh(mesh) and label in mesh.uv_layers:
            mesh.uv_layers.active = mesh.uv_layers[label]
            mesh.uv_layers[label].active_render = True


def _is_mesh(data: Any) -> bool:
    return isinstance(data, bpy.types.Mesh)


def _shape(mesh: Any) -> tuple[int, ...]:
    if not _is_mesh(mesh):
        return mesh.session_uid, len(mesh.points)
    return mesh.session_uid, len(mesh.vertices), len(mesh.polygons), len(mesh.loops)


def _rebuild(mesh: Any, points: Array, counts: Array, corners: Array, edges: Attribute | None) -> None:
    mesh.clear_geometry()
    mesh.vertices.add(len(points))
    if edges and len(edges.values):
        mesh.edges.add(len(edges.values))
        mesh.attributes[".edge_verts"].data.foreach_set("value", edges.values.reshape(-1))
    if len(counts):
        mesh.loops.add(len(corners))
        mesh.polygons.add(len(counts))
        mesh.polygons.foreach_set("loop_start", (np.cumsum(counts, dtype=np.int32) - counts).view(np.uint32))
        mesh.attributes[".corner_vert"].data.foreach_set("value", corners)
        mesh.update(calc_edges=True)


def _put_attribute(mesh: Any, label: str, domain: str, values: Array, origin: Origin | None) -> None:
    if values.dtype.kind == "i" and values.shape[1:] not in ((), (2,)):
        values = values.astype(np.float32)
    form = (values.dtype.name, values.shape[1:])
    fitting = [key for key, each in LAYOUTS.items() if (each.dtype, each.shape) == form]
    if not fitting:
        raise ValueError("Blender has no such type")
    data_type = origin.data_type if origin and origin.data_type in fitting else fitting[0]
    attribute = mesh.attributes.get(label)
    if attribute is None or (attribute.domain, attribute.data_type) != (domain, data_type):
        try:
            if attribute is not None:
                mesh.attributes.remove(attribute)
            attribute = mesh.attributes.new(label, data_type, domain)
        except RuntimeError:
            attribute = None
        if attribute is None or len(attribute.data) != len(values):
            raise ValueError("Blender needs another type or domain for that name")
    attribute.data.foreach_set(LAYOUTS[data_type].field, values.reshape(-1))


def give_materials(result: Any, wanted: list[Any]) -> None:
    """Slots are replaced in place, because clearing them would drop the faces' material indices."""
    materials = result.data.materials
    for index, material in enumerate(wanted):
        if index == len(materials):
            materials.append(None)
        if materials[index] != material:
            point(result, _material_slot(index), material)


def _material_slot(index: int) -> Slot:
    def read(result: Any) -> Any:
        return result.data.materials[index] if index < len(result.data.materials) else UNAVAILABLE

    def write(result: Any, material: Any) -> None:
        result.data.materials[index] = material

    return Slot("materials", read, write)
