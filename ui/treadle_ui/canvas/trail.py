"""The way from the root to the subgraph on show, in the canvas's corner."""

from functools import partial

from PySide6.QtWidgets import QHBoxLayout, QLayout, QWidget

from treadle_ui.session import Session
from treadle_ui.widgets.basic import Label, text_button


class Trail(QWidget):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self._session = session
        self._row = QHBoxLayout(self)
        self._row.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        self.hide()
        session.level_changed.connect(self._refresh)

    def _refresh(self) -> None:
        while (item := self._row.takeAt(0)) and (widget := item.widget()):
            widget.hide()
            widget.deleteLater()
        path = self._session.path
        for depth, name in enumerate(["Graph", *path][:-1]):
            button = text_button(name, "Go back to here (U goes up one level)")
            button.clicked.connect(partial(self._session.go_to, path[:depth]))
            self._row.addWidget(button)
            self._row.addWidget(Label("\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}", "muted"))
        self._row.addWidget(Label("".join(path[-1:])))
        self.setVisible(bool(path))
