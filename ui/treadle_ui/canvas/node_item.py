"""A node on the canvas. It draws a description and knows nothing of the graph."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import qtpynodeeditor as flow
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPainterPath, QPen, QPolygonF, QTransform
from PySide6.QtWidgets import QGraphicsItem, QGraphicsObject, QStyleOptionGraphicsItem, QWidget

from treadle_ui import theme

INPUT, OUTPUT = flow.PortType.input, flow.PortType.output
HEADER, ROW, FOOTER, PADDING = 36, 19, 19, 11
MIN_WIDTH, MAX_WIDTH = 132, 300
PORT_RADIUS, PORT_REACH = 4.5, 10.0
# Below this zoom, text is too small to read and is not drawn.
DETAIL_ZOOM = 0.35

_Align = Qt.AlignmentFlag
_LEFT, _RIGHT = _Align.AlignLeft | _Align.AlignVCenter, _Align.AlignRight | _Align.AlignVCenter


@dataclass(frozen=True)
class PortLook:
    name: str
    color: str
    shape: str  # "circle", "diamond" for arrays, "square" for bundles, or "arrow" for execution.


@dataclass(frozen=True)
class NodeLook:
    name: str
    subtitle: str
    color: str
    inputs: tuple[PortLook, ...]
    outputs: tuple[PortLook, ...]
    bypassed: bool = False


@dataclass(frozen=True)
class RunLook:
    """What the node's last run left to show."""

    device: str = ""
    time: str = ""
    badge: str = ""  # The colour of the badge, if there is one.
    message: str = ""
    outdated: bool = False


@cache
def _font(pixels: int, bold: bool = False) -> tuple[QFont, QFontMetricsF]:
    font = QFont()
    font.setPixelSize(pixels)
    font.setBold(bold)
    font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    return font, QFontMetricsF(font)


def draw_text(painter: QPainter, area: QRectF, text: str, pixels: int, side: Any = _LEFT, bold: bool = False) -> None:
    font, metrics = _font(pixels, bold)
    painter.setFont(font)
    painter.drawText(area, side, metrics.elidedText(text, Qt.TextElideMode.ElideRight, area.width() + 1))


class _Model(flow.NodeDataModel):  # type: ignore[misc]
    """What qtpynodeeditor asks of a node. Values flow through the engine, never through this."""

    caption_visible = False

    def __init__(self, look: NodeLook) -> None:
        super().__init__()
        self.looks = {INPUT: look.inputs, OUTPUT: look.outputs}

    @property
    def num_ports(self) -> dict[Any, int]:
        return {side: len(ports) for side, ports in self.looks.items()}


class _Geometry(flow.NodeGeometry):  # type: ignore[misc]
    """Compact rows, with ports on the node's edges."""

    def recalculate_size(self, font: QFont | None = None) -> None:
        look: NodeLook = self._node.look
        sides = (look.inputs, look.outputs)
        labels = sum(max((_font(12)[1].horizontalAdvance(port.name) for port in side), default=0) for side in sides)
        title = max(_font(13, True)[1].horizontalAdvance(look.name), _font(10)[1].horizontalAdvance(look.subtitle))
        self.width = min(max(MIN_WIDTH, labels + 2 * PADDING + 18, title + 2 * PADDING + 22), MAX_WIDTH)
        self.height = HEADER + 4 + ROW * max(map(len, sides)) + FOOTER

    @property
    def bounding_rect(self) -> QRectF:
        return QRectF(-PORT_REACH, -2, self.width + 2 * PORT_REACH, self.height + 4)

    def port_scene_position(self, port_type: Any, index: int, t: QTransform | None = None) -> QPointF:
        point = QPointF(0 if port_type == INPUT else self.width, HEADER + 4 + ROW * (index + 0.5))
        return point if t is None else t.map(point)


class CanvasNode(flow.Node):  # type: ignore[misc]
    def __init__(self, scene: flow.FlowScene, look: NodeLook) -> None:
        self.look = look
        self.run = RunLook()
        self.pinned = False
        self.dimmed_ports: frozenset[tuple[Any, str]] = frozenset()
        model = _Model(look)
        # The base class measures the node by its captions before ours can take over.
        model.port_caption = {side: [""] * len(ports) for side, ports in model.looks.items()}
        model.port_caption_visible = {side: [True] * len(ports) for side, ports in model.looks.items()}
        super().__init__(model)
        self._geometry = _Geometry(self)
        self.graphics_object = NodeItem(scene, self)

    @property
    def name(self) -> str:
        return self.look.name

    def port(self, side: Any, name: str) -> flow.Port | None:
        ports = self.model.looks[side]
        return next((self[side][index] for index, port in enumerate(ports) if port.name == name), None)

    def port_look(self, port: flow.Port) -> PortLook:
        look: PortLook = self.model.looks[port.port_type][port.index]
        return look

    def port_position(self, port: flow.Port) -> QPointF:
        position: QPointF = self.position + port.scene_position
        return position

    def body(self) -> QRectF:
        return QRectF(self.position, self.size)

    def show_run(self, run: RunLook) -> None:
        if run != self.run:
            self.run = run
            self.graphics_object.update()

    def propagate_data(self, node_data: object, input_port: flow.Port) -> None:
        self.graphics_object.update()


class NodeItem(flow.NodeGraphicsObject):  # type: ignore[misc]
    # The view starts wires and shows menus itself, so only Qt's own selecting and moving are wanted here.
    mousePressEvent = QGraphicsObject.mousePressEvent
    mouseMoveEvent = QGraphicsObject.mouseMoveEvent
    mouseReleaseEvent = QGraphicsObject.mouseReleaseEvent

    def __init__(self, scene: flow.FlowScene, node: CanvasNode) -> None:
        self._bounds = QRectF()
        super().__init__(scene, node)
        self.setGraphicsEffect(None)
        self.setOpacity(1.0)
        self.setAcceptHoverEvents(False)
        self.setFlag(QGraphicsItem.GraphicsItemFlag.ItemIsFocusable, False)
        node.geometry.recalculate_size()
        self.prepareGeometryChange()
        self._bounds = node.geometry.bounding_rect

    def boundingRect(self) -> QRectF:
        return self._bounds

    def itemChange(self, change: QGraphicsItem.GraphicsItemChange, value: Any) -> Any:
        if change == QGraphicsItem.GraphicsItemChange.ItemPositionHasChanged:
            self.move_connections()
        elif change == QGraphicsItem.GraphicsItemChange.ItemSelectedHasChanged:
            self.setZValue(1.0 if value else 0.0)
        return value

    def paint(self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None) -> None:
        node: CanvasNode = self.node
        look, run = node.look, node.run
        body = QRectF(QPointF(), node.size)
        outline = theme.ACCENT if self.isSelected() else theme.ERROR if run.badge == theme.ERROR else theme.BORDER
        if look.bypassed:
            painter.setOpacity(0.45)
        if option.levelOfDetailFromTransform(painter.worldTransform()) < DETAIL_ZOOM:
            painter.fillRect(body, QColor(look.color if outline == theme.BORDER else outline))
            return
        shape = QPainterPath()
        shape.addRoundedRect(body, 6, 6)
        painter.fillPath(shape, QColor("#2f333c"))
        painter.setClipRect(QRectF(0, 0, body.width(), HEADER))
        painter.fillPath(shape, QColor(look.color))
        painter.setClipping(False)
        painter.strokePath(shape, QPen(QColor(outline), 1.0 if outline == theme.BORDER else 2.0))

        inner = body.width() - 2 * PADDING
        painter.setPen(QColor("white"))
        draw_text(painter, QRectF(PADDING, 3, inner - 20, 18), look.name, 13, bold=True)
        painter.setPen(QColor(255, 255, 255, 165))
        subtitle = look.subtitle + (" · bypassed" if look.bypassed else "") + (" · pinned" if node.pinned else "")
        draw_text(painter, QRectF(PADDING, 20, inner, 13), subtitle, 10)
        painter.setPen(QColor(theme.FAINT if run.outdated else theme.MUTED))
        footer = QRectF(PADDING, body.height() - FOOTER, inner, FOOTER - 2)
        draw_text(painter, footer, run.device, 10)
        draw_text(painter, footer, "outdated" if run.outdated else run.time, 10, _RIGHT)
        if run.badge:
            badge = QRectF(body.width() - 24, 6, 16, 16)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(run.badge))
            painter.drawEllipse(badge)
            painter.setPen(QColor(theme.BORDER))
            draw_text(painter, badge, "!", 12, _Align.AlignCenter, bold=True)
        for port in node.state.ports:
            self._paint_port(painter, port, inner)

    def _paint_port(self, painter: QPainter, port: flow.Port, label_width: float) -> None:
        node: CanvasNode = self.node
        look, centre = node.port_look(port), port.scene_position
        dimmed = (port.port_type, look.name) in node.dimmed_ports
        painter.setPen(QColor(theme.FAINT if dimmed else theme.TEXT))
        label = QRectF(PADDING, centre.y() - ROW / 2, label_width, ROW)
        draw_text(painter, label, look.name, 12, _LEFT if port.port_type == INPUT else _RIGHT)
        color = QColor(theme.HOVER if dimmed else look.color)
        painter.setPen(QPen(color, 1.5))
        painter.setBrush(color if port.connections else QColor(theme.CANVAS))
        if corners := _PORT_CORNERS.get(look.shape):
            painter.drawPolygon(QPolygonF([centre + QPointF(x, y) * PORT_RADIUS for x, y in corners]))
        else:
            painter.drawEllipse(centre, PORT_RADIUS - 0.5, PORT_RADIUS - 0.5)


_PORT_CORNERS = {
    "diamond": ((0.0, -1.1), (1.1, 0.0), (0.0, 1.1), (-1.1, 0.0)),
    "square": ((-0.85, -0.85), (0.85, -0.85), (0.85, 0.85), (-0.85, 0.85)),
    "arrow": ((-0.7, -1.0), (1.0, 0.0), (-0.7, 1.0)),
}
