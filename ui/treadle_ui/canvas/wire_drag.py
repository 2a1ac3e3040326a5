"""A wire in the hand."""

import qtpynodeeditor as flow
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPen
from PySide6.QtWidgets import QGraphicsPathItem

from treadle_ui import theme
from treadle_ui.canvas.node_item import INPUT, OUTPUT, CanvasNode
from treadle_ui.canvas.scene import GraphScene, Wire, address, wire_of
from treadle_ui.canvas.wire_item import wire_path
from treadle_ui.session import Session

MAX_DIMMED_NODES = 60


class WireDrag:
    """Starts at any port. At a wired input it picks that wire up instead, to move or to drop it."""

    def __init__(self, session: Session, scene: GraphScene, port: flow.Port, visible: QRectF) -> None:
        self._session, self._scene = session, scene
        self.lifted: Wire | None = None
        self._hidden = None
        if port.port_type == INPUT and port.connections:
            connection = port.connections[-1]
            self.lifted, self._hidden = wire_of(connection), connection.graphics_object
            self._hidden.hide()
            _, port = connection.ports
        self.start, self.from_output = address(port), port.port_type == OUTPUT
        self._anchor, self._color = port.node.port_position(port), port.node.port_look(port).color
        self._item = QGraphicsPathItem()
        self._item.setZValue(2.0)
        scene.addItem(self._item)
        self._dimmed = [node for node in scene.by_name.values() if node.body().intersects(visible)][:MAX_DIMMED_NODES]
        for node in self._dimmed:
            refused = [each for each in node.state.ports if each is not port and self.refusal(each)]
            self._dim(node, refused)

    def wire_to(self, port: flow.Port) -> Wire:
        return (self.start, address(port)) if self.from_output else (address(port), self.start)

    def refusal(self, port: flow.Port) -> str | None:
        if (port.port_type == OUTPUT) == self.from_output:
            return "a wire joins an output to an input"
        return self._session.graph.wire_refusal(*self.wire_to(port))

    def move_to(self, point: QPointF) -> str:
        """Follow the mouse, snapping to a port. Returns why that port refuses the wire, if it does."""
        port = self._scene.port_at(point)
        refusal = self.refusal(port) if port and address(port) != self.start else None
        end = port.node.port_position(port) if port else point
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
    def _dim(node: CanvasNode, ports: list[flow.Port]) -> None:
        node.dimmed_ports = frozenset((port.port_type, node.port_look(port).name) for port in ports)
        node.graphics_object.update()
