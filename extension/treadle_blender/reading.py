"""An evaluated object as a bundle's attributes, in the object's own space."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from . import components
from .attribute_types import Origin, identifier
from .components import Reading
from .instancers import Placed, is_instancer
from .instancing import PartsReader, has_parts
from .protocol import Array, Attribute, Geometry, Stream, same_array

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
        self.materials: list[int | None] = []  # By session_uid, if its instances bring their own.
        self._reading = Reading(with_attributes, self.origins)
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

    def follow(self, evaluated: Any, realized: Any, placed: Placed, *, reshaped: bool) -> dict[str, Stream]:
        """Bring `geometry` up to date, but for what is returned: the points of a mesh that time only deforms.

        `realized` is an object whose mesh is all its instances, for a Blender that cannot list them.
        """
        if not (reshaped or self._streaming):
            return {}
        length = len(self.geometry["points"].values) if self.geometry else 0
        self._streaming = not self._edited and _only_deforms(evaluated) and 0 < length == len(evaluated.data.vertices)
        if not self._streaming:
            self._read(evaluated, realized, placed)
            return {}
        names = ("points", "normals") if self.normals == "sent" else ("points",)
        return {name: Stream(length, partial(_fill, evaluated, name)) for name in names}

    def _read(self, evaluated: Any, realized: Any, placed: Placed) -> None:
        fresh, self.materials = components.cloud(0 if has_parts(evaluated) else 1), []
        if evaluated.type in components.MESHABLE:
            with components.mesh_of(evaluated) as mesh:
                fresh = self._mesh(evaluated, mesh) if mesh else components.cloud(0)
        elif evaluated.type in components.CLOUDS:
            fresh = self._reading.data(evaluated.data)
        if has_parts(evaluated):
            reader = PartsReader(self._reading, placed)
            fresh |= reader.read(evaluated, realized)
            self.materials = reader.materials
        self.geometry = {name: self._kept(name, attribute) for name, attribute in fresh.items()}
        self._edited = False

    def _kept(self, name: str, fresh: Attribute) -> Attribute:
        old = self.geometry.get(name)
        return old if old and old.domain == fresh.domain and same_array(old.values, fresh.values) else fresh

    def _mesh(self, evaluated: Any, mesh: Any) -> Geometry:
        geometry = self._reading.mesh(mesh, marks_edges=evaluated.type == "MESH")
        if not self._reading.with_attributes:
            return geometry
        if self._normals == "sent" and len(mesh.polygons):
            geometry["normals"] = Attribute("point", components.get(mesh.vertex_normals, "vector", "float32", (3,)))
        return self._vertex_groups(evaluated, mesh, geometry) | geometry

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
            and not any(kind.startswith(_WEIGHT_MODIFIERS) for kind in components.modifier_types(evaluated))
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
    return not is_instancer(evaluated) and all(
        kind in _POINT_MODIFIERS for kind in components.modifier_types(evaluated)
    )


def _fill(evaluated: Any, name: str, room: Array) -> None:
    mesh = evaluated.data  # A mesh from `to_mesh` would share its points, and so copy them when they are touched.
    vectors = mesh.attributes["position"].data if name == "points" else mesh.vertex_normals
    vectors.foreach_get("vector", room.reshape(-1))
