"""A tape's steps, and their picture in Graphviz's DOT language."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from treadle.memory.array import array
from treadle.types.patterns import type_name


@dataclass(frozen=True)
class Step:
    name: str
    backward: Callable[[], None]
    reads: Sequence[array]
    writes: Sequence[array]
    scopes: tuple[str, ...]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def draw(steps: Sequence[Step], labels: Mapping[array, str], merge_repeats: bool) -> str:
    """Steps are boxes and arrays are ovals, green where they have a gradient."""
    arrays = {each._fields: each for step in steps for each in (*step.reads, *step.writes)}
    numbers = {key: number for number, key in enumerate(arrays)}
    lines = ["digraph tape {", "rankdir=LR;"]
    for key, each in arrays.items():
        label = labels.get(each) or f"{type_name(each.dtype)} {each.shape}"
        colour = "lightgrey" if each.grad is None else "palegreen"
        lines.append(f"array{numbers[key]} [label={_quoted(label)}, style=filled, fillcolor={colour}];")
    groups: dict[object, list[Step]] = {}
    for at, step in enumerate(steps):
        groups.setdefault((step.name, step.scopes) if merge_repeats else at, []).append(step)
    for number, group in enumerate(groups.values()):
        first = group[0]
        label = first.name if len(group) == 1 else f"{first.name} x {len(group)}"
        opening = "".join(
            f"subgraph {_quoted('cluster ' + '/'.join(first.scopes[: depth + 1]))} {{ label={_quoted(name)}; "
            for depth, name in enumerate(first.scopes)
        )
        lines.append(f"{opening}step{number} [label={_quoted(label)}, shape=box];{' }' * len(first.scopes)}")
        edges = [f"array{numbers[each._fields]} -> step{number};" for step in group for each in step.reads]
        edges += [f"step{number} -> array{numbers[each._fields]};" for step in group for each in step.writes]
        lines += dict.fromkeys(edges)
    return "\n".join([*lines, "}", ""])
