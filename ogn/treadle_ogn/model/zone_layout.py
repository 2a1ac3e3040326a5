"""Which nodes make up a zone, and whether zones fit together."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from treadle_ogn.base.errors import GraphError
from treadle_ogn.model.records import ZONE_ENDS, Node, split_address


@dataclass(frozen=True)
class Zone:
    """A zone. `nodes` lie on a path from `begin` to `end`, both included. `error` says why it cannot run."""

    kind: Literal["simulation", "repeat"]
    begin: str
    end: str | None
    nodes: frozenset[str]
    error: GraphError | None = None


def begin_of(end: Node, nodes: Mapping[str, Node]) -> str | None:
    """The beginning that a zone's end is wired to, if it is one of the right kind."""
    wires = end.wires.get("zone")
    name = split_address(wires[0])[0] if wires else ""
    return name if name in nodes and nodes[name].role == ZONE_ENDS.get(end.role or "", "") else None


def pair_up(ends: Iterable[str], nodes: Mapping[str, Node]) -> dict[str, list[str]]:
    """The ends of each beginning that has any."""
    pairs: dict[str, list[str]] = {}
    for end in sorted(ends):
        if begin := begin_of(nodes[end], nodes):
            pairs.setdefault(begin, []).append(end)
    return pairs


def upstream(names: Iterable[str], nodes: Mapping[str, Node]) -> dict[str, Node]:
    """These nodes and all that they depend on."""
    found: dict[str, Node] = {}
    waiting = list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found[name] = nodes[name]
            waiting += nodes[name].sources()
    return found


def lay_out(begin: str, nodes: Mapping[str, Node], pairs: Mapping[str, list[str]]) -> tuple[Zone, dict[str, Node]]:
    """A beginning's zone, and every node that its result depends on."""
    ends = pairs.get(begin, [])
    needed = upstream(ends or [begin], nodes)
    users: dict[str, list[str]] = {}
    for name, node in needed.items():
        for source in node.sources():
            users.setdefault(source, []).append(name)
        if node.role in ZONE_ENDS and (inner := begin_of(node, nodes)):  # A zone that ends inside lies wholly inside.
            users.setdefault(name, []).append(inner)
    members, waiting = {begin}, [begin]
    while waiting:
        reached = set(users.get(waiting.pop(), ())) - members
        members |= reached
        waiting += reached
    kind: Literal["simulation", "repeat"] = "simulation" if nodes[begin].role == "simulationBegin" else "repeat"
    error = _problem(begin, needed, nodes, pairs)
    return Zone(kind, begin, ends[0] if ends else None, frozenset(members), error), needed


def _problem(
    begin: str, needed: Mapping[str, Node], nodes: Mapping[str, Node], pairs: Mapping[str, list[str]]
) -> GraphError | None:
    ends = pairs.get(begin, [])
    if len(ends) > 1:
        return GraphError(f"the zone has two ends, '{ends[0]}' and '{ends[1]}'", hint="remove one", node=begin)
    for end in ends:
        starts, finishes = ({port.name: port.type for port in nodes[name].user_inputs} for name in (begin, end))
        for name in (*starts, *finishes):
            if starts.get(name) != finishes.get(name):
                message = f"the state '{name}' must be a port of one type on both '{begin}' and '{end}'"
                return GraphError(message, node=end, key=f"ports.inputs.{name}")
        for other in sorted(pairs.keys() & needed.keys()):
            if other != begin and pairs[other][0] not in needed:
                hint = f"take the value from that zone's end, '{pairs[other][0]}'"
                if end not in upstream(pairs[other], nodes):
                    return GraphError(f"the zone reads from inside the zone of '{other}'", hint=hint, node=end)
                if nodes[begin].role == "simulationBegin":
                    message = f"a simulation cannot lie inside the zone of '{other}'"
                    return GraphError(message, hint="use a repeat zone, or add its state to the outer zone", node=end)
    return None
