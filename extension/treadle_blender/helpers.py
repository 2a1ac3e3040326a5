"""The objects, in no scene, that hold a result's curves, volumes, instances and models, and their nodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import bpy

from .node_trees import add_node, lay_out, new_geometry_group
from .point_cloud import POINTS_MODIFIER
from .protocol import MODEL, TRANSFORMS

_MARK = "treadle_helper"
PARTS_MODIFIER = "Treadle Parts"
_DATA = {"": "meshes", "copies": "meshes", "curves": "hair_curves", "volumes": "volumes"}
_COLLECTIONS = ("node_groups", "collections", "objects", "meshes", "hair_curves", "volumes")


def kind_of(key: str) -> str:
    """Empty for the mesh of a result or a model."""
    return key.partition("/")[2]


def parts_modifier(holder: Any) -> Any:
    """Without a group it costs nothing. It stays, as exporters take an object with no modifier for a still."""
    if (modifier := holder.modifiers.get(PARTS_MODIFIER)) is None:
        modifier = holder.modifiers.new(PARTS_MODIFIER, "NODES")
        modifier.show_expanded = False
        holder.modifiers.move(len(holder.modifiers) - 1, holder.modifiers.find(POINTS_MODIFIER) + 1)
    return modifier


def new_data(key: str, name: str) -> Any:
    data = _marked(getattr(bpy.data, _DATA[kind_of(key)]).new(name))
    if kind_of(key) == "volumes":
        data.velocity_unit = "SECOND"
    return data


def build(result: Any, layout: Mapping[str, list[str]]) -> dict[str, Any]:
    """New helpers in place of the result's last, by their keys. `layout` has the models of each piece."""
    parts_modifier(result).node_group = None
    remove_unused()
    # A collection gives its objects in the order of their names, which is that of their keys.
    names = {key: f".{result.name[:10]} {key.replace('/', ' ').strip()}" for key in layout if key or is_hair(result)}
    made = {key: _marked(bpy.data.objects.new(name, new_data(key, name))) for key, name in names.items()}
    for helper in made.values():
        parts_modifier(helper)
    for key, holder in (made | {"": result}).items():
        if kind_of(key) == "curves":
            parts_modifier(holder).node_group = _polylines_group()
        elif is_hair(holder) or any(f"{key}/{kind}" in made for kind in _DATA):
            parts_modifier(holder).node_group = _parts_group(holder, key, made, layout)
    return made


def is_hair(result: Any) -> bool:
    """Such a result has real curves, for Blender's hair modifiers to work on, and its mesh is a helper."""
    return bool(result.type == "CURVES")


def remove_unused() -> None:
    while unused := [each for kind in _COLLECTIONS for each in getattr(bpy.data, kind) if _is_unused(each)]:
        bpy.data.batch_remove(unused)


def volumes_of(holder: Any) -> Iterator[Any]:
    """The data of every volume that it shows, however deep."""
    modifier = holder.modifiers.get(PARTS_MODIFIER)
    for node in modifier.node_group.nodes if modifier and modifier.node_group else ():
        if node.type == "OBJECT_INFO" and (shown := node.inputs["Object"].default_value) and shown.type == "VOLUME":
            yield shown.data
        elif node.type == "COLLECTION_INFO" and (models := node.inputs["Collection"].default_value):
            for model in models.objects:
                yield from volumes_of(model)


def _is_unused(block: Any) -> bool:
    return not block.users and _MARK in block


def _marked(block: Any) -> Any:
    block[_MARK] = True
    return block


def _polylines_group() -> Any:
    group = _marked(new_geometry_group(".Treadle Polylines"))
    lines = add_node(group, "GeometryNodeCurveSplineType", {0: add_node(group, "NodeGroupInput")}, spline_type="POLY")
    add_node(group, "NodeGroupOutput", {0: lines})
    return group


def _parts_group(holder: Any, key: str, made: Mapping[str, Any], layout: Mapping[str, list[str]]) -> Any:
    """Data of another kind than the holder's is an instance of its object, or renders and exports would miss it."""
    group = _marked(new_geometry_group(f".{PARTS_MODIFIER}"))
    node = partial(add_node, group)
    parts = [] if is_hair(holder) else [node("NodeGroupInput")]
    for helper in map(made.get, (key, f"{key}/curves", f"{key}/volumes")):
        if helper and helper != holder:
            shown = node("GeometryNodeObjectInfo", {"Object": helper, "As Instance": helper.type != holder.type})
            parts.append(shown.outputs["Geometry"])
    if copies := made.get(f"{key}/copies"):
        models = _marked(bpy.data.collections.new(".Treadle Models"))
        for model in layout[f"{key}/copies"]:
            models.objects.link(made[model])
        placing = {
            "Points": node("GeometryNodeObjectInfo", {"Object": copies}).outputs["Geometry"],
            "Instance": node("GeometryNodeCollectionInfo", {"Collection": models, "Separate Children": True}),
            "Pick Instance": True,
            "Instance Index": node("GeometryNodeInputNamedAttribute", {"Name": MODEL}, data_type="INT"),
        }
        matrices = node("GeometryNodeInputNamedAttribute", {"Name": TRANSFORMS}, data_type="FLOAT4X4")
        placed = node("GeometryNodeInstanceOnPoints", placing)
        placed = node("GeometryNodeSetInstanceTransform", {0: placed, "Transform": matrices})
        moving = {0: placed, "Translation": _way_since_whole_frame(group), "Local Space": False}
        parts.append(node("GeometryNodeTranslateInstances", moving))
    node("NodeGroupOutput", {0: node("GeometryNodeJoinGeometry", {0: parts})})
    lay_out(group)
    return group


def _way_since_whole_frame(group: Any) -> Any:
    """Motion blur reads no velocity from instances, but looks at where they are between frames."""
    node = partial(add_node, group)
    seconds, frame = node("GeometryNodeInputSceneTime").outputs
    part = node(
        "ShaderNodeMath", {0: frame, 1: node("ShaderNodeMath", {0: frame}, operation="ROUND")}, operation="SUBTRACT"
    )
    each_frame = node("ShaderNodeMath", {0: seconds, 1: frame}, operation="DIVIDE")
    elapsed = node("ShaderNodeMath", {0: part, 1: each_frame}, operation="MULTIPLY")
    velocity = node("GeometryNodeInputNamedAttribute", {"Name": "velocity"}, data_type="FLOAT_VECTOR")
    return node("ShaderNodeVectorMath", {0: velocity, "Scale": elapsed}, operation="SCALE")
