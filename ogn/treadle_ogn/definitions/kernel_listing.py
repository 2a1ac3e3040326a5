"""Gathering a module's kernels, and all that they use, into one text that can be parsed without running anything."""

import ast
import importlib.util
import inspect
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from types import ModuleType
from typing import NamedTuple

import treadle as wp
from treadle.hosting import OPERATOR_NAMES, definition_of
from treadle_ogn.base.errors import GraphError

_KEPT_IMPORTS = ("treadle", "warp", "math", "typing")
_ADVICE = """\
# The node launches these kernels by name, and passes their arguments by name.
# Give any of them the parameter `inputs: Inputs` to read the node's inputs, your own ports included."""


class _Statement(NamedTuple):
    node: ast.stmt
    text: str
    uses: tuple[str, ...]


def listed_kernels(module: ModuleType) -> tuple[wp.Kernel, ...]:
    """The kernels that a copy of the module's node may replace."""
    kernels = getattr(module, "KERNELS", None)
    if not isinstance(kernels, tuple | list) or not all(isinstance(each, wp.Kernel) for each in kernels):
        raise GraphError(f"{module.__file__} must list its kernels in KERNELS, since its type is editable")
    return tuple(kernels)


@cache
def listing(module: ModuleType) -> str:
    """The module's `KERNELS` in order, each after the structs and functions that it needs."""
    found: dict[str, _Statement] = {}
    for kernel in listed_kernels(module):
        definition = definition_of(kernel)
        _gather(sys.modules[definition.names["__name__"]], definition.name, found, set())
    return _as_text(module, found, _ADVICE)


def kernel_node_listing(module: ModuleType) -> str:
    """The kernel `compute` as the text of a Kernel node, with all that it takes from helper files."""
    found: dict[str, _Statement] = {}
    _gather(module, "compute", found, {(module.__name__, "Inputs"), (module.__name__, "Outputs")})
    return _as_text(module, found, "")


def _as_text(module: ModuleType, found: dict[str, _Statement], advice: str) -> str:
    statements = list(dict.fromkeys(found.values()))
    imports = sorted({each.text for each in statements if isinstance(each.node, ast.Import | ast.ImportFrom)})
    constants = [each.text for each in statements if isinstance(each.node, ast.Assign | ast.AnnAssign)]
    definitions = [each.text for each in statements if isinstance(each.node, ast.FunctionDef | ast.ClassDef)]
    head = [module.__doc__ and f'"""{module.__doc__}"""', advice, "\n".join(imports), "\n".join(constants)]
    return "\n\n\n".join(["\n\n".join(filter(None, head)), *definitions]) + "\n"


def _gather(module: ModuleType, name: str, found: dict[str, _Statement], seen: set[tuple[str, str]]) -> None:
    statement = _statements(module).get(name)
    if statement is None or (module.__name__, name) in seen:  # The first is a builtin, such as range.
        return
    seen.add((module.__name__, name))
    node = statement.node
    if isinstance(node, ast.ImportFrom) and (node.level or str(node.module).split(".")[0] not in _KEPT_IMPORTS):
        origin = sys.modules[importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)]
        if name not in _statements(origin) or all(alias.name != name for alias in node.names):
            message = f"the kernels of {module.__file__} use {name}, which cannot be copied with them"
            raise GraphError(message, hint="import each function, struct and constant by its own name")
        return _gather(origin, name, found, seen)
    for used in statement.uses:
        _gather(module, used, found, seen)
    if found.setdefault(name, statement).text != statement.text and not isinstance(node, ast.Import | ast.ImportFrom):
        raise GraphError(f"one node's kernels use two things named {name}", hint=f"rename that in {module.__file__}")


@cache
def _statements(module: ModuleType) -> dict[str, _Statement]:
    """What defines each of a module's names, with the comments above it and a constant's docstring below."""
    source = inspect.getsource(module)
    lines, body = source.split("\n"), ast.parse(source).body
    statements: dict[str, _Statement] = {}
    for node, following in zip(body, [*body[1:], None], strict=True):
        first, last = _first_line(node), node.end_lineno
        while first and lines[first - 1].startswith("#"):
            first -= 1
        if isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant):
            last = following.end_lineno
        for name in _defined_names(node):
            text, uses = "\n".join(lines[first:last]), _free_names(node)
            if isinstance(node, ast.FunctionDef) and name in statements:  # Another overload.
                text, uses = f"{statements[name].text}\n\n\n{text}", (*statements[name].uses, *uses)
            statements[name] = _Statement(node, text, uses)
    return statements


def sources_of(kernel: str, lines: Sequence[str], tree: ast.Module) -> tuple[tuple[int, str], ...]:
    """The numbered lines of a text that could matter to one of its kernels: all but the functions it cannot reach."""
    functions: dict[str, list[ast.stmt]] = {}
    reached: list[ast.stmt] = []
    for node in tree.body:
        (functions.setdefault(node.name, []) if isinstance(node, ast.FunctionDef) else reached).append(node)
    reached += [each for name in (kernel, *OPERATOR_NAMES) for each in functions.pop(name, [])]
    for node in reached:  # The list grows as it is read.
        reached += [each for name in _names(node, ast.Load) for each in functions.pop(name, [])]
    return tuple((at, lines[at]) for node in reached for at in range(_first_line(node), node.end_lineno or 0))


def _first_line(node: ast.stmt) -> int:
    """From 0, with its decorators."""
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1


def _defined_names(node: ast.stmt) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Import | ast.ImportFrom):
        yield from (alias.asname or alias.name.partition(".")[0] for alias in node.names)
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        yield from _names(node, ast.Store)


def _free_names(node: ast.stmt) -> tuple[str, ...]:
    own = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}.union(_names(node, ast.Store))
    return tuple(name for name in _names(node, ast.Load) if name not in own)


def _names(node: ast.AST, use: type[ast.expr_context]) -> list[str]:
    """In the order of the text."""
    names = [each for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, use)]
    return [each.id for each in sorted(names, key=lambda each: (each.lineno, each.col_offset))]
