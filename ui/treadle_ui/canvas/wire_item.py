"""A wire on the canvas."""

import qtpynodeeditor as flow
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPainterPathStroker, QPen
from PySide6.QtWidgets import QGraphicsItem, QGraphicsObject, QStyleOptionGraphicsItem, QWidget

from treadle_ui.canvas.node_item import DETAIL_ZOOM

GRAB_WIDTH = 10.0


def wire_path(source: QPointF, target: QPointF) -> QPainterPath:
    span = target - source
    reach = QPointF(min(max(abs(span.x()) / 2, abs(span.y()) / 4, 24.0), 160.0), 0)
    path = QPainterPath(source)
    path.cubicTo(source + reach, target - reach, target)
    return path


class WireItem(flow.ConnectionGraphicsObject):  # type: ignore[misc]
    mouseMoveEvent = QGraphicsObject.mouseMoveEvent
    mouseReleaseEvent = QGraphicsObject.mouseReleaseEvent

    def __init__(self, scene: flow.FlowScene, connection: flow.Connection) -> None:
        self._path, self._bounds = QPainterPath(), QRectF()
        super().__init__(scene, connection)
        self.setFlags(QGraphicsItem.GraphicsItemFlag.ItemIsSelectable)
        self.setAcceptHoverEvents(False)
        _, source = connection.ports
        self._color = QColor(source.node.port_look(source).color)

    def move(self) -> None:
        target, source = (port.node.port_position(port) for port in self.connection.ports)
        self.prepareGeometryChange()
        self._path = wire_path(source, target)
        self._bounds = self._path.controlPointRect().adjusted(-GRAB_WIDTH, -GRAB_WIDTH, GRAB_WIDTH, GRAB_WIDTH)

    def boundingRect(self) -> QRectF:
        return self._bounds

    def shape(self) -> QPainterPath:
        stroker = QPainterPathStroker()
        stroker.setWidth(GRAB_WIDTH)
        return stroker.createStroke(self._path)

    def paint(self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None) -> None:
        detailed = option.levelOfDetailFromTransform(painter.worldTransform()) >= DETAIL_ZOOM
        color = QColor("white") if self.isSelected() else self._color
        painter.strokePath(self._path, QPen(color, 2.0 if detailed else 0.0))
