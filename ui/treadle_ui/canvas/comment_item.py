"""A comment box: a titled area behind the nodes. Drag its title to move it, its corner to resize it."""

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QFont, QPainter, QPainterPath, QPen
from PySide6.QtWidgets import QGraphicsItem, QGraphicsSceneMouseEvent, QStyleOptionGraphicsItem, QWidget

from treadle_ui import theme

TITLE, GRIP = 28.0, 16.0
MIN_SIZE = QSizeF(100, 60)
DEFAULT_COLOR = (0.47, 0.53, 0.67)


class CommentItem(QGraphicsItem):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.text = name, ""
        self.size = MIN_SIZE
        self.resizing = False
        self._tint = QColor()
        self.setFlags(QGraphicsItem.GraphicsItemFlag.ItemIsMovable | QGraphicsItem.GraphicsItemFlag.ItemIsSelectable)
        self.setZValue(-2.0)

    def show_comment(self, text: str, area: QRectF, color: tuple[float, float, float] | None) -> None:
        self.prepareGeometryChange()
        self.text, self.size = text, area.size()
        self._tint = QColor.fromRgbF(*(color or DEFAULT_COLOR), 0.1)
        self.setPos(area.topLeft())
        self.update()

    def body(self) -> QRectF:
        return QRectF(self.pos(), self.size)

    def _grip(self) -> QRectF:
        return QRectF(self.size.width() - GRIP, self.size.height() - GRIP, GRIP, GRIP)

    def boundingRect(self) -> QRectF:
        return QRectF(QPointF(), self.size).adjusted(-1, -1, 1, 1)

    def shape(self) -> QPainterPath:
        """The inside is left out, so that a box selection can start there."""
        path = QPainterPath()
        path.addRect(0, 0, self.size.width(), TITLE)
        path.addRect(self._grip())
        return path

    def paint(self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None) -> None:
        area = QRectF(QPointF(), self.size)
        painter.setPen(QPen(QColor(theme.ACCENT if self.isSelected() else theme.HOVER), 1.5))
        painter.setBrush(self._tint)
        painter.drawRoundedRect(area, 6, 6)
        painter.fillRect(QRectF(1, 1, area.width() - 2, TITLE), self._tint)
        grip = self._grip().adjusted(4, 4, -4, -4)
        painter.drawLine(grip.bottomLeft(), grip.topRight())
        font = QFont()
        font.setPixelSize(14)
        painter.setFont(font)
        painter.setPen(QColor(theme.TEXT))
        painter.drawText(area.adjusted(10, 6, -10, -6), Qt.TextFlag.TextWordWrap, self.text)

    def mousePressEvent(self, event: QGraphicsSceneMouseEvent) -> None:
        self.resizing = self._grip().contains(event.pos())
        super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QGraphicsSceneMouseEvent) -> None:
        if self.resizing:
            self.prepareGeometryChange()
            self.size = QSizeF(event.pos().x(), event.pos().y()).expandedTo(MIN_SIZE)
        else:
            super().mouseMoveEvent(event)
