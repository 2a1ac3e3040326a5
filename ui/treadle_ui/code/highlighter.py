"""Syntax colours, from pygments."""

import re
import time
from functools import cache, lru_cache

from pygments.lexers.python import PythonLexer
from pygments.token import Token, _TokenType, is_token_subtype
from PySide6.QtCore import QTimer
from PySide6.QtGui import QColor, QSyntaxHighlighter, QTextCharFormat, QTextCursor, QTextDocument

from treadle_ui import theme

_COLORS = {
    Token.Keyword: "#c792ea",
    Token.Operator.Word: "#c792ea",
    Token.Name.Builtin: "#66c7d4",
    Token.Name.Function: "#82b4ff",
    Token.Name.Class: "#f0c674",
    Token.Name.Decorator: "#f0c674",
    Token.Literal.String: "#a5d68a",
    Token.Literal.Number: "#f5a27a",
    Token.Comment: theme.FAINT,
}
_MEMBER_COLORS = {"wp": "#66c7d4", "inputs": "#9ad1ff", "outputs": "#ffc9a3"}
_MEMBER_COLORS |= dict.fromkeys(("param", "ramp", "color_ramp", "geo", "geo2", "geo3"), _MEMBER_COLORS["inputs"])
_MEMBER_COLORS |= dict.fromkeys(("this", "out"), _MEMBER_COLORS["outputs"])
_MEMBER = re.compile(rf"\b({'|'.join(_MEMBER_COLORS)})\.$")
# A block's state is the index of the quotes that are still open at its end.
_OPEN_QUOTES = ("", '"""', "'''")
_LEXER = PythonLexer()
SLICE_SECONDS = 0.008


def utf16_length(text: str) -> int:
    """Qt counts positions in UTF-16 units, Python in code points."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


class Highlighter(QSyntaxHighlighter):
    """A long text is coloured a slice at a time, with a turn for the window between them."""

    def __init__(self, document: QTextDocument) -> None:
        super().__init__(document)
        self._document, self._deadline = document, 0.0
        self._rest: QTextCursor | None = None  # The first line that is still to do. A cursor follows edits.
        self._turn = QTimer(self, singleShot=True, interval=1)
        self._turn.timeout.connect(self._go_on)

    def highlightBlock(self, text: str) -> None:
        if self._is_out_of_time():
            if self._rest is None or self.currentBlock().position() < self._rest.position():
                self._rest = QTextCursor(self.currentBlock())
            return
        spans, state = _lex(text, max(self.previousBlockState(), 0))
        for span in spans:
            self.setFormat(*span)
        self.setCurrentBlockState(state)

    def _is_out_of_time(self) -> bool:
        if not self._turn.isActive():
            self._turn.start()
            self._deadline = time.perf_counter() + SLICE_SECONDS
            return False
        return time.perf_counter() > self._deadline

    def _go_on(self) -> None:
        if self._rest is None:
            return
        block, self._rest = self._rest.block(), None
        batch = QTextCursor(self._document)
        batch.beginEditBlock()
        while block.isValid() and self._rest is None:
            self.rehighlightBlock(block)
            block = block.next()
        batch.endEditBlock()


@lru_cache(maxsize=4096)
def _lex(text: str, state: int) -> tuple[list[tuple[int, int, QTextCharFormat]], int]:
    """A line's coloured spans, and its state."""
    # Reopening the quotes in front of the line puts the lexer in the state where the last line left it.
    prefix = _OPEN_QUOTES[state]
    line, quotes, spans = prefix + text, "", []
    for start, token, value in _LEXER.get_tokens_unprocessed(line + "\n"):
        if value in _OPEN_QUOTES[1:] and quotes in ("", value) and is_token_subtype(token, Token.Literal.String):
            quotes = "" if quotes else value
        member = line[start - 1 : start] == "." and _MEMBER.search(line[max(start - 12, 0) : start])
        if color := _MEMBER_COLORS[member[1]] if member and is_token_subtype(token, Token.Name) else _color(token):
            first, last = (utf16_length(line[len(prefix) : end]) for end in (start, start + len(value)))
            spans.append((first, last - first, _format(color)))
    return spans, _OPEN_QUOTES.index(quotes)


@cache
def _color(token: _TokenType) -> str | None:
    return next((color for kind, color in _COLORS.items() if is_token_subtype(token, kind)), None)


@cache
def _format(color: str) -> QTextCharFormat:
    style = QTextCharFormat()
    style.setForeground(QColor(color))
    return style
