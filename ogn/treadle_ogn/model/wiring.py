"""Which wires are allowed, and editing a node's wires."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from treadle_ogn.base.errors import GraphError, brief, located, suggest
from treadle_ogn.definitions.node_types import Port
from treadle_ogn.model.records import Node, Side, split_address
from treadle_ogn.values.expressions import parse_expression
from treadle_ogn.values.port_types import ANY


def find_port(node: Node, side: Side, name: str) -> Port:
    """A node's port. A placeholder is taken to have any that is asked for."""
    ports = node.inputs if side == "inputs" else node.outputs
    if name in ports:
        return ports[name]
    if node.definition is None:
        return Port(name, ANY, label=name)
    raise GraphError(f"there is no {side[:-1]} {brief(name)}", hint=suggest(name, ports), node=node.name)


def check_wire(source: Node, output: str, target: Node, input: str) -> Port:
    """The input's port, if the output's type fits it."""
    port = find_port(target, "inputs", input)
    if source.definition is None:
        return port
    if output not in source.outputs:
        raise GraphError(f"node '{source.name}' has no output {brief(output)}", hint=suggest(output, source.outputs))
    given = source.outputs[output].type
    if target.definition and not port.type.accepts(given):
        raise GraphError(f"{source.name}.{output} gives {given}, but {target.name}.{input} takes {port.type}")
    return port


def rewired(node: Node, convert: Callable[[str], str | None]) -> Node:
    """`node` with the source of each wire converted; None cuts the wire. An expression's references go alike."""
    if node.expressions:
        node = _with_references(node, convert)
    wires = {name: tuple(filter(None, map(convert, group))) for name, group in node.wires.items()}
    return node if wires == node.wires else replace(node, wires={name: group for name, group in wires.items() if group})


def _with_references(node: Node, convert: Callable[[str], str | None]) -> Node:
    texts = {}
    for name, text in node.expressions.items():
        expression = parse_expression(text)
        moved = {old: new for old in expression.references if (new := convert(old))}
        if len(moved) == len(expression.references):
            with located(node=node.name, key=f"expressions.{name}"):
                texts[name] = parse_expression(expression.following(moved)).text
    return node if texts == node.expressions else replace(node, expressions=texts)


def names_input(node: Node, port: str) -> bool:
    """Whether an expression means an input by this name. An output comes first."""
    return bool(node.definition) and port not in node.outputs and port in node.inputs


def check_reference(address: str, reader: str, nodes: Mapping[str, Node]) -> str:
    """`address`, if an expression of the node `reader` may read it."""
    name, port = split_address(address)
    if name not in nodes:
        raise GraphError(f"there is no node {brief(name)}", hint=suggest(name, nodes))
    source = nodes[name]
    if source.definition is None:
        return address
    ports = {**source.inputs, **source.outputs}
    if port not in ports:
        raise GraphError(f"node '{name}' has no output or input {brief(port)}", hint=suggest(port, ports))
    given = ports[port].type
    if given.is_array or given.kind not in ("bool", "integer", "real", "any"):
        raise GraphError(f"{address} gives {given}, but an expression reads single numbers, vectors and matrices")
    if name == reader and port in source.outputs:
        raise GraphError(f"the expression would make a cycle: {address} is its own node's output")
    return address


def check_own_references(node: Node) -> None:
    """A node's expressions may read its other inputs, but not in a circle."""
    reads = {f"{node.name}.{name}": parse_expression(text).references for name, text in node.expressions.items()}
    try:
        TopologicalSorter(reads).prepare()
    except CycleError as error:
        raise GraphError(f"the expressions make a cycle: {' -> '.join(error.args[1])}", node=node.name) from None


def with_sources_renamed(node: Node, names: Mapping[str, str]) -> Node:
    """`node` with its wires following renamed nodes."""

    def follow(wire: str) -> str:
        source, output = split_address(wire)
        return f"{names.get(source, source)}.{output}"

    return rewired(node, follow)


def without_misfits(node: Node, nodes: Mapping[str, Node]) -> Node:
    """`node` less the wires and expressions whose ports are gone or no longer match."""

    def readable(address: str) -> str | None:
        with suppress(GraphError):
            return check_reference(address, node.name, nodes)
        return None

    node = _with_references(node, readable)
    wires: dict[str, tuple[str, ...]] = {}
    for input, group in node.wires.items():
        for wire in group:
            source, output = split_address(wire)
            with suppress(GraphError):
                check_wire(nodes[source], output, node, input)
                wires[input] = (*wires.get(input, ()), wire)
    return node if wires == node.wires else replace(node, wires=wires)


def find_cycle(nodes: Mapping[str, Node]) -> list[str]:
    """The nodes of some cycle in the direction of its wires; empty if there is none."""
    finished: set[str] = set()
    for root in nodes:
        trail = {} if root in finished else {root: nodes[root].sources()}
        stack = list(trail)
        while stack:
            source = next(trail[stack[-1]], None)
            if source is None:
                finished.add(stack[-1])
                del trail[stack.pop()]
            elif source in trail:
                return stack[stack.index(source) :][::-1]
            elif source not in finished:
                trail[source] = nodes[source].sources()
                stack.append(source)
    return []
