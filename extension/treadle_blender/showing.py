"""Showing all the pieces of a result: its own mesh, and the rest through helpers."""

from __future__ import annotations

import os
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import bpy

from . import helpers
from .attribute_types import Origin
from .child import BridgeError
from .point_cloud import show_as_points
from .protocol import CURVE_COUNTS, VDB, Array, Piece
from .writing import DataWriter, own_mesh


class ResultWriter:
    """Holds no Blender data between calls."""

    def __init__(self) -> None:
        self._writers = {"": DataWriter()}
        self._layout: dict[str, list[str]] | None = None
        self._keys: dict[int, str] = {}  # Of the helpers, by session_uid.
        self._group: int | None = None
        self._files: dict[str, list[str]] = {}

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(each for writer in self._writers.values() for each in writer.warnings.values()))

    @property
    def has_curves(self) -> bool:
        return "/curves" in (self._layout or ())

    def forget(self) -> None:
        self._writers[""].forget()

    def knows(self, result: Any) -> bool:
        """Whether all is as it was left, so that changes alone will do."""
        return self._has_helpers(result) and self._writers[""].knows(self._holders(result)[""].data)

    def prepare(self, result: Any) -> None:
        if not helpers.is_hair(result):
            self._writers[""].prepare(result.data)

    def clear(self, result: Any) -> None:
        own_mesh(result)
        if self._layout != {"": []} or not self._has_helpers(result):
            self._build(result, {"": []})
        self._writers[""].clear(self._holders(result)[""].data)

    def take_back(self, result: Any) -> None:
        """Undo would free helpers that were made since its last step, and leave the result pointing at them.

        Once nothing uses them they can be removed, and are made again afterwards.
        """
        if self._keys:
            helpers.parts_modifier(result).node_group = None

    def write(self, result: Any, pieces: Mapping[str, Piece], origins: Mapping[str, Origin]) -> None:
        layout = {key: piece.models for key, piece in pieces.items()}
        if layout != self._layout or not self._has_helpers(result):
            self._build(result, layout)
        holders = self._holders(result)
        for key, (_, names, changed) in pieces.items():
            holder = holders[key]
            if helpers.kind_of(key) == "volumes":
                if VDB in changed:
                    holder.data.filepath = self._stored(key, changed[VDB].values)
                continue
            if CURVE_COUNTS in changed:  # Before Blender 4.3, curves can only be added.
                old, holder.data = holder.data, helpers.new_data(key, holder.name)
                bpy.data.hair_curves.remove(old)
                holder.data.add_curves(changed[CURVE_COUNTS].values.tolist())
            self._writers[key].write(holder.data, names, changed, origins)

    def dress(self, result: Any) -> None:
        """Bring the modifiers, and the helpers' materials, into line with the result."""
        helpers.parts_modifier(result)
        materials = [slot.material for slot in result.material_slots]
        for key, holder in self._holders(result).items():
            kind = helpers.kind_of(key)
            wanted = [each for each in materials if _fills_volume(each)][:1] if kind == "volumes" else materials
            if kind != "copies" and holder != result:
                _set_materials(holder.data, wanted)
            if kind == "volumes" and wanted:
                _match_density(holder.data.display, wanted[0])
            if not kind and holder.type == "MESH":
                show_as_points(holder, wanted=result.treadle.as_points)

    def _build(self, result: Any, layout: dict[str, list[str]]) -> None:
        made = helpers.build(result, layout)
        self._writers = {key: DataWriter() for key in made} | {"": self._writers[""]}
        self._layout, self._keys = layout, {helper.session_uid: key for key, helper in made.items()}
        self._group = helpers.parts_modifier(result).node_group.session_uid if made else None

    def _holders(self, result: Any) -> dict[str, Any]:
        """The object whose data each piece is."""
        return {"": result} | self._helpers()

    def _helpers(self) -> dict[str, Any]:
        found = (each for each in bpy.data.objects if each.session_uid in self._keys) if self._keys else ()
        return {self._keys[each.session_uid]: each for each in found}

    def _has_helpers(self, result: Any) -> bool:
        """A copy of the result shares them, until one of the two has made its own."""
        if not self._keys:
            return not helpers.is_hair(result)
        group = helpers.parts_modifier(result).node_group
        is_own = group is not None and group.session_uid == self._group and group.users == 1
        return is_own and len(self._helpers()) == len(self._keys)

    def _stored(self, key: str, content: Array) -> str:
        """Blender remembers a file by its name, and a viewport may still be reading the last one."""
        files = self._files.setdefault(key, [])
        files.append(os.path.join(bpy.app.tempdir, f"treadle-{uuid.uuid4().hex}.vdb"))
        while len(files) > 2:
            with suppress(OSError):
                os.remove(files.pop(0))
        try:
            with open(files[-1], "wb") as file:
                file.write(content.data)
        except OSError as error:
            raise BridgeError(f"A volume cannot be written to {bpy.app.tempdir}: {error.strerror}") from None
        return files[-1]


def _fills_volume(material: Any) -> bool:
    nodes = material.node_tree.nodes if material and material.node_tree else ()
    return any(node.type == "OUTPUT_MATERIAL" and node.inputs["Volume"].is_linked for node in nodes)


def _match_density(display: Any, material: Any) -> None:
    """The solid viewport knows nothing of materials."""
    shader = next((node for node in material.node_tree.nodes if node.type == "PRINCIPLED_VOLUME"), None)
    if shader and (density := shader.inputs["Density"].default_value) > 1 and display.density != density:
        display.density = density


def _set_materials(data: Any, wanted: list[Any]) -> None:
    """In place, because removing a slot would renumber the faces' materials."""
    slots = data.materials
    for index in range(max(len(slots), len(wanted))):
        material = wanted[index] if index < len(wanted) else None
        if index == len(slots):
            slots.append(material)
        elif slots[index] != material:
            slots[index] = material
