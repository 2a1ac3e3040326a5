"""A wire on the canvas."""

from functools import cache

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainterPath, QPainterPathStroker, QPen
from PySide6.QtWidgets import QGraphicsPathItem

from treadle_ui.canvas.node_item import Point, Socket

_NO_BUTTON = Qt.MouseButton.NoButton


def wire_path(source: Point, target: Point) -> QPainterPath:
    (x, y), (end_x, end_y) = source, target
    reach = min(max(abs(end_x - x) / 2, abs(end_y - y) / 4, 24.0), 160.0)
    path = QPainterPath()
    path.moveTo(x, y)
    path.cubicTo(x + reach, y, end_x - reach, end_y, end_x, end_y)
    return path


class WireItem(QGraphicsPathItem):
    """It overrides nothing, so that Qt draws thousands of them without calling Python."""

    def __init__(self, source: Socket, target: Socket) -> None:
        super().__init__()
        self.source, self.target = source, target
        self.wire = (source.address, target.address)
        self.setZValue(-1.0)
        self.setAcceptedMouseButtons(_NO_BUTTON)
        self.show_chosen(False)
        self.follow()

    def follow(self) -> None:
        self.setPath(wire_path(self.source.point, self.target.point))

    def show_chosen(self, chosen: bool) -> None:
        self.setPen(_pen("white" if chosen else self.source.look.color))

    def crosses(self, area: QRectF) -> bool:
        return QPainterPathStroker().createStroke(self.path()).intersects(area)


@cache
def _pen(color: str) -> QPen:
    return QPen(QColor(color), 2.0)
