"""Writes docs/builtins.md from the builtins' definitions: `python docs/make_builtin_reference.py`."""

import inspect
import sys
from pathlib import Path

from treadle.frontend.definitions import BUILTINS, Function

INTRODUCTION = """# Builtins

Call these as `wp.name(...)` in a [kernel](language.md). Those that need no array or thread index also work in plain
Python. This page is made from their definitions by `python docs/make_builtin_reference.py`.

`Float`, `Int` and `Scalar` stand for any float, integer or number type, the same one throughout a signature. An error
in ulps holds for `float16`, `float32` and `float64`, and not for complex numbers.

The constants are `pi`, `half_pi`, `tau`, `e`, `phi`, `ln2`, `ln10`, `log2e`, `log10e`, `inf` and `nan`,
also in capitals.
"""


def _section_of(function: Function) -> str:
    """The module of the overload that has the help names it, or else its package does."""
    names = next((each for each in function.overloads if each.doc), function.overloads[0]).names
    return names.get("_MANUAL_SECTION") or sys.modules[names["__package__"]]._MANUAL_SECTION


def reference() -> str:
    sections: dict[str, list[Function]] = {}
    for name, function in sorted(BUILTINS.items()):
        if not name.startswith("_"):
            sections.setdefault(_section_of(function), []).append(function)
    sections = dict(sorted(sections.items()))
    lines = [INTRODUCTION, *(f"- [{title}](#{title.lower().replace(' ', '-')})" for title in sections)]
    for title, functions in sections.items():
        lines += ["", f"## {title}", "", "| signature | meaning |", "|---|---|"]
        for function in functions:
            signatures = "<br>".join(f"`{each.signature}`" for each in function.overloads)
            meaning = " ".join(inspect.cleandoc(function.__doc__ or "").split()).replace("|", "\\|")
            lines.append(f"| {signatures} | {meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("builtins.md").write_text(reference(), encoding="utf-8")
