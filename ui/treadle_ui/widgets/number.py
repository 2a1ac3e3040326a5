"""A number field: drag sideways to change it, click to type."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QEvent, QSize, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QMouseEvent

from treadle_ui.widgets.basic import TextField, claims_escape

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_CONSTANTS = {"pi": math.pi, "tau": math.tau, "inf": math.inf}
DRAG_THRESHOLD = 4


def parse_number(text: str) -> float:
    """The value of simple arithmetic such as `2 * pi / 3`. Raises ValueError for anything else."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.Name(id=name):
                return _CONSTANTS[name]
            case ast.UnaryOp(op=op, operand=operand):
                return _OPERATORS[type(op)](value(operand))
            case ast.BinOp(left=left, op=op, right=right):
                return _OPERATORS[type(op)](value(left), value(right))
        raise ValueError(text)

    try:
        result: float = int(text) if text.strip().isdigit() else value(ast.parse(text.strip(), mode="eval").body)
        if math.isnan(result):
            raise ValueError(text)
    except (SyntaxError, KeyError, ArithmeticError, RecursionError, MemoryError) as error:
        raise ValueError(text) from error
    return result


class NumberField(TextField):
    edited = Signal(object)
    other_text = Signal(str)
    drag_started = Signal()
    drag_finished = Signal()

    def __init__(self, *, integer: bool = False, minimum: float = -math.inf, maximum: float = math.inf) -> None:
        super().__init__()
        self._integer, self._minimum, self._maximum = integer, minimum, maximum
        self._value: float = 0
        self._pressed_x: float | None = None
        self._dragged: float | None = None  # The unrounded value while a drag lasts.
        self._step = 1.0
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.SizeHorCursor)
        self.editingFinished.connect(self._accept_text)
        self._show()

    def sizeHint(self) -> QSize:
        return QSize(self.fontMetrics().horizontalAdvance("0" * 7), super().sizeHint().height())

    def value(self) -> float:
        return self._value

    def set_value(self, value: float) -> None:
        """Show a value without emitting `edited`, and without disturbing someone who is typing."""
        changed, self._value = value != self._value, value
        if changed and not self.isModified():
            self._show()

    def _show(self) -> None:
        self.setText(str(int(self._value)) if self._integer else f"{self._value:.7g}")
        self.setCursorPosition(0)

    def _edit(self, value: float) -> None:
        value = min(max(value, self._minimum), self._maximum)
        if self._integer and not math.isfinite(value):
            value = self._value
        value = round(value) if self._integer else float(value)
        changed, self._value = value != self._value, value
        self._show()
        if changed:
            self.edited.emit(value)

    def _accept_text(self) -> None:
        if self.isModified():
            try:
                self._edit(parse_number(self.text()))
            except ValueError as error:
                text = self.text().strip()
                self._show()
                if text and not isinstance(error.__cause__, ArithmeticError):
                    self.other_text.emit(text)

    def _step_size(self) -> float:
        """The change per pixel: about a hundredth of the value, or of the range if there is one."""
        if self._integer:
            return 0.2
        span = self._maximum - self._minimum
        size = span / 2 if 0 < span <= 1000 else abs(self._value)
        return float(10 ** (round(math.log10(size)) - 2)) if 0 < size < math.inf else 0.01

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.hasFocus() or event.button() != Qt.MouseButton.LeftButton:
            super().mousePressEvent(event)
        else:
            self._pressed_x = event.position().x()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed_x is None:
            if self.hasFocus():
                super().mouseMoveEvent(event)
            return
        moved = event.position().x() - self._pressed_x
        if self._dragged is None:
            if abs(moved) < DRAG_THRESHOLD:
                return
            self._dragged, self._step = self._value if math.isfinite(self._value) else 0.0, self._step_size()
            self.drag_started.emit()
        speeds = {Qt.KeyboardModifier.ShiftModifier: 0.1, Qt.KeyboardModifier.ControlModifier: 10.0}
        self._dragged += moved * self._step * speeds.get(event.modifiers(), 1.0)
        self._dragged = min(max(self._dragged, self._minimum), self._maximum)
        self._pressed_x = event.position().x()
        self._edit(round(self._dragged, 1 - math.floor(math.log10(self._step))))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._pressed_x is None:
            super().mouseReleaseEvent(event)
        elif self._dragged is None:
            self.setFocus(Qt.FocusReason.TabFocusReason)
        self._end_drag()

    def _end_drag(self) -> None:
        dragged, self._pressed_x, self._dragged = self._dragged, None, None
        if dragged is not None:
            self.drag_finished.emit()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Hide:
            self._end_drag()
        return (self.isModified() and claims_escape(event)) or super().event(event)

    def focusInEvent(self, event: QFocusEvent) -> None:
        self.setCursor(Qt.CursorShape.IBeamCursor)
        super().focusInEvent(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self.setCursor(Qt.CursorShape.SizeHorCursor)
        super().focusOutEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        if key in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            step = 1 if self._integer else 10 * self._step_size()
            value = self._value + (step if key == Qt.Key.Key_Up else -step)
            self._edit(value if self._integer else float(f"{value:.12g}"))
            return
        if key == Qt.Key.Key_Escape:
            self._show()
        super().keyPressEvent(event)
        if key in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Escape):
            event.accept()
            self.clearFocus()
