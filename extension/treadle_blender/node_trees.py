"""Building trees of geometry and shader nodes."""

from collections import Counter
from typing import Any

import bpy

_COLUMN, _ROW = 220, 260


def new_geometry_group(name: str) -> Any:
    group = bpy.data.node_groups.new(name, "GeometryNodeTree")
    for side in ("OUTPUT", "INPUT"):
        group.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    return group


def add_node(tree: Any, kind: str, inputs: dict[Any, Any] | None = None, **settings: Any) -> Any:
    """Each input is a value, an output to link, a node whose first output is meant, or a list of those to join."""
    node = tree.nodes.new(kind)
    for name, value in settings.items():
        setattr(node, name, value)
    for socket, given in (inputs or {}).items():
        for each in given if isinstance(given, list) else [given]:
            if isinstance(each, bpy.types.Node | bpy.types.NodeSocket):
                tree.links.new(each.outputs[0] if isinstance(each, bpy.types.Node) else each, node.inputs[socket])
            else:
                node.inputs[socket].default_value = each
    return node


def lay_out(tree: Any) -> None:
    """Put each node to the right of those that feed it, which were all added before it."""
    columns: dict[str, int] = {}
    heights: Counter[int] = Counter()
    for node in tree.nodes:
        feeding = [columns[link.from_node.name] for link in tree.links if link.to_node == node]
        columns[node.name] = column = max(feeding, default=-1) + 1
        node.location, node.select = (column * _COLUMN, -heights[column] * _ROW), False
        heights[column] += 1
