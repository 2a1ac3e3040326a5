"""What hovering over a node or a port says."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QPoint
from PySide6.QtWidgets import QToolTip, QWidget

from treadle_ogn import Bundle
from treadle_ui.background import Background
from treadle_ui.canvas.looks import run_look
from treadle_ui.canvas.node_item import OUTPUT, CanvasNode, Socket
from treadle_ui.evaluator import Evaluator
from treadle_ui.session import Session
from treadle_ui.values import describe
from treadle_ui.widgets.basic import plain_tip


class Tips(QObject):
    """A port's value is fetched when the mouse rests on it, and summed up on another thread."""

    def __init__(self, session: Session, evaluator: Evaluator, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._session, self._evaluator, self._canvas = session, evaluator, canvas
        self._thread = Background("tips", self)
        self._hover: tuple[Socket, QPoint] | None = None
        self._awaited: str | None = None
        evaluator.changed.connect(self._follow_results)
        session.edited.connect(self.forget)
        session.level_changed.connect(self.forget)

    def shut_down(self) -> None:
        self._thread.close()

    def forget(self, *_: object) -> None:
        self._hover = self._awaited = None
        self._evaluator.watch("tip", None)

    def show_node(self, node: CanvasNode | None, where: QPoint) -> None:
        self.forget()
        text = ""
        if node:
            record = self._session.graph.nodes[node.name]
            text = run_look(self._evaluator.result(node.name).status, False).message
            text = text or f"{record.type}\n{record.definition.description if record.definition else ''}".strip()
        QToolTip.showText(where, plain_tip(text), self._canvas)

    def show_port(self, port: Socket, where: QPoint) -> None:
        self._hover, was_busy = (port, where), self._evaluator.busy
        source = (self._origin(port) or "").partition(".")[0] or None
        self._evaluator.watch("tip", source)
        self._awaited = source if self._evaluator.awaits(source) else None
        if was_busy or not self._awaited:
            self._show()

    def _follow_results(self) -> None:
        if self._awaited and not self._evaluator.awaits(self._awaited):
            self._awaited = None
            self._show()

    def _show(self) -> None:
        def deliver(text: object) -> None:
            if hover and hover is self._hover:
                QToolTip.showText(hover[1], plain_tip(str(text)), self._canvas)

        if hover := self._hover:
            self._thread.submit(self._text_job(hover[0]), deliver)

    def _origin(self, socket: Socket) -> str | None:
        """The output that has a port's value, or the geometry that has it as an attribute."""
        node, name = self._session.graph.nodes[socket.node.name], socket.look.name
        if socket.side == OUTPUT:
            return socket.address
        port = node.inputs[name]
        from_geometry = port.type.is_array and port in node.user_inputs and name not in node.values
        wires = node.wires.get(name) or (node.wires.get("geometry") if from_geometry else None)
        return wires[0] if wires else None

    def _text_job(self, socket: Socket) -> Callable[[], str]:
        graph, name, is_output = self._session.graph, socket.look.name, socket.side == OUTPUT
        node = graph.nodes[socket.node.name]
        port = (graph.outputs(node.name) if is_output else node.inputs)[name]
        value, notice = None, ""
        if origin := self._origin(socket):
            source, _, output = origin.partition(".")
            value = self._evaluator.result(source).outputs.get(output)
            notice = self._evaluator.notice(source) or ("Working…" if self._awaited else "")
            if not is_output and name not in node.wires:
                value = value.get(name) if isinstance(value, Bundle) else None
        elif name in node.values or not (port.type.is_array or port.type.kind == "execution"):
            value = graph.get(socket.address, self._session.frame)

        def text() -> str:
            lines = (f"{name}: {port.type}", "" if value is None else describe(value), notice, port.description)
            return "\n".join(filter(None, lines))

        return text
