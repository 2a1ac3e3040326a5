"""`--vary`: the values that a wedge tries."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence

from treadle_cli.common.arguments import UsageError, apply_setting, split_assignment
from treadle_ogn import Graph, GraphError

MOST_VARIANTS = 10_000

_NUMBER = r"\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}:{_NUMBER}:\s*(\d{{1,9}})\s*")
_PIECES = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|.""", re.DOTALL)


def parse_variations(texts: Sequence[str], graph: Graph) -> dict[str, list[str]]:
    """The values of each input, as `--set` would take them. Every one is known to fit."""
    axes: dict[str, list[str]] = {}
    for text in texts:
        node, port, values = split_assignment(text, "--vary", "node.input=1,2,4")
        address = f"{node}.{port}"
        try:
            graph.get(address)
        except GraphError as error:
            raise UsageError(f"--vary {address}: {error}") from None
        if address in axes:
            raise UsageError(f"--vary {address}: the input is varied twice")
        if port in graph.node(node).expressions:
            raise UsageError(f"--vary {address}: the input has an expression, which would hide every value")
        if port in graph.node(node).wires or port in graph.node(node).keyframes:
            raise UsageError(f"--vary {address}: the input has a wire or keyframes, which would hide every value")
        is_text = graph.node(node).inputs[port].type.kind == "text"
        axes[address] = [value for item in _split(values) for value in ([item] if is_text else _expand(item))]
        if (count := math.prod(map(len, axes.values()))) > MOST_VARIANTS:
            raise UsageError(f"--vary {address}: that makes {count:,} variants, and the limit is {MOST_VARIANTS:,}")
        if "" in axes[address]:
            raise UsageError(f'--vary {text}: a value is missing; empty text is written ""')
        for value in axes[address]:
            vary(graph, {address: value})
    return axes


def combinations(axes: dict[str, list[str]]) -> list[dict[str, str]]:
    """Every choice of one value for each input. The last input changes fastest."""
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def vary(graph: Graph, values: dict[str, str]) -> None:
    for address, value in values.items():
        apply_setting(graph, f"{address}={value}", "--vary")


def _split(text: str) -> list[str]:
    """At the commas outside brackets and quotes."""
    items, depth = [""], 0
    for piece in _PIECES.findall(text):
        depth += (piece in ("[", "(")) - (piece in ("]", ")"))
        if piece == "," and depth == 0:
            items.append("")
        else:
            items[-1] += piece
    return [item.strip() for item in items]


def _expand(item: str) -> list[str]:
    if not (match := _RANGE.fullmatch(item)):
        return [item]
    first, last, count = float(match[1]), float(match[2]), int(match[3])
    if not 2 <= count <= MOST_VARIANTS:
        raise UsageError(f"--vary: in FIRST:LAST:COUNT, as in {item}, the count must be from 2 to {MOST_VARIANTS:,}")
    return [f"{(first * (count - 1 - index) + last * index) / (count - 1):.12g}" for index in range(count)]
