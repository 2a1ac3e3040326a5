"""Cloth, hair, liquid and fire in one click. Each is a graph from `set_ups`, fitted to the selection."""

# Blender reads its properties from annotations, which must therefore stay expressions.
# mypy: disable-error-code="valid-type, misc"

import math
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import bpy
import numpy as np
from bpy.props import EnumProperty

from . import materials, project_files, values
from .components import MESHABLE, WITH_GEOMETRY, get, mesh_of
from .handlers import refresh
from .instancers import shows_collection
from .operators import new_result
from .protocol import Array
from .settings import metres_per_unit

_CLOTH_FACES = 400
_LIQUID_PARTICLES = 30_000
_HAIR_GROUP = "hair"


class _Selection(NamedTuple):
    """`low` and `high` are the corners of the source's box in the world, and `ground` is in metres."""

    source: Any
    low: Array
    high: Array
    metres: float
    ground: float


class _SetUp(NamedTuple):
    graph: str
    first_input: str
    settings: dict[str, Any]
    material: Any
    replaces_source: bool


def _cloth(selection: _Selection) -> _SetUp:
    with mesh_of(selection.source.evaluated_get(bpy.context.evaluated_depsgraph_get())) as mesh:
        faces = max(len(mesh.polygons) if mesh else 0, 1)
    settings = {"subdivisions": max(math.ceil(math.log(_CLOTH_FACES / faces, 4)), 0), "ground": selection.ground}
    material = None if any(slot.material for slot in selection.source.material_slots) else materials.fabric()
    return _SetUp("cloth", "sheet", settings, material, replaces_source=True)


def _hair(selection: _Selection) -> _SetUp:
    source, settings = selection.source, dict[str, Any](ground=selection.ground)
    metres = max(map(abs, source.matrix_world.to_scale())) * selection.metres
    if source.type == "CURVES":
        curves = source.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
        points = get(curves.attributes["position"].data, "vector", "float32", (3,))
        starts = get(curves.curve_offset_data, "value", "int32")
        length = float(np.linalg.norm(points[starts[1:] - 1] - points[starts[:-1]], axis=1).mean()) * metres
        material = None if source.active_material else materials.hair()
        return _SetUp("groom", "hair", settings | _stiffness(length), material, replaces_source=True)
    length = float((selection.high - selection.low).max()) * selection.metres / 5
    if source.type == "MESH" and (group := source.vertex_groups.get(_HAIR_GROUP)):
        scalp = [v.co for v in source.data.vertices if any(g.group == group.index and g.weight for g in v.groups)]
        if len(scalp) > 1:
            settings["area"], length = group.name, 0.7 * float(np.ptp(scalp, axis=0).max()) * metres
    settings |= {"length": _rounded(length), "width": _rounded(length / 150)} | _stiffness(length)
    return _SetUp("hair", "skin", settings, materials.hair(), replaces_source=False)


def _stiffness(length: float) -> dict[str, float]:
    """It grows with the cube of the length, so that hair of any length droops alike."""
    return {"stiffness": _rounded(400 * length**3)}


def _liquid(selection: _Selection) -> _SetUp:
    size = (selection.high - selection.low) * selection.metres
    spacing = (np.maximum(size, size.max() / 20).prod() / _LIQUID_PARTICLES) ** (1 / 3)
    settings = {"spacing": _rounded(spacing), "ground": selection.ground}
    return _SetUp("liquid", "shape", settings, materials.water(), replaces_source=True)


def _fire(selection: _Selection) -> _SetUp:
    size, middle = selection.high - selection.low, (selection.low + selection.high) / 2
    across = max(size[:2].max(), size[2] / 3)
    height = size[2] + 4 * across
    settings: dict[str, Any] = {"base": [*middle[:2].tolist(), float(selection.low[2] - across / 4)]}
    settings |= {"width": _rounded(2.5 * across * selection.metres), "height": _rounded(height * selection.metres)}
    return _SetUp("fire", "source", settings, materials.fire(height, selection.metres), replaces_source=False)


_SET_UPS: dict[str, tuple[Callable[[_Selection], _SetUp], str, str]] = {
    "CLOTH": (_cloth, "MOD_CLOTH", "Make the active object cloth"),
    "HAIR": (_hair, "OUTLINER_OB_CURVES", "Grow hair on the active mesh, or simulate the active hair"),
    "LIQUID": (_liquid, "MOD_FLUIDSIM", "Fill the active object with liquid"),
    "FIRE": (_fire, "OUTLINER_OB_VOLUME", "Set the active object on fire"),
}


class QuickSetUp(bpy.types.Operator):
    """Simulate the active object, with a graph that you can edit. The other selected objects are colliders"""

    bl_idname = "treadle.quick"
    bl_label = "Treadle Quick Set-up"
    bl_options = {"UNDO"}

    kind: EnumProperty(name="Kind", items=[(kind, kind.title(), each[2]) for kind, each in _SET_UPS.items()])

    @classmethod
    def poll(cls, context: Any) -> bool:
        return bool(context.mode == "OBJECT" and context.active_object)

    @classmethod
    def description(cls, context: Any, properties: Any) -> str:
        return f"{_SET_UPS[properties.kind][2]}, with a graph that you can edit. The other selected objects collide"

    def execute(self, context: Any) -> set[str]:
        source = context.active_object
        others = [each for each in context.selected_objects if each != source and _can_collide(each)]
        if source.type == "CURVES" and source.data.surface not in (None, *others):
            others.append(source.data.surface)
        corners, metres = _corners(source, context), metres_per_unit(context.scene)
        is_suited = source.type in MESHABLE or (
            self.kind == "HAIR" and source.type == "CURVES" and len(source.data.curves)
        )
        if not (is_suited and np.ptp(corners, axis=0).any()):
            self.report({"ERROR"}, f"{source.name} has no surface. Select the colliders, and last a mesh")
            return {"CANCELLED"}
        lowest = min(0.0, *(_corners(each, context)[:, 2].min() for each in (source, *others)))
        selection = _Selection(source, corners.min(axis=0), corners.max(axis=0), metres, float(lowest * metres))
        set_up, name = _SET_UPS[self.kind][0](selection), f"{source.name} {self.kind.title()}"
        try:
            graph = _copied_graph(set_up.graph, name)
        except OSError as error:
            self.report({"ERROR"}, f"The graph cannot be written to {error.filename}: {error.strerror}")
            return {"CANCELLED"}
        result = new_result(context, name, graph, source, is_hair=self.kind == "HAIR")
        _configure(result, set_up, source, _one_collider(others, name, context))
        refresh(context.scene)
        return {"FINISHED"}


def draw_quick_effects(menu: Any, context: Any) -> None:
    menu.layout.separator()
    for kind, (_, icon, _) in _SET_UPS.items():
        menu.layout.operator(QuickSetUp.bl_idname, text=f"Treadle {kind.title()}", icon=icon).kind = kind


def _configure(result: Any, set_up: _SetUp, source: Any, collider: Any) -> None:
    settings = result.treadle
    for name in (set_up.first_input, "collider"):
        settings.bindings.add().name = name
    first, second = settings.bindings
    second.object, second.attributes = collider, False
    if not set_up.replaces_source:
        first.object, settings.source = source, None
    for name, value in set_up.settings.items():
        result[values.property_name(name)] = value
    if set_up.material:
        result.data.materials.append(set_up.material)
    settings.inherit_materials = set_up.material is None


def _one_collider(objects: list[Any], name: str, context: Any) -> Any:
    """An input takes one object, so several are gathered in a collection, and an empty shows that."""
    if len(objects) < 2:
        return next(iter(objects), None)
    empty = bpy.data.objects.new(f"{name} Colliders", None)
    empty.instance_type, empty.instance_collection = "COLLECTION", bpy.data.collections.new(empty.name)
    for each in objects:
        empty.instance_collection.objects.link(each)
    context.collection.objects.link(empty)
    empty.hide_render = empty.hide_viewport = True
    return empty


def _copied_graph(template: str, name: str) -> str:
    stored = project_files.new_path(name, ".treadle")
    (path := Path(bpy.path.abspath(stored))).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(Path(__file__).with_name("set_ups") / f"{template}.treadle", path)
    return stored


def _can_collide(candidate: Any) -> bool:
    return candidate.type in WITH_GEOMETRY or shows_collection(candidate)


def _corners(shown: Any, context: Any) -> Array:
    evaluated = shown.evaluated_get(context.evaluated_depsgraph_get())
    matrix = np.array(evaluated.matrix_world)
    corners: Array = np.array(evaluated.bound_box) @ matrix[:3, :3].T + matrix[:3, 3]
    return corners


def _rounded(length: float) -> float:
    return float(f"{length:.2g}")
