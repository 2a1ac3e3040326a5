"""Putting a node into a wire, and taking one out with the wire left whole."""

from collections.abc import Iterable

from treadle_ogn import Graph, Port
from treadle_ui.node_facts import takes_wires


def splice_ports(graph: Graph, name: str, wire: tuple[str, str]) -> tuple[str, str] | None:
    """The input and the output by which a node can take a wire's place; None unless it has no wires yet."""
    node, (output, input) = graph.nodes[name], wire
    source, _, port = output.partition(".")
    carried = graph.outputs(source)[port]
    if node.wires or graph.consumers(name) or carried.type.base == "zone":
        return None
    inputs = (f"{name}.{each.name}" for each in _likeliest(node.inputs.values(), carried))
    outputs = (f"{name}.{each.name}" for each in _likeliest(node.outputs.values(), carried))
    way_in = next((each for each in inputs if not graph.wire_refusal(output, each)), None)
    way_out = next((each for each in outputs if not graph.wire_refusal(each, input)), None)
    return (way_in, way_out) if way_in and way_out else None


def splice(graph: Graph, wire: tuple[str, str], ports: tuple[str, str]) -> None:
    graph.disconnect(wire[1], wire[0])
    graph.connect(wire[0], ports[0])
    graph.connect(ports[1], wire[1])


def dissolve(graph: Graph, name: str) -> None:
    """Remove a node, and feed its consumers from what fed it wherever the types allow."""
    node, outputs, bridges = graph.nodes[name], graph.outputs(name), []
    for user in graph.consumers(name):
        for input, wires in graph.nodes[user].wires.items():
            for source, _, output in (wire.partition(".") for wire in wires):
                if source == name and outputs[output].type.base != "zone":
                    fed = _likeliest((node.inputs[each] for each in node.wires), outputs[output])
                    bridges.append(([node.wires[each.name][0] for each in fed], f"{user}.{input}"))
    graph.remove(name)
    for candidates, input in bridges:
        if feed := next((each for each in candidates if not graph.wire_refusal(each, input)), None):
            graph.connect(feed, input)


def _likeliest(ports: Iterable[Port], like: Port) -> list[Port]:
    """Geometry fits a port of any type, but is seldom what that is for."""
    usable = (
        port for port in ports if takes_wires(port) and (port.type.kind == "bundle") == (like.type.kind == "bundle")
    )
    return sorted(usable, key=lambda port: (port.name != like.name, port.type != like.type))
