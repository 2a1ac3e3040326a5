"""Reading what an object holds beside its own geometry: volumes, instances, and the rest of what its nodes make."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import bpy
import numpy as np

from . import components
from .components import Reading
from .instancers import Placed, is_instancer, shows_collection
from .protocol import TRANSFORMS, Array, Attribute, Geometry

LISTS_INSTANCES = hasattr(bpy.types, "GeometrySet")  # Since Blender 4.5.
_KINDS = {"MESH": "mesh", "CURVES": "curves", "POINTCLOUD": "pointcloud", "VOLUME": "volume"}
_MATRICES = "instance_transform"


def has_nodes(source: Any) -> bool:
    return "NODES" in components.modifier_types(source)


def has_parts(source: Any) -> bool:
    return source.type == "VOLUME" or shows_collection(source) or has_nodes(source) or is_instancer(source)


class PartsReader:
    """For one reading of one object. The parts are named as `protocol` says, and each model is read once."""

    def __init__(self, reading: Reading, placed: Placed) -> None:
        self.materials: list[int | None] = []  # The object's, then its models', to which all indices then refer.
        self._reading = reading
        self._placed = placed
        self._parts: dict[str, Geometry] = {}
        self._numbers: dict[int, str | None] = {}  # Of the objects and collections that are models, by their address.
        self._count = 0

    def read(self, evaluated: Any, realized: Any) -> Geometry:
        own = self.materials = [_uid(slot.material) for slot in evaluated.material_slots] or [None]
        if evaluated.type == "EMPTY":
            own.clear()
        before = len(own)
        parts = dict(self._of_object(evaluated, is_bound=True))
        if realized is not None and len(realized.data.vertices):
            parts["instances"] = self._data(realized.data)
        self._parts |= {f"/{part}": geometry for part, geometry in parts.items()}
        if len(own) == before:
            self.materials = []
        return {f"{part}/{name}": each for part, geometry in self._parts.items() for name, each in geometry.items()}

    def _of_object(self, evaluated: Any, *, is_bound: bool = False) -> Iterator[tuple[str, Geometry]]:
        own = _KINDS.get(evaluated.type, "mesh")
        materials = [slot.material for slot in evaluated.material_slots]
        if evaluated.type == "VOLUME" or (evaluated.type in components.CLOUDS and not is_bound):
            yield own, self._data(evaluated.data, materials)
        elif evaluated.type in components.MESHABLE and not is_bound:
            with components.mesh_of(evaluated) as mesh:
                if mesh:
                    yield own, self._data(mesh, materials)
        if shows_collection(evaluated):
            yield from self._of_collection(evaluated.instance_collection)
        elif LISTS_INSTANCES and has_nodes(evaluated):
            # The mesh of a curve object has its curves already, as edges.
            skipped = (own, "curves") if evaluated.type in ("CURVE", "FONT") else (own,)
            yield from self._of_geometry(evaluated.evaluated_geometry(), skipped)
        for model, matrices in self._placed.get(evaluated.original.session_uid, ()):
            if (number := self._model(model)) is not None:
                yield (
                    number,
                    {TRANSFORMS: Attribute("point", np.ascontiguousarray(matrices.swapaxes(1, 2), np.float32))},
                )

    def _of_collection(self, collection: Any) -> Iterator[tuple[str, Geometry]]:
        for member in collection.all_objects:
            if (number := self._model(member)) is not None:
                matrix = np.array(member.matrix_world, np.float32)
                matrix[:3, 3] -= collection.instance_offset
                yield number, {TRANSFORMS: Attribute("point", np.ascontiguousarray(matrix.T[None]))}

    def _of_geometry(self, geometry: Any, skipped: tuple[str, ...] = ()) -> Iterator[tuple[str, Geometry]]:
        for kind in _KINDS.values():
            if kind not in skipped and (data := getattr(geometry, kind)) is not None:
                yield kind, self._data(data)
        if (copies := geometry.instances_pointcloud()) is None or not len(copies.points):
            return
        picks = components.get(copies.attributes[".reference_index"].data, "value", "int32")
        given = self._reading.attributes(copies)
        attributes = {name: each.values for name, each in given.items() if name not in ("points", _MATRICES)}
        attributes[TRANSFORMS] = components.get(copies.attributes[_MATRICES].data, "value", "float32", (4, 4))
        references, order = geometry.instance_references(), np.argsort(picks, kind="stable")
        bounds: Array = np.searchsorted(picks[order], np.arange(1, len(references)))
        for reference, rows in zip(references, np.split(order, bounds), strict=True):
            if len(rows) and (number := self._model(reference)) is not None:
                yield number, {name: Attribute("point", values[rows]) for name, values in attributes.items()}

    def _model(self, reference: Any) -> str | None:
        """Its number, if it has anything to show."""
        if not isinstance(reference, bpy.types.ID):
            return reference and self._numbered(self._of_geometry(reference))
        if (address := reference.as_pointer()) not in self._numbers:
            self._numbers[address] = None  # In case it holds itself.
            read = self._of_object if isinstance(reference, bpy.types.Object) else self._of_collection
            self._numbers[address] = self._numbered(read(reference))
        return self._numbers[address]

    def _numbered(self, found: Iterator[tuple[str, Geometry]]) -> str | None:
        if not (parts := {part: geometry for part, geometry in found if geometry}):
            return None
        self._count += 1
        self._parts |= {f"{self._count}/{part}": geometry for part, geometry in parts.items()}
        return str(self._count)

    def _data(self, data: Any, materials: list[Any] | None = None) -> Geometry:
        geometry = self._reading.data(data)
        if "points" in geometry and not len(geometry["points"].values):
            return {}
        uids = [_uid(each) for each in materials or data.materials]
        if not (self._reading.with_attributes and any(uids)):
            return geometry
        self.materials += [uid for uid in dict.fromkeys(uids) if uid not in self.materials]
        slots = np.array([self.materials.index(uid) for uid in uids], np.int32)
        for domain, counts in (("face", "faceVertexCounts"), ("curve", "curveVertexCounts")):
            if counts in geometry and (count := len(geometry[counts].values)):
                own = geometry.get("material_index", Attribute(domain, np.zeros(count, np.int32)))
                return geometry | {"material_index": Attribute(own.domain, slots.take(own.values, mode="clip"))}
        return geometry


def _uid(material: Any) -> int | None:
    return material.original.session_uid if material else None
