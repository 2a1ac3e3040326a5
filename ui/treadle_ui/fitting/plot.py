"""The loss at each step."""

import math
from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QWidget

from treadle_ui import theme

_Align = Qt.AlignmentFlag


class LossPlot(QWidget):
    """The scale is logarithmic while every loss is positive."""

    def __init__(self) -> None:
        super().__init__()
        self.losses: list[float] = []
        self.setMinimumSize(320, 150)

    def show_losses(self, losses: Sequence[float]) -> None:
        self.losses = [loss for loss in losses if math.isfinite(loss)]
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.FIELD))
            painter.setPen(QColor(theme.MUTED))
            if not (losses := self.losses):
                painter.drawText(self.rect(), _Align.AlignCenter, "The loss at each step shows here.")
                return
            margins = QRectF(self.rect()).adjusted(6, 4, -6, -4)
            painter.drawText(margins, _Align.AlignTop, f"{max(losses):.3g}")
            painter.drawText(margins, _Align.AlignBottom, f"{min(losses):.3g}")
            heights = [math.log(loss) for loss in losses] if min(losses) > 0 else losses
            area = margins.adjusted(self.fontMetrics().horizontalAdvance("0.00e-000"), 8, -6, -8)
            top, span, last = max(heights), (max(heights) - min(heights)) or 1.0, max(len(heights) - 1, 1)
            points = [
                area.topLeft() + QPointF(area.width() * step / last, area.height() * (top - height) / span)
                for step, height in enumerate(heights)
            ]
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(theme.ACCENT), 2))
            painter.drawPolyline(QPolygonF(points))
            painter.drawEllipse(points[-1], 2, 2)
