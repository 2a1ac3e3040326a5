"""How to mend text that is not Python, which is most often a habit from C, GLSL or VEX."""

from __future__ import annotations

import re

_HABITS = [
    ("[\u201c\u201d\u2018\u2019\u00a0\u2013\u2212]", "retype that character: it came from a web page or a document"),
    (r"^\s*(//|/\*)", "a comment starts with #"),
    (r"^\s*(const\s+)?(float|double|int|bool|vec\d|vector|var|let)\s+\w+\s*[=;]", "leave the type out, as in x = 1.0"),
    (r"^\s*for\s*\(.*;", "write for j in range(count):"),
    (r"^\s*\}?\s*else\s+if\b", "write elif for else if"),
    (r"(^|[=(,+*/-])\s*[a-z]?@[A-Za-z]", "reach an attribute through a port, as in inputs.points[i]"),
    (r"&&|\|\|", "write and for &&, and or for ||"),
    (r"\w(\+\+|--)\s*;?\s*$", "write x += 1 or x -= 1"),
    (r"!(?!=)", "write not for !"),
    (r"\?.*:", "write a if condition else b"),
    (r"\b\d+\.?\d*f\b", "leave the f out: 1.0 is a float"),
    (r"\{\s*$|^\s*\}", "start a block with a colon and indent it; there are no braces"),
    (r"^\s*(if|elif|while)\b.*[^=<>!]=[^=]", "compare with =="),
]


def syntax_hint(error: SyntaxError, line: str) -> str:
    if isinstance(error, TabError):
        return "indent every line with spaces, or every line with tabs"
    if isinstance(error, IndentationError):
        return "indent the lines of a block equally, and further only after a line that ends in a colon"
    if error.msg == "expected ':'" and "{" not in line:
        return "end the line with a colon"
    code = line.partition("#")[0]
    return next(
        (hint for habit, hint in _HABITS if re.search(habit, code[:500])), "kernel code is written in Python's syntax"
    )
