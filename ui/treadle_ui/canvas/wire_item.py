"""A wire on the canvas."""

from functools import cache

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainterPath, QPainterPathStroker, QPen
from PySide6.QtWidgets import QGraphicsPathItem

from treadle_ui.canvas.node_item import Socket


def wire_path(source: QPointF, target: QPointF) -> QPainterPath:
    span = target - source
    reach = QPointF(min(max(abs(span.x()) / 2, abs(span.y()) / 4, 24.0), 160.0), 0)
    path = QPainterPath(source)
    path.cubicTo(source + reach, target - reach, target)
    return path


class WireItem(QGraphicsPathItem):
    """It overrides nothing, so that Qt draws thousands of them without calling Python."""

    def __init__(self, source: Socket, target: Socket) -> None:
        super().__init__()
        self.source, self.target = source, target
        self.wire = (source.address, target.address)
        self.setZValue(-1.0)
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)
        self.show_chosen(False)
        self.follow()

    def follow(self) -> None:
        self.setPath(wire_path(self.source.position, self.target.position))

    def show_chosen(self, chosen: bool) -> None:
        self.setPen(_pen("white" if chosen else self.source.look.color))

    def crosses(self, area: QRectF) -> bool:
        return QPainterPathStroker().createStroke(self.path()).intersects(area)


@cache
def _pen(color: str) -> QPen:
    return QPen(QColor(color), 2.0)
