"""Rewriting the paths that nodes store."""

import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from treadle_ogn.base.errors import GraphError
from treadle_ogn.base.text_files import resolve_path
from treadle_ogn.definitions.registry import Registry
from treadle_ogn.model.graph_reader import read_graph
from treadle_ogn.model.graph_writer import write_graph
from treadle_ogn.model.records import Node, exposed_name, split_address

_FOLDER_LINE = "# Paths start from "
_TEXT_SOURCES = ("treadle.Constant", "treadle.Input")


def with_paths(node: Node, convert: Callable[[str], str], registry: Registry, is_path_constant: bool = False) -> Node:
    """`node` with each path converted, also in the graph that it holds. A default that changes is stored."""
    changed, text_ports = {}, {"value"} if is_path_constant else set()
    if node.role == "subgraph" and node.definition and node.definition.has_user_ports and "graph" in node.values:
        with suppress(GraphError, RecursionError):  # Evaluating the node will report it.
            _, nodes, comments, typed = read_graph(node.values["graph"], registry)
            converted = _all_with_paths(nodes, convert, registry)
            if any(new is not old for old, new in zip(nodes.values(), converted, strict=True)):
                changed["graph"] = write_graph(None, converted, comments.values(), typed)
            text_ports = {exposed_name(nodes[name]) for name in path_constants(nodes) if nodes[name].role == "input"}
    for name, port in node.inputs.items():
        text = node.values.get(name, port.default) if str(port.type) == "path" or name in text_ports else None
        if text and isinstance(text, str) and (new := convert(text)) != text:
            changed[name] = new
    return replace(node, values={**node.values, **changed}) if changed else node


def _all_with_paths(nodes: Mapping[str, Node], convert: Callable[[str], str], registry: Registry) -> list[Node]:
    constants = path_constants(nodes)
    return [with_paths(node, convert, registry, name in constants) for name, node in nodes.items()]


def path_constants(nodes: Mapping[str, Node]) -> set[str]:
    """The Constants and Inputs that are wired only to paths, so that their text is one, whatever its type."""
    as_path, as_other = set[str](), set[str]()
    for node in nodes.values():
        for name, group in node.wires.items():
            for source, _ in map(split_address, group):
                if nodes[source].type in _TEXT_SOURCES:
                    (as_path if str(node.inputs[name].type) == "path" else as_other).add(source)
    return as_path - as_other


def folder_line(nodes: Mapping[str, Node], folder: Path, registry: Registry) -> str:
    """A comment that says where these nodes' relative paths start; nothing if they have none."""
    marked = _all_with_paths(nodes, lambda text: "" if _is_relative(text) else text, registry)
    if all(new is old for old, new in zip(nodes.values(), marked, strict=True)):
        return ""
    return f"{_FOLDER_LINE}{json.dumps(str(folder))}\n"


def copied_from(text: str) -> Path | None:
    """The folder in a text's `folder_line`, if this machine has it."""
    if line := re.match(rf'\s*{_FOLDER_LINE}(".*")', text):
        with suppress(ValueError):
            return Path(folder) if os.path.isdir(folder := json.loads(line[1])) else None
    return None


def _is_relative(text: str) -> bool:
    return not os.path.isabs(os.path.expanduser(text))


class PathRebaser:
    """Rewrites nodes' relative paths, so that they mean the same files from another folder.

    A graph with no file has only borrowed the working directory. Its first save keeps the paths that reach nothing
    there (`existing_only`), so such a path from another graph is pasted into it as an absolute one (`pin_missing`).
    """

    def __init__(
        self, old: Path, new: Path, registry: Registry, *, existing_only: bool = False, pin_missing: bool = False
    ) -> None:
        self._old, self._new = old.resolve(), new.resolve()
        self._registry, self._existing_only, self._pin_missing = registry, existing_only, pin_missing
        self.moves = self._old != self._new

    def __call__(self, node: Node, is_path_constant: bool = False) -> Node:
        return with_paths(node, self._rebased, self._registry, is_path_constant) if self.moves else node

    def all(self, nodes: Mapping[str, Node]) -> list[Node]:
        return _all_with_paths(nodes, self._rebased, self._registry) if self.moves else list(nodes.values())

    def _rebased(self, text: str) -> str:
        if not _is_relative(text):
            return text
        file = _without_steps_back(resolve_path(self._old, text))
        exists = os.path.exists(file) or ("#" in file.name and os.path.isdir(file.parent))
        if self._existing_only and not exists:
            return text
        if exists or not self._pin_missing:
            with suppress(ValueError):  # On another Windows drive.
                relative = Path(os.path.relpath(file, self._new)).as_posix()
                return relative if _is_relative(relative) else f"./{relative}"
        return file.as_posix()


def _without_steps_back(file: Path) -> Path:
    """Past a link, `..` does not undo the step before it. Other links stay, so that they can be pointed elsewhere."""
    last = max((at for at, part in enumerate(file.parts, 1) if part == ".."), default=0)
    with suppress(ValueError):
        return Path(os.path.realpath(Path(*file.parts[:last])), *file.parts[last:]) if last else file
    return file
