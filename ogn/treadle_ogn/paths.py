"""Rewriting the paths that nodes store."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from treadle_ogn.errors import GraphError
from treadle_ogn.graph_reader import read_graph
from treadle_ogn.graph_writer import write_graph
from treadle_ogn.model import Node
from treadle_ogn.registry import Registry
from treadle_ogn.text_files import resolve_path


def with_paths(node: Node, convert: Callable[[str], str], registry: Registry) -> Node:
    """`node` with each stored path converted, also in the graph that it holds."""
    values = dict(node.values)
    for name, port in node.inputs.items():
        if str(port.type) == "path" and values.get(name):
            values[name] = convert(values[name])
    if node.role == "subgraph" and node.definition and node.definition.has_user_ports and "graph" in values:
        with suppress(GraphError, RecursionError):  # Evaluating the node will report it.
            _, nodes, comments = read_graph(values["graph"], registry)
            converted = [with_paths(each, convert, registry) for each in nodes.values()]
            if any(new is not old for old, new in zip(nodes.values(), converted, strict=True)):
                values["graph"] = write_graph(None, converted, comments.values())
    return node if all(value == node.values[name] for name, value in values.items()) else replace(node, values=values)


class PathRebaser:
    """Rewrites nodes' relative paths to existing files, so that they reach the same files from another folder."""

    def __init__(self, old_folder: Path, new_folder: Path, registry: Registry) -> None:
        self._old, self._new = old_folder.resolve(), new_folder.resolve()
        self._registry = registry
        self.moves = self._old != self._new

    def __call__(self, node: Node) -> Node:
        return with_paths(node, self._rebased, self._registry) if self.moves else node

    def _rebased(self, text: str) -> str:
        file = resolve_path(self._old, text)
        is_sequence = "#" in file.name and os.path.isdir(file.parent)
        if os.path.isabs(os.path.expanduser(text)) or not (is_sequence or os.path.exists(file)):
            return text
        try:
            return Path(os.path.relpath(file, self._new)).as_posix()
        except ValueError:  # On another Windows drive.
            return file.as_posix()
