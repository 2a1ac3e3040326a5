"""A text field that floats over another widget until Enter, Escape or a click elsewhere."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QRect, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from treadle_ui.widgets.basic import claims_escape


class InlineText(QLineEdit):
    def __init__(self, parent: QWidget, area: QRect, text: str, accept: Callable[[str], None]) -> None:
        super().__init__(text, parent)
        self._host, self._accept, self._finished = parent, accept, False
        self.setGeometry(area.x(), area.y(), max(area.width(), 140), self.sizeHint().height())
        self.selectAll()
        self.show()
        self.setFocus()

    def _finish(self, keep: bool) -> None:
        if not self._finished:
            self._finished = True
            if self.hasFocus():
                self._host.setFocus()
            self.hide()
            self.deleteLater()
            if keep and self.isModified():
                self._accept(self.text())

    def event(self, event: QEvent) -> bool:
        handled = claims_escape(event) or super().event(event)
        if event.type() == QEvent.Type.FocusOut:
            self._finish(keep=True)
        return handled

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Escape):
            self._finish(keep=event.key() != Qt.Key.Key_Escape)
        else:
            super().keyPressEvent(event)
