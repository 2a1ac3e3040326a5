"""Showing a result's loose points as a point cloud, which renders."""

from typing import Any

import bpy

from .pointers import UNAVAILABLE, Slot, point

POINTS_MODIFIER = "Treadle Points"
_DEFAULT_RADIUS = 0.02


def show_as_points(result: Any, *, wanted: bool) -> None:
    """Python cannot resize a point cloud, so a modifier turns a result's loose points into one."""
    mesh, modifier = result.data, result.modifiers.get(POINTS_MODIFIER)
    only_surface = len(mesh.polygons) and "radius" not in mesh.attributes  # Asking a collection's truth copies it.
    if only_surface or not wanted:
        if modifier:
            result.modifiers.remove(modifier)
        return
    if modifier is None:
        if len(mesh.vertices) == 0:
            return
        modifier = result.modifiers.new(POINTS_MODIFIER, "NODES")
        result.modifiers.move(len(result.modifiers) - 1, 0)
    if modifier.node_group is None:
        point(result, _GROUP, bpy.data.node_groups.get(POINTS_MODIFIER) or _points_group())
    material = result.material_slots[0].material if result.material_slots else None
    if _read_material(result) not in (UNAVAILABLE, material):
        point(result, _MATERIAL, material)


def _read_group(result: Any) -> Any:
    """Taking the group away would lose what the artist has set; but setting it made an undo step, so it is safe."""
    if (modifier := result.modifiers.get(POINTS_MODIFIER)) is None:
        return UNAVAILABLE
    if (group := modifier.node_group) is None:
        return None
    sockets = group.interface.items_tree
    as_made = {each.name for each in sockets} == {"Geometry", "Radius", "Material"}
    return group if as_made and _input(result, "Radius") == sockets["Radius"].default_value else UNAVAILABLE


def _write_group(result: Any, group: Any) -> None:
    result.modifiers[POINTS_MODIFIER].node_group = group


def _read_material(result: Any) -> Any:
    return _input(result, "Material")


def _write_material(result: Any, material: Any) -> None:
    modifier = result.modifiers[POINTS_MODIFIER]
    identifier = modifier.node_group.interface.items_tree["Material"].identifier
    if hasattr(modifier, "properties"):
        getattr(modifier.properties.inputs, identifier).value = material
    else:
        modifier[identifier] = material
    result.update_tag(refresh={"DATA"})


_GROUP = Slot("node_groups", _read_group, _write_group)
_MATERIAL = Slot("materials", _read_material, _write_material)


def _input(result: Any, name: str) -> Any:
    """Newer versions of Blender no longer keep inputs as custom properties."""
    modifier = result.modifiers.get(POINTS_MODIFIER)
    socket = modifier and modifier.node_group and modifier.node_group.interface.items_tree.get(name)
    if not socket:
        return UNAVAILABLE
    if hasattr(modifier, "properties"):
        return getattr(modifier.properties.inputs, socket.identifier).value
    return modifier.get(socket.identifier)


def _points_group() -> Any:
    group = bpy.data.node_groups.new(POINTS_MODIFIER, "GeometryNodeTree")
    group.interface.new_socket("Geometry", in_out="OUTPUT", socket_type="NodeSocketGeometry")
    for name, kind in (("Geometry", "Geometry"), ("Radius", "Float"), ("Material", "Material")):
        socket = group.interface.new_socket(name, socket_type=f"NodeSocket{kind}")
        if name == "Radius":
            socket.default_value, socket.min_value = _DEFAULT_RADIUS, 0.0
    kinds = ["InputMeshVertexNeighbors", "SeparateGeometry", "InputNamedAttribute", "Switch"]
    kinds += ["MeshToPoints", "SetMaterial", "JoinGeometry"]
    nodes = [group.nodes.new(kind) for kind in ("NodeGroupInput", *(f"GeometryNode{each}" for each in kinds))]
    nodes.append(group.nodes.new("NodeGroupOutput"))
    for index, node in enumerate(nodes):
        node.location = (200 * index, -200 * (index in (1, 3, 4)))
    given, neighbours, split, radius, either, points, material, join, output = nodes
    radius.inputs["Name"].default_value, either.input_type = "radius", "FLOAT"
    for source, target in (
        (radius.outputs["Exists"], either.inputs["Switch"]),
        (radius.outputs["Attribute"], either.inputs["True"]),
        (given.outputs["Radius"], either.inputs["False"]),
        (either.outputs[0], points.inputs["Radius"]),
        (given.outputs["Geometry"], split.inputs["Geometry"]),
        (neighbours.outputs["Vertex Count"], split.inputs["Selection"]),
        (split.outputs["Inverted"], points.inputs["Mesh"]),
        (points.outputs[0], material.inputs["Geometry"]),
        (given.outputs["Material"], material.inputs["Material"]),
        (material.outputs[0], join.inputs[0]),
        (split.outputs["Selection"], join.inputs[0]),
        (join.outputs[0], output.inputs[0]),
    ):
        group.links.new(source, target)
    return group
