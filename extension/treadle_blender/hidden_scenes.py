"""Making and removing the hidden scenes in which a result's inputs are evaluated; see `stage`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import bpy

from . import values
from .components import WITH_GEOMETRY
from .instancers import instanced_children, shows_collection
from .instancing import LISTS_INSTANCES, has_nodes
from .node_trees import add_node, new_geometry_group
from .settings import STAGE_MARK

_NAME = ".Treadle"
_EVALUATION_EVENTS = ("frame_change_pre", "frame_change_post", "depsgraph_update_pre", "depsgraph_update_post")


@contextmanager
def unheard() -> Iterator[None]:
    """Other add-ons' handlers expect the artist's scene at the artist's frame, so they do not hear of a hidden one."""
    lists = [(handlers, handlers[:]) for event in _EVALUATION_EVENTS if (handlers := getattr(bpy.app.handlers, event))]
    for handlers, every in lists:
        handlers[:] = [each for each in every if getattr(each, "__module__", None) == f"{__package__}.handlers"]
    try:
        yield
    finally:
        for handlers, every in lists:
            handlers[:] = every


def is_stage(scene: Any) -> bool:
    return STAGE_MARK in scene


def owner_of(stage: Any) -> int:
    return int(stage[STAGE_MARK])


def remove_stages(owner: int | None = None) -> None:
    """Remove the hidden scenes of one result, or of all."""
    for scene in [each for each in bpy.data.scenes if is_stage(each) and owner in (None, each[STAGE_MARK])]:
        for probe in [each for each in scene.collection.objects if STAGE_MARK in each]:
            owned = [probe.data, probe.instance_collection, *(modifier.node_group for modifier in probe.modifiers)]
            bpy.data.batch_remove([probe, *filter(None, owned)])
        bpy.data.scenes.remove(scene)


def new_stage(scene: Any, result: Any, sources: list[Any], animated: list[str], *, whole: bool) -> Any:
    """It depends on the sources and on the `animated` values of the result, or on the `whole` scene."""
    stage = bpy.data.scenes.new(_NAME)
    stage[STAGE_MARK] = result.session_uid
    _follow_properties(stage, scene)
    stage.render.fps, stage.render.fps_base = scene.render.fps, scene.render.fps_base
    if whole:
        stage.background_set = scene
    probe = bpy.data.objects.new(_NAME, None)
    probe[STAGE_MARK] = result.session_uid
    stage.collection.objects.link(probe)
    reads = [(result, "matrix_world[0][0]")]
    reads += [(source, "matrix_world[0][0]") for source in sources]
    reads += [(source, "dimensions[0]") for source in sources if source.type in WITH_GEOMETRY]
    for name in animated:
        value, path = values.plain(result[values.property_name(name)]), values.data_path(name)
        parts = [f"[{index}]" for index in range(len(value))] if isinstance(value, list) else [""]
        reads += [(result, path + part) for part in parts]
    driver = probe.driver_add("empty_display_size").driver
    driver.type = "SUM"
    for block, path in reads:
        target = driver.variables.new().targets[0]
        target.id, target.data_path = block, path
    for block in (result, *sources):
        variable = driver.variables.new()
        variable.type = "TRANSFORMS"
        variable.targets[0].id = block
    return stage


def needs_probe(source: Any) -> bool:
    return shows_collection(source) or (not LISTS_INSTANCES and has_nodes(source))


def new_probe(stage: Any, source: Any) -> Any:
    """An object that depends on all that the source shows. For an older Blender, its mesh is their instances."""
    probe, group = bpy.data.objects.new(_NAME, bpy.data.meshes.new(_NAME)), new_geometry_group(_NAME)
    shown = add_node(group, "GeometryNodeObjectInfo", {"Object": source}).outputs["Geometry"]
    if has_nodes(source):
        copies = add_node(group, "GeometryNodeSeparateComponents", {0: shown}).outputs["Instances"]
        shown = add_node(group, "GeometryNodeRealizeInstances", {0: copies})
    elif not LISTS_INSTANCES:
        shown = add_node(group, "GeometryNodeSeparateComponents", {0: shown}).outputs["Mesh"]
    add_node(group, "NodeGroupOutput", {0: shown})
    probe[STAGE_MARK], probe.modifiers.new(_NAME, "NODES").node_group = stage[STAGE_MARK], group
    stage.collection.objects.link(probe)
    return probe


def show_instancer(stage: Any, instancer: Any) -> Any:
    """An empty whose instances are the instancer's; see `instancers`."""
    empty, members = bpy.data.objects.new(_NAME, None), bpy.data.collections.new(_NAME)
    for member in (instancer, *instanced_children(instancer)):
        members.objects.link(member)
    empty[STAGE_MARK] = members[STAGE_MARK] = stage[STAGE_MARK]
    empty.instance_type, empty.instance_collection = "COLLECTION", members
    stage.collection.objects.link(empty)
    return empty


def numbers_of(scene: Any) -> dict[str, Any]:
    """Its custom properties that are numbers, or lists of them."""
    numeric = {key: each for key, each in scene.items() if isinstance(each, int | float) or hasattr(each, "typecode")}
    return {key: values.plain(each) for key, each in numeric.items()}


def _follow_properties(stage: Any, scene: Any) -> None:
    """Drivers that read the active scene find the hidden one."""
    for key, value in numbers_of(scene).items():
        stage[key], path = value, f'["{bpy.utils.escape_identifier(key)}"]'
        for index in range(len(value)) if isinstance(value, list) else [-1]:
            driver = stage.driver_add(path, index).driver
            driver.type, target = "SUM", driver.variables.new().targets[0]
            target.id_type, target.id, target.data_path = "SCENE", scene, path + (f"[{index}]" if index >= 0 else "")
