"""What a stored copy of a node's kernels was made from, and so what its user changed."""

import difflib
import tomllib
from contextlib import suppress
from functools import cache
from pathlib import Path

from treadle_ogn.definitions.kernel_listing import listing
from treadle_ogn.definitions.node_types import COPY_PORT, ORIGIN_PORT
from treadle_ogn.definitions.registry import load_module
from treadle_ogn.model.node_edits import with_same_ports
from treadle_ogn.model.records import Node

MOST_LINES_SHOWN = 40


@cache
def _first_copies() -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name("first_copies.toml").read_text("utf-8"))


def origin_of(node: Node) -> str:
    """The library's text when the node's copy was made; empty if that is not known."""
    return str(node.values.get(ORIGIN_PORT) or _first_copies().get(node.type, ""))


def with_fresh_copy(node: Node, code: str) -> Node:
    return with_same_ports(node, values={**node.values, COPY_PORT: code, ORIGIN_PORT: code})


def migrated(node: Node) -> Node:
    """The node with today's kernels, if it has a copy that was never edited."""
    text = node.values.get(COPY_PORT)
    if text and node.definition and node.definition._has_copies and text == origin_of(node):
        with suppress(Exception):  # A module that cannot be imported fails its node, not the whole file.
            if (code := listing(load_module(node.definition))) != text:
                return with_fresh_copy(node, code)
    return node


def own_changes(node: Node) -> str:
    """The lines that the user took out of the copy and put into it."""
    before, after = origin_of(node).splitlines(), node.values[COPY_PORT].splitlines()
    changes = list(difflib.unified_diff(before, after, n=0, lineterm=""))[2:]
    lines = [f"at line {int(each.split()[2].split(',')[0])}:" if each.startswith("@@") else each for each in changes]
    if len(lines) > MOST_LINES_SHOWN:
        lines[MOST_LINES_SHOWN:] = [f"and {len(lines) - MOST_LINES_SHOWN} more lines"]
    return "\n".join(lines)
