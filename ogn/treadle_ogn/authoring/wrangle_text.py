"""A Wrangle's text as a Kernel node's, with its comments and its layout."""

import ast
import textwrap
from collections.abc import Container, Iterator

from treadle import hosting
from treadle_ogn.definitions.wrangle_ports import declared_name, tidied
from treadle_ogn.launching.wrangling.compiling import condition_of
from treadle_ogn.launching.wrangling.syntax import names_bound, names_read, outside_the_body, walk
from treadle_ogn.launching.wrangling.words import ALIASES

_HEADING = "@wp.kernel\ndef compute(inputs: Inputs, outputs: Outputs):\n"
_SHORT_NAMES = {word: f"this.{name}" for word, name in ALIASES.items()}
_PORTS = {"param": "inputs", "geo2": "inputs.geometry2", "geo3": "inputs.geometry3"}

Edit = tuple[ast.expr | ast.stmt | ast.arg, str]


def as_kernel_text(text: str, selection: str) -> str:
    text = tidied(text)[0]
    if selection.strip():
        text = f"if not ({condition_of(selection)}):\n    return\n{text}"
    file = hosting.source_file(text + "\n", "codeStr")
    statements, lines = file.tree.body, [line.encode() for line in file.lines]
    outer = outside_the_body(statements)
    body = [each for each in statements if each not in outer]
    bound = names_bound(body)
    spellings = _SHORT_NAMES | {word: port for word, port in _PORTS.items() if word not in bound}
    spellings |= {name: _free_name(name, bound) for name in ("inputs", "outputs")}
    edits = [edit for each in body for edit in _edits_in_body(each, spellings)]
    for each in walk(outer):
        if isinstance(each, ast.arg) and not each.annotation:
            edits.append((each, f"{each.arg}: Any"))
    needs_any = any(isinstance(node, ast.arg) for node, _ in edits)
    for node, new in sorted(edits, key=lambda edit: (edit[0].lineno, edit[0].col_offset), reverse=True):
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        changed = lines[first][: node.col_offset] + new.encode() + lines[last][node.end_col_offset :]
        lines[first : last + 1] = [b"" if changed.strip() == b"pass" else changed] + [b""] * (last - first)

    above, inside, done = ["from typing import Any"] if needs_any else [], [], 0
    for each in statements:
        if isinstance(each, ast.FunctionDef | ast.ClassDef) and not each.decorator_list:
            marker = b"@wp.func\n" if isinstance(each, ast.FunctionDef) else b"@wp.struct\n"
            lines[each.lineno - 1] = marker + lines[each.lineno - 1]
        part, done = b"".join(lines[done : each.end_lineno]).decode(), each.end_lineno or done
        above.append(part.strip("\n")) if each in outer else inside.append(part)
    inside.append(b"".join(lines[done:]).decode())
    if "index" in names_read(body) or all(map(declared_name, body)):
        inside.insert(0, "index = wp.tid()\n")
    return "\n\n\n".join([*above, _HEADING + textwrap.indent("".join(inside).strip("\n"), "    ")]) + "\n"


def _free_name(name: str, taken: Container[str]) -> str:
    return _free_name(f"{name}_", taken) if name in taken else name


def _edits_in_body(statement: ast.stmt, spellings: dict[str, str]) -> Iterator[Edit]:
    if declared_name(statement):
        yield statement, "pass"
        return
    for node in ast.walk(statement):
        match node:
            case ast.Name(name) if name in spellings:
                yield node, spellings[name]
            case ast.Constant(str(text)) if (
                "\n" in text and node.lineno != node.end_lineno
            ):  # Indenting would change it.
                yield node, repr(text)
