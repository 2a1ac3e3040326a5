"""A text editor for kernel code: line numbers, indentation, completion and underlined problems."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import QEvent, QMimeData, QRect, QStringListModel, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QHelpEvent,
    QKeyEvent,
    QKeySequence,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QTextCharFormat,
    QTextCursor,
    QTextFormat,
)
from PySide6.QtWidgets import QCompleter, QMenu, QPlainTextEdit, QTextEdit, QToolTip, QWidget

from treadle_ui import theme
from treadle_ui.code.highlighter import Highlighter, utf16_length
from treadle_ui.code.vocabulary import Vocabulary
from treadle_ui.widgets.basic import plain_tip

INDENT = "    "
_Move = QTextCursor.MoveOperation
_KEEP = QTextCursor.MoveMode.KeepAnchor
_Standard = QKeySequence.StandardKey


@dataclass(frozen=True)
class Underline:
    """Lines and columns count from 1; the end is just past the last character."""

    line: int
    column: int
    end_line: int
    end_column: int
    message: str


class _Gutter(QWidget):
    def __init__(self, editor: "CodeEditor") -> None:
        super().__init__(editor)
        self._editor = editor

    def paintEvent(self, event: QPaintEvent) -> None:
        editor = self._editor
        faulty = editor.underlined.blockNumber() if editor.underlined else None
        with QPainter(self) as painter:
            painter.setFont(editor.font())
            block = editor.firstVisibleBlock()
            while block.isValid():
                area = editor.blockBoundingGeometry(block).translated(editor.contentOffset()).toRect()
                if area.top() > event.rect().bottom():
                    break
                number = block.blockNumber()
                current = number == editor.textCursor().blockNumber()
                painter.setPen(QColor(theme.ERROR if number == faulty else theme.TEXT if current else theme.FAINT))
                cell = QRect(0, area.top(), self.width() - 8, area.height())
                painter.drawText(cell, Qt.AlignmentFlag.AlignRight, str(number + 1))
                block = block.next()


class CodeEditor(QPlainTextEdit):
    """Undo belongs to the graph, so the editor keeps no history of its own and asks for it instead."""

    typed = Signal()
    undo_requested = Signal()
    redo_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.vocabulary = Vocabulary()
        self.underlined: QTextCursor | None = None
        self._underline_message = ""
        self._matches: list[QTextCursor] = []
        self._loading = False
        self.setFont(theme.code_font())
        self.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.setTabStopDistance(self.fontMetrics().horizontalAdvance(INDENT))
        self.setUndoRedoEnabled(False)
        self._highlighter = Highlighter(self.document())
        self._gutter = _Gutter(self)
        self._choices = QStringListModel(self)
        self.completer = QCompleter(self._choices, self)
        self.completer.setWidget(self)
        self.completer.setCompletionMode(QCompleter.CompletionMode.UnfilteredPopupCompletion)
        if popup := self.completer.popup():
            popup.setObjectName("popup")
            popup.setFont(self.font())
        self.completer.activated.connect(self._insert_completion)
        self.blockCountChanged.connect(self._place_gutter)
        self.updateRequest.connect(lambda: self._gutter.update())
        self.cursorPositionChanged.connect(self._decorate)
        self.textChanged.connect(self._note_change)
        self._place_gutter()

    def code(self) -> str:
        """The text exactly: `toPlainText` would turn no-break spaces into plain ones."""
        return self.document().toRawText().replace("\u2029", "\n")

    def load(self, text: str) -> None:
        """Show other text without emitting `typed`, changing only the part that differs."""
        old, text = self.code(), text.replace("\r\n", "\n").replace("\r", "\n")
        if old == text:
            return
        shortest = min(len(old), len(text))
        head = next((i for i in range(shortest) if old[i] != text[i]), shortest)
        tail = next((i for i in range(shortest - head) if old[-1 - i] != text[-1 - i]), shortest - head)
        cursor = QTextCursor(self.document())
        cursor.setPosition(utf16_length(old[:head]))
        cursor.setPosition(utf16_length(old[: len(old) - tail]), _KEEP)
        self._loading = True
        cursor.insertText(text[head : len(text) - tail])
        self._loading = False
        if self.hasFocus():
            self.setTextCursor(cursor)

    def underline(self, problem: Underline | None) -> None:
        self.underlined = None
        if problem:
            cursor = QTextCursor(self.document())
            cursor.setPosition(self._position(problem.end_line, problem.end_column))
            cursor.setPosition(self._position(problem.line, problem.column), _KEEP)
            if not cursor.hasSelection():
                cursor.movePosition(_Move.Right if not cursor.atBlockEnd() else _Move.Left, _KEEP)
            self.underlined, self._underline_message = cursor, problem.message
        self._decorate()

    def go_to_problem(self) -> None:
        if self.underlined:
            cursor = self.textCursor()
            cursor.setPosition(self.underlined.selectionStart())
            self.setTextCursor(cursor)
            self.setFocus()

    def mark_matches(self, matches: list[QTextCursor]) -> None:
        self._matches = matches
        self._decorate()

    def help_at(self, cursor: QTextCursor) -> str:
        marked = self.underlined
        if marked and marked.selectionStart() <= cursor.position() <= marked.selectionEnd():
            return self._underline_message
        return self.vocabulary.describe(cursor.block().text(), cursor.positionInBlock(), self.code())

    def _position(self, line: int, column: int) -> int:
        block = self.document().findBlockByNumber(min(max(line, 1), self.blockCount()) - 1)
        return block.position() + utf16_length(block.text()[: max(column - 1, 0)])

    def _note_change(self) -> None:
        if not self._loading:
            self.typed.emit()

    def _decorate(self) -> None:
        line, match, problem = QTextCharFormat(), QTextCharFormat(), QTextCharFormat()
        line.setBackground(QColor(255, 255, 255, 9))
        line.setProperty(QTextFormat.Property.FullWidthSelection, True)
        match.setBackground(QColor(theme.KEYED))
        problem.setUnderlineStyle(QTextCharFormat.UnderlineStyle.WaveUnderline)
        problem.setUnderlineColor(QColor(theme.ERROR))
        problem.setBackground(QColor(244, 113, 123, 40))
        here = self.textCursor()
        here.clearSelection()
        selections = []
        for cursor, style in [(here, line), *((found, match) for found in self._matches), (self.underlined, problem)]:
            if cursor is not None:
                selection = QTextEdit.ExtraSelection()
                selection.cursor, selection.format = cursor, style
                selections.append(selection)
        self.setExtraSelections(selections)
        self._gutter.update()

    def _place_gutter(self) -> None:
        width = self.fontMetrics().horizontalAdvance("0" * max(2, len(str(self.blockCount())))) + 16
        self.setViewportMargins(width, 0, 0, 0)
        self._gutter.setGeometry(0, self.contentsRect().top(), width, self.viewport().height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._place_gutter()

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            QToolTip.showText(event.globalPos(), plain_tip(self.help_at(self.cursorForPosition(event.pos()))), self)
            return True
        return super().viewportEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for text, slot in (("Cut", self.cut), ("Copy", self.copy), ("Paste", self.paste)):
            menu.addAction(text, slot)
        menu.addAction("Select All", self.selectAll)
        menu.popup(event.globalPos())

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        return source.hasText() and not source.hasUrls()  # A dropped file is for the window to open.

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, popup = event.key(), self.completer.popup()
        assert popup
        control = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        if popup.isVisible() and key in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Tab, Qt.Key.Key_Escape):
            event.ignore()  # The completer acts on these.
        elif event.matches(_Standard.Undo):
            self.undo_requested.emit()
        elif event.matches(_Standard.Redo):
            self.redo_requested.emit()
        elif self.isReadOnly():
            super().keyPressEvent(event)
        elif control and key == Qt.Key.Key_Space:
            self._offer_completions(asked=True)
        elif control and key == Qt.Key.Key_Slash:
            self._toggle_comment()
        elif control or not self._indentation_key(event):
            super().keyPressEvent(event)
            if event.text() and not control and (event.text().isprintable() or popup.isVisible()):
                self._offer_completions(asked=False)
            elif key != Qt.Key.Key_Shift:
                popup.hide()

    def _line_start(self) -> str:
        cursor = self.textCursor()
        cursor.setPosition(cursor.selectionStart())
        cursor.movePosition(_Move.StartOfBlock, _KEEP)
        return cursor.selectedText()

    def _indentation_key(self, event: QKeyEvent) -> bool:
        key, cursor, before = event.key(), self.textCursor(), self._line_start()
        if key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            indent, statement = before[: len(before) - len(before.lstrip())], before.partition("#")[0].strip()
            if statement.endswith((":", "(", "[")):
                indent += INDENT
            elif statement.partition(" ")[0] in ("return", "break", "continue", "pass"):
                indent = indent.removesuffix(INDENT)
            self.insertPlainText("\n" + indent)
        elif key == Qt.Key.Key_Backtab:
            self._change_lines(lambda line: line[min(len(INDENT), len(line) - len(line.lstrip())) :])
        elif key == Qt.Key.Key_Tab and cursor.hasSelection():
            self._change_lines(lambda line: INDENT + line if line else line)
        elif key == Qt.Key.Key_Tab:
            self.insertPlainText(INDENT[len(before) % len(INDENT) :])
        elif key == Qt.Key.Key_Backspace and before and not before.strip(" ") and not cursor.hasSelection():
            cursor.movePosition(_Move.Left, _KEEP, (len(before) - 1) % len(INDENT) + 1)
            cursor.removeSelectedText()
        elif key == Qt.Key.Key_Home and not event.modifiers():
            line = cursor.block().text()
            first = len(line) - len(line.lstrip())
            cursor.setPosition(cursor.block().position() + (0 if cursor.positionInBlock() == first else first))
            self.setTextCursor(cursor)
        else:
            return False
        self.ensureCursorVisible()
        return True

    def _selected_lines(self) -> QTextCursor:
        cursor = self.textCursor()
        start, end = cursor.selectionStart(), cursor.selectionEnd()
        cursor.setPosition(self.document().findBlock(start).position())
        cursor.setPosition(max(start, end - 1), _KEEP)
        cursor.movePosition(_Move.EndOfBlock, _KEEP)
        return cursor

    def _change_lines(self, change: Callable[[str], str]) -> None:
        had_selection, cursor = self.textCursor().hasSelection(), self._selected_lines()
        start = cursor.selectionStart()
        cursor.insertText("\n".join(map(change, cursor.selectedText().split("\u2029"))))
        if had_selection:
            cursor.setPosition(start, _KEEP)
        self.setTextCursor(cursor)

    def _toggle_comment(self) -> None:
        lines = [line for line in self._selected_lines().selectedText().split("\u2029") if line.strip()]
        if all(line.lstrip().startswith("#") for line in lines):
            self._change_lines(lambda line: line.replace("# " if line.lstrip().startswith("# ") else "#", "", 1))
        else:
            depth = min(len(line) - len(line.lstrip()) for line in lines)
            self._change_lines(lambda line: f"{line[:depth]}# {line[depth:]}" if line.strip() else line)

    def _offer_completions(self, *, asked: bool) -> None:
        popup, before = self.completer.popup(), self._line_start()
        assert popup
        typed, names = self.vocabulary.complete(before, self.code())
        after_dot = before.removesuffix(typed).endswith(".")
        # A name typed in full closes the list, so that Enter starts a new line.
        if not names or typed in names or not (asked or after_dot or (typed and popup.isVisible())):
            popup.hide()
            return
        self._choices.setStringList(names)
        area = self.cursorRect().translated(self._gutter.width() - self.fontMetrics().horizontalAdvance(typed), 2)
        area.setWidth(max(map(self.fontMetrics().horizontalAdvance, names)) + 36)
        self.completer.complete(area)
        popup.setCurrentIndex(self.completer.completionModel().index(0, 0))

    def _insert_completion(self, name: str) -> None:
        typed, _ = self.vocabulary.complete(self._line_start(), "")
        cursor = self.textCursor()
        cursor.movePosition(_Move.Left, _KEEP, len(typed))
        cursor.insertText(name)
        self.setTextCursor(cursor)
