"""Find and replace in the code editor."""

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent, QTextCursor, QTextDocument
from PySide6.QtWidgets import QGridLayout, QLineEdit, QPushButton, QWidget

from treadle_ui.code.editor import CodeEditor
from treadle_ui.widgets.basic import Label, claims_escape, row, text_button, tool_button


class FindBar(QWidget):
    def __init__(self, editor: CodeEditor) -> None:
        super().__init__()
        self._editor = editor
        self.query, self.replacement = QLineEdit(placeholderText="Find"), QLineEdit(placeholderText="Replace with")
        self.match_case = text_button("Aa", "Match case", checked=False)
        self.replace_one, self.replace_all = QPushButton("Replace"), QPushButton("All")
        self.count = Label(tone="muted")
        previous = tool_button("up", "Previous match (Shift+Enter)", lambda: self._step(backwards=True))
        following = tool_button("down", "Next match (Enter)", self._step)
        layout = QGridLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.setSpacing(4)
        layout.addWidget(self.query, 0, 0)
        layout.addWidget(row(self.match_case, previous, following, tool_button("close", "Close", self.dismiss)), 0, 1)
        layout.addWidget(self.replacement, 1, 0)
        layout.addWidget(row(self.replace_one, self.replace_all, self.count), 1, 1)
        layout.setColumnStretch(0, 1)
        self.setTabOrder(self.query, self.replacement)
        self.query.textChanged.connect(self._search_from_here)
        self.match_case.toggled.connect(self._search_from_here)
        self.replace_one.clicked.connect(self._replace_current)
        self.replace_all.clicked.connect(self._replace_every)
        editor.textChanged.connect(self._mark)
        self.hide()

    def begin(self) -> None:
        self.show()
        selected = self._editor.textCursor().selectedText()
        if selected and "\u2029" not in selected:
            self.query.setText(selected)
        self.query.setFocus()
        self.query.selectAll()
        self._mark()

    def dismiss(self) -> None:
        self.hide()
        self._editor.mark_matches([])
        self._editor.setFocus()

    def _matches(self) -> list[QTextCursor]:
        flags = QTextDocument.FindFlag.FindCaseSensitively if self.match_case.isChecked() else QTextDocument.FindFlag(0)
        document, matches = self._editor.document(), []
        cursor = QTextCursor(document)
        while not (cursor := document.find(self.query.text(), cursor, flags)).isNull():
            matches.append(cursor)
        return matches

    def _mark(self) -> None:
        if not self.isHidden():
            matches = self._matches()
            self._editor.mark_matches(matches)
            self.count.show_text(f"{len(matches)} found" if self.query.text() else "", "muted" if matches else "error")

    def _select_from(self, position: int) -> None:
        if matches := self._matches():
            self._editor.setTextCursor(next((m for m in matches if m.selectionStart() >= position), matches[0]))

    def _search_from_here(self) -> None:
        self._mark()
        self._select_from(self._editor.textCursor().selectionStart())

    def _step(self, backwards: bool = False) -> None:
        here = self._editor.textCursor()
        if not backwards:
            self._select_from(here.selectionEnd())
        elif matches := self._matches():
            earlier = [match for match in matches if match.selectionStart() < here.selectionStart()]
            self._editor.setTextCursor((earlier or matches)[-1])

    def _replace_current(self) -> None:
        if not self._editor.isReadOnly() and self._editor.textCursor() in self._matches():
            self._editor.insertPlainText(self.replacement.text())
        self._step()

    def _replace_every(self) -> None:
        if not self._editor.isReadOnly():
            batch = self._editor.textCursor()
            batch.beginEditBlock()
            for match in reversed(self._matches()):
                match.insertText(self.replacement.text())
            batch.endEditBlock()

    def event(self, event: QEvent) -> bool:
        return claims_escape(event) or super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.dismiss()
        elif event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)
        elif self.replacement.hasFocus():
            self._replace_current()
        else:
            self._step(backwards=bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))
