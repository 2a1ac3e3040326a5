"""What the command's arguments mean."""

from __future__ import annotations

import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path

from treadle import TreadleError
from treadle_cli.common.messages import say
from treadle_data import example_path
from treadle_nodes.formats import file_formats
from treadle_ogn import Graph, GraphError, Port, Registry

_EXAMPLE = "example:"
_FRAMES = re.compile(r"\s*(-?\d{1,9})\s*(?:-\s*(-?\d{1,9})\s*)?")


class UsageError(TreadleError):
    """An argument of the command makes no sense."""


def find_graph(argument: str) -> Path:
    """The file that a path or `example:NAME` stands for."""
    if not argument.startswith(_EXAMPLE):
        return Path(os.path.expanduser(argument))
    try:
        return example_path(argument.removeprefix(_EXAMPLE))
    except ValueError as error:
        raise UsageError(str(error)) from None


def warn_of_broken_node_types() -> None:
    file_formats()  # A plug-in that fails to load joins the errors.
    for error in Registry.default().errors:
        say("warning", error)


def parse_frames(text: str) -> range:
    match = _FRAMES.fullmatch(text)
    if not match:
        raise UsageError(f"--frames {text}: expected a frame such as 12, or a range such as 1-48")
    first, last = int(match[1]), int(match[2] or match[1])
    if last < first:
        raise UsageError(f"--frames {text}: the range ends before it starts")
    return range(first, last + 1)


def split_assignment(text: str, flag: str, form: str) -> tuple[str, str, str]:
    """The node, the port and the text after `=`."""
    address, equals, value = text.partition("=")
    node, _, port = address.strip().partition(".")
    if not (node and port and equals):
        raise UsageError(f"{flag} {text}: expected {form}")
    return node, port, value


def apply_setting(graph: Graph, setting: str, flag: str = "--set") -> None:
    """Carry out one `--set`."""
    name, port, text = split_assignment(setting, flag, "node.input=VALUE")
    address = f"{name}.{port}"
    try:
        graph.get(address)  # refuses a wrong name, and suggests the right one
        node = graph.node(name)
        graph.set(address, _parse_value(text, node.inputs[port], graph.folder))
    except GraphError as error:
        raise UsageError(f"{flag} {address}: {error}") from None
    if port in node.wires or port in node.keyframes or port in node.expressions:
        cause = "a wire" if port in node.wires else "an expression" if port in node.expressions else "keyframes"
        say("warning", f"--set {address} has no effect: the input has {cause}")


def _parse_value(text: str, port: Port, graph_folder: Path) -> object:
    if port.type.kind == "text" and not port.type.is_array:
        quoted = _parse_toml(text) if text.startswith(('"', "'")) else None
        text = quoted if isinstance(quoted, str) else text
        return _resolve_path(text, graph_folder) if port.type.base == "path" and text else text
    for spelling in (text, f"[{text}]" if "," in text else ""):
        if (value := _parse_toml(spelling)) is not None:
            return value
    with suppress(ValueError):  # numbers as TOML does not spell them: .5, 5., 007, (1, 2, 3)
        numbers = [float(part) for part in text.strip("()[] ").split(",")]
        return numbers if "," in text else numbers[0]
    return text


def _parse_toml(text: str) -> object:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return None


def _resolve_path(text: str, graph_folder: Path) -> str:
    """A typed path starts at the working folder, as the shell completes it, unless only the graph's folder has it."""
    path = os.path.abspath(os.path.expanduser(text))
    return text if not os.path.exists(path) and os.path.exists(graph_folder / text) else path
