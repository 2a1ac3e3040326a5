"""Syntax colours, from pygments."""

import re

from pygments.lexers.python import PythonLexer
from pygments.token import Token, _TokenType, is_token_subtype
from PySide6.QtGui import QColor, QSyntaxHighlighter, QTextCharFormat, QTextDocument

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
_MEMBER = re.compile(r"\b(wp|inputs|outputs)\.$")
# A block's state is the index of the quotes that are still open at its end.
_OPEN_QUOTES = ("", '"""', "'''")


def utf16_length(text: str) -> int:
    """Qt counts positions in UTF-16 units, Python in code points."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


class Highlighter(QSyntaxHighlighter):
    def __init__(self, document: QTextDocument) -> None:
        super().__init__(document)
        self._lexer = PythonLexer()

    def highlightBlock(self, text: str) -> None:
        # Reopening the quotes in front of the line puts the lexer in the state where the last line left it.
        prefix = _OPEN_QUOTES[max(self.previousBlockState(), 0)]
        line, quotes = prefix + text, ""
        for start, token, value in self._lexer.get_tokens_unprocessed(line + "\n"):
            if is_token_subtype(token, Token.Literal.String) and value in _OPEN_QUOTES[1:] and quotes in ("", value):
                quotes = "" if quotes else value
            member = _MEMBER.search(line[max(start - 9, 0) : start]) if is_token_subtype(token, Token.Name) else None
            if color := _MEMBER_COLORS[member[1]] if member else _color(token):
                first, last = (utf16_length(line[len(prefix) : end]) for end in (start, start + len(value)))
                style = QTextCharFormat()
                style.setForeground(QColor(color))
                self.setFormat(first, last - first, style)
        self.setCurrentBlockState(_OPEN_QUOTES.index(quotes))


def _color(token: _TokenType) -> str | None:
    return next((color for kind, color in _COLORS.items() if is_token_subtype(token, kind)), None)
