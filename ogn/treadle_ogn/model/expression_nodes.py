"""To an engine, an expression is a node of its own, wired to its input and from the outputs that it names."""

from dataclasses import replace
from pathlib import Path

from treadle_ogn.definitions.node_types import NodeType, Port
from treadle_ogn.model.records import Node
from treadle_ogn.values.expressions import parse_expression
from treadle_ogn.values.port_types import ANY, PortType

MARK = "/="
"""In such a node's name, it stands between those of the node and the input that it feeds."""
_TEXT = Port("text", PortType.parse("string"), default="")
_TYPE = NodeType("expression", "", "", 1, (), {"text": _TEXT}, {}, {}, {"role": "expression"}, Path(), {})


def with_expression_nodes(node: Node) -> list[Node]:
    """The node with wires in place of its expressions, and then their nodes."""
    if not node.expressions:
        return [node]
    wires, added = dict(node.wires), []
    for name, text in node.expressions.items():
        if name not in wires:
            expression = parse_expression(text)
            # The names of nodes must count for nothing in a fingerprint, so the text gets others.
            stand_ins = {address: f"inputs.at{at}" for at, address in enumerate(expression.references)}
            feeds = {f"at{at}": (address,) for at, address in enumerate(expression.references)}
            inputs, output = tuple(Port(each, ANY) for each in feeds), Port("value", node.inputs[name].type)
            values, own_name = {"text": expression.following(stand_ins)}, node.name + MARK + name
            added.append(Node(own_name, _TYPE.name, _TYPE, values, feeds, {}, inputs, (output,), id=node.id))
            wires[name] = (f"{own_name}.value",)
    return [replace(node, wires=wires, expressions={}), *added]
