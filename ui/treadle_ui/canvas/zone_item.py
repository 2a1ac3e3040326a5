"""The tinted area behind the nodes of a simulation or repeat zone."""

from collections.abc import Iterable

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainterPath, QPainterPathStroker, QPen, QPolygonF
from PySide6.QtWidgets import QGraphicsPathItem

from treadle_ogn import Zone
from treadle_ui import theme

ZONE_COLORS = {"simulation": "#8a4f8f", "repeat": "#96643a"}
MARGIN, NESTING_MARGIN = 12.0, 8.0

Point = tuple[float, float]


class ZoneItem(QGraphicsPathItem):
    def __init__(self, zone: Zone, zones_inside: int) -> None:
        super().__init__()
        self.zone, self._margin = zone, MARGIN + NESTING_MARGIN * min(zones_inside, 3)
        color = QColor(theme.ERROR if zone.error else ZONE_COLORS[zone.kind])
        self.setPen(QPen(color, 1.5))
        color.setAlphaF(0.16)
        self.setBrush(color)
        self.setZValue(-1.5)
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)

    def surround(self, bodies: Iterable[QRectF]) -> None:
        corners = {(x, y) for box in bodies for x in (box.left(), box.right()) for y in (box.top(), box.bottom())}
        ordered = sorted(corners)
        hull = QPainterPath()
        hull.addPolygon(QPolygonF([QPointF(*each) for each in (*_half_hull(ordered), *_half_hull(ordered[::-1]))]))
        hull.closeSubpath()
        stroker = QPainterPathStroker()
        stroker.setWidth(2 * self._margin)
        stroker.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
        self.setPath(stroker.createStroke(hull).united(hull).simplified())


def _half_hull(points: list[Point]) -> list[Point]:
    chain: list[Point] = []
    for x, y in points:
        while len(chain) > 1:
            (ax, ay), (bx, by) = chain[-2:]
            if (bx - ax) * (y - ay) > (by - ay) * (x - ax):
                break
            chain.pop()
        chain.append((x, y))
    return chain[:-1]
