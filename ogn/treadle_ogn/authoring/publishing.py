"""Between the two forms of a kernel node: a Kernel node in a graph, and a node type."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from treadle_ogn.authoring.subgraphs import SUBGRAPH_TYPE, open_subgraph, store_subgraph
from treadle_ogn.base.errors import GraphError, brief, located
from treadle_ogn.base.text_files import plain_lines, read_text, resolve_path, write_text
from treadle_ogn.definitions.kernel_listing import kernel_node_listing, listing
from treadle_ogn.definitions.launch_settings import default_settings, is_setting
from treadle_ogn.definitions.node_types import COPY_PORT, NodeType, Port, load_definition
from treadle_ogn.definitions.registry import load_module
from treadle_ogn.model.expansion import Expander, subgraph_text, with_paths_from
from treadle_ogn.model.graph import Graph
from treadle_ogn.model.paths import PathRebaser
from treadle_ogn.model.records import Node, Side
from treadle_ogn.model.stored_copies import with_fresh_copy
from treadle_ogn.model.user_ports import port_options, read_user_port, with_ports

KERNEL_TYPE = "treadle.Kernel"

_WRAP = "put it in a subgraph, and publish that"
_CODE_PORTS: tuple[str, ...] = ("codeProvider", "codeStr", "codeFile")


def editable_code(node_type: NodeType) -> str | None:
    """The text that `make_editable` starts from; None if the type has none. It may import the type's module."""
    if node_type.module_name and node_type._imports_helpers:
        return kernel_node_listing(load_module(node_type))
    if node_type.kernel_code or not node_type._has_copies:
        return node_type.kernel_code
    return listing(load_module(node_type))


def make_editable(graph: Graph, name: str) -> None:
    """Store a copy of a node's kernels in the graph, in one undo step.

    A node that is one kernel becomes a Kernel node, and one of a published subgraph's type becomes a Subgraph. Any
    other keeps its type, and launches the kernels in its `codeStr` in place of its own.
    """
    node = graph.node(name)
    if node.role == "subgraph":
        return store_subgraph(graph, name, open_subgraph(graph, name))
    code = node.definition and editable_code(node.definition)
    if not node.definition or not code:
        raise GraphError(f"{node.type} is not written as a kernel, so it has no code to edit", node=name)
    if not node.definition.kernel_code:
        copy = node if node.values.get(COPY_PORT) else with_fresh_copy(node, code)
        return graph._update_ports(f"Edit a copy of {name}", copy)
    kernel = graph.registry[KERNEL_TYPE]
    settings = default_settings(node.inputs)
    settings["dimCount"] = settings["dimCount"] or 1
    settings |= {key: port.default for key, port in node.inputs.items() if key in kernel.inputs and port.type.dtype}
    values = {key: value for key, value in settings.items() if value != kernel.inputs[key].default}
    copy = replace(node, type=KERNEL_TYPE, definition=kernel, values={**values, **node.values, "codeStr": code})
    with located(node=name):
        for side in ("inputs", "outputs"):
            own = [port for port in getattr(node, side).values() if not is_setting(port)]
            copy = with_ports(
                copy, side, [read_user_port(kernel, side, each.name, port_options(each, side)) for each in own]
            )
    graph._update_ports(f"Edit a copy of {name}", copy)


def publish(
    graph: Graph, name: str, path: str | os.PathLike[str], *, type_name: str | None = None, description: str = ""
) -> NodeType:
    """Write a Kernel or Subgraph node as an `.ogn` file that holds its code, and add the type to the graph's registry.

    Stored values become defaults. The type is named `user.` and the file's stem unless `type_name` is given.
    """
    node, file = graph.node(name), Path(path)
    type_name = type_name or f"user.{file.stem}"
    if node.type not in (KERNEL_TYPE, SUBGRAPH_TYPE):
        raise GraphError(f"only a Kernel node or a Subgraph can be published, not {node.type}", hint=_WRAP, node=name)
    if file.suffix.lower() != ".ogn":
        raise GraphError("a node type's file must end in .ogn", file=file)
    if "." not in type_name or not all(part.isidentifier() for part in type_name.split(".")):
        raise GraphError(f"{brief(type_name)} cannot name a node type", hint="use a name such as studio.Ripple")
    if (known := graph.registry.get(type_name)) and known.path.resolve() != file.resolve():
        raise GraphError(f"the node type {type_name} is already defined by {known.path}")
    if node.type == KERNEL_TYPE:
        content, own = {"kernelCode": _code(graph, node).split("\n")}, _CODE_PORTS
    else:
        node = PathRebaser(graph.folder, file.absolute().parent, graph.registry)(node)
        _check_subgraph(graph, node, type_name)
        content, own = {"subgraph": subgraph_text(node).split("\n")}, ("graph",)
        # A default that is a path would start from each graph's folder, not from this file's.
        node = with_paths_from(node, file.absolute().parent, graph.registry)
    body = {
        "version": 1,
        "description": description,
        "categories": ["Published"],
        "inputs": {key: _attribute(node, "inputs", port) for key, port in node.inputs.items() if key not in own},
        "outputs": {key: _attribute(node, "outputs", port) for key, port in node.outputs.items()},
        "metadata": content,
    }
    with suppress(OSError):  # Writing says what is wrong.
        file.parent.mkdir(parents=True, exist_ok=True)
    write_text(file, json.dumps({type_name: body}, indent=4, ensure_ascii=False) + "\n")
    node_type = load_definition(file)
    graph.registry.add(node_type)
    return node_type


def _check_subgraph(graph: Graph, node: Node, type_name: str) -> None:
    with located(node=node.name):
        if any(each.type == type_name for each in Expander(graph.registry).expand(node)):
            raise GraphError(f"the subgraph {type_name} would include itself")


def _code(graph: Graph, node: Node) -> str:
    provider, text, file = (graph.get(f"{node.name}.{port}") for port in _CODE_PORTS)
    if wired := [port for port in _CODE_PORTS if port in node.wires]:
        raise GraphError("code that comes from a wire cannot be published", node=node.name, key=f"wires.{wired[0]}")
    return read_text(resolve_path(graph.folder, file)) if provider == "file" else plain_lines(text)


def _attribute(node: Node, side: Side, port: Port) -> dict[str, Any]:
    attribute = port_options(port, side)
    if side == "inputs" and port.name in node.values:
        attribute["default"] = node.values[port.name]
    metadata: dict[str, Any] = dict(port.metadata)
    metadata |= {key: attribute.pop(key) for key in ("ndim", "size", "domain", "allowedTokens") if key in attribute}
    return {"description": "", **attribute, **({"metadata": metadata} if metadata else {})}
