"""A wire in the hand."""

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPen
from PySide6.QtWidgets import QGraphicsPathItem

from treadle_ui import theme
from treadle_ui.canvas.node_item import INPUT, OUTPUT, CanvasNode, Socket, wire_path
from treadle_ui.canvas.scene import GraphScene, Wire
from treadle_ui.session import Session

MAX_DIMMED_NODES = 60


class WireDrag:
    """Starts at any port. At a wired input it picks that wire up instead, to move or to drop it."""

    def __init__(self, session: Session, scene: GraphScene, port: Socket, visible: QRectF) -> None:
        self._session, self._scene = session, scene
        self.lifted: Wire | None = None
        self._hidden = None
        if port.side == INPUT and port.wires:
            self._hidden = port.wires[-1]
            self._hidden.hide()
            self.lifted, port = self._hidden.wire, self._hidden.source
        self.start, self.from_output = port.address, port.side == OUTPUT
        self._anchor, self._color = port.point, port.look.color
        self._item = QGraphicsPathItem()
        self._item.setZValue(2.0)
        scene.addItem(self._item)
        self._dimmed = [node for node in scene.nodes_in(visible) if node.face][:MAX_DIMMED_NODES]
        for node in self._dimmed:
            refused = [each for each in node.ports.values() if each != port and self.refusal(each)]
            self._dim(node, refused)

    def wire_to(self, port: Socket) -> Wire:
        return (self.start, port.address) if self.from_output else (port.address, self.start)

    def refusal(self, port: Socket) -> str | None:
        if (port.side == OUTPUT) == self.from_output:
            return "a wire joins an output to an input"
        return self._session.graph.wire_refusal(*self.wire_to(port))

    def move_to(self, point: QPointF) -> str:
        """Follow the mouse, snapping to a port. Returns why that port refuses the wire, if it does."""
        port = self._scene.port_at(point)
        refusal = self.refusal(port) if port and port.address != self.start else None
        end = port.point if port else (point.x(), point.y())
        self._item.setPath(wire_path(self._anchor, end) if self.from_output else wire_path(end, self._anchor))
        self._item.setPen(QPen(QColor(theme.ERROR if refusal else self._color), 2.0))
        return refusal or ""

    def end(self) -> None:
        """Put the scene back as it was; any change comes through the graph."""
        self._scene.removeItem(self._item)
        if self._hidden:
            self._hidden.show()
        for node in self._dimmed:
            self._dim(node, [])

    @staticmethod
    def _dim(node: CanvasNode, ports: list[Socket]) -> None:
        node.dimmed_ports = frozenset(ports)
        node.repaint()
