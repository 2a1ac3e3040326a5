"""What hovering over a node or a port says."""

from collections.abc import Callable

from treadle_ogn import Bundle
from treadle_ui.canvas.node_item import OUTPUT, CanvasNode, Socket
from treadle_ui.evaluator import Evaluator
from treadle_ui.session import Session
from treadle_ui.values import describe


def node_tip(session: Session, node: CanvasNode) -> str:
    record = session.graph.nodes[node.name]
    return node.run.message or f"{record.type}\n{record.definition.description if record.definition else ''}".strip()


def port_tip(session: Session, evaluator: Evaluator, shown: Socket) -> Callable[[], str]:
    """The tip as a job for another thread, since finding the range of a large array takes a while."""
    graph, name, port_name = session.graph, shown.node.name, shown.look.name
    node, is_output = graph.nodes[name], shown.side == OUTPUT
    port = (graph.outputs(name) if is_output else node.inputs)[port_name]
    value, notice = None, ""
    if is_output or port_name in node.wires:
        source, _, output = (f"{name}.{port_name}" if is_output else node.wires[port_name][0]).partition(".")
        value, notice = evaluator.result(source).outputs.get(output), evaluator.notice(source)
    elif port_name in node.values or not (port.type.is_array or port.type.kind == "execution"):
        value = graph.get(f"{name}.{port_name}", session.frame)
    elif port in node.user_inputs and "geometry" in node.wires:
        source, _, output = node.wires["geometry"][0].partition(".")
        if isinstance(geometry := evaluator.result(source).outputs.get(output), Bundle):
            value, notice = geometry.get(port_name), evaluator.notice(source)

    def text() -> str:
        lines = (f"{port_name}: {port.type}", "" if value is None else describe(value), notice, port.description)
        return "\n".join(filter(None, lines))

    return text
