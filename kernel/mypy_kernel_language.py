"""A mypy plugin that exempts code in the kernel language, whose types our own compiler checks, and nothing else.

mypy sees `@kernel def f(...): ...` as `f = kernel(anything)`. So Python that uses `f` is still checked.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from mypy import nodes
from mypy.plugin import Plugin, ReportConfigContext
from mypy.types import AnyType, TypeOfAny

KERNEL_LANGUAGE = {
    "kernel", "Kernel", "func", "func_grad", "func_replay", "struct", "builtin", "library_function", "rule", "stand_in",
}  # fmt: skip
"""The decorators that mark it, with or without a module's name before them."""
INTRINSICS = {"intrinsic", "intrinsic_named", "region_operation", "region_operation_named"}
"""These mark Python, which is checked. But the compiler turns its defaults into operands, and it may be overloaded."""
_MARKED = re.compile(rf"^ *@(\w+\.)?({'|'.join(KERNEL_LANGUAGE | INTRINSICS)})\b", re.MULTILINE)


class KernelLanguage(Plugin):
    def get_additional_deps(self, file: nodes.MypyFile) -> list[tuple[int, str, int]]:
        """The one hook that is given a file before mypy reads its annotations."""
        if file.fullname.startswith("treadle"):
            file.defs = _rewritten(file.defs, set())
        return []

    def report_config_data(self, ctx: ReportConfigContext) -> object:
        """mypy skips that hook when it rereads a file that it has cached. So no entry for such a file ever matches."""
        if not ctx.is_check or not ctx.id.startswith("treadle"):
            return None
        return "stale" if _MARKED.search(Path(ctx.path).read_text(encoding="utf-8")) else None


def plugin(version: str) -> type[Plugin]:
    return KernelLanguage


def _anything() -> nodes.TempNode:
    return nodes.TempNode(AnyType(TypeOfAny.special_form))


def _marker(decorators: list[nodes.Expression], names: set[str]) -> nodes.Expression | None:
    for each in decorators:
        if getattr(each.callee if isinstance(each, nodes.CallExpr) else each, "name", None) in names:
            return each
    return None


def _separated(statements: list[nodes.Statement]) -> Iterator[nodes.Statement]:
    """mypy's parser has taken neighbours of one name for a `typing.overload`."""
    for each in statements:
        if isinstance(each, nodes.OverloadedFuncDef) and isinstance(first := each.items[0], nodes.Decorator):
            yield from each.items if _marker(first.decorators, KERNEL_LANGUAGE | INTRINSICS) else [each]
        else:
            yield each


def _rewritten(statements: list[nodes.Statement], defined: set[str]) -> list[nodes.Statement]:
    kept: list[nodes.Statement] = []
    for statement in _separated(statements):
        if isinstance(statement, nodes.ImportFrom):
            defined.update(alias or name for name, alias in statement.names)
        if isinstance(statement, nodes.Decorator | nodes.ClassDef):
            is_overload = statement.name in defined
            defined.add(statement.name)
            if marker := _marker(statement.decorators, KERNEL_LANGUAGE):
                kept += [] if is_overload else [_assignment(statement, marker)]
                continue
            if isinstance(statement, nodes.Decorator) and _marker(statement.decorators, INTRINSICS):
                _adapt_intrinsic(statement, is_overload)
        _rewrite_inside(statement, defined)
        kept.append(statement)
    return kept


def _assignment(definition: nodes.Decorator | nodes.ClassDef, marker: nodes.Expression) -> nodes.Statement:
    target, call = nodes.NameExpr(definition.name), nodes.CallExpr(marker, [_anything()], [nodes.ARG_POS], [None])
    assignment = nodes.AssignmentStmt([target], call)
    if isinstance(definition, nodes.ClassDef):  # Declared as Any, a struct can also stand in annotations.
        assignment = nodes.AssignmentStmt([target], call, AnyType(TypeOfAny.explicit), new_syntax=True)
    for each in (target, call, assignment):
        each.set_line(marker)
    return assignment


def _adapt_intrinsic(definition: nodes.Decorator, is_overload: bool) -> None:
    for argument in definition.func.arguments:
        argument.initializer = argument.initializer and _anything()
    if is_overload:
        definition.func._name = definition.var._name = f"_{definition.name}_at_{definition.line}"


def _rewrite_inside(statement: nodes.Statement, defined: set[str]) -> None:
    blocks: list[nodes.Block | None] = []
    match statement:
        case nodes.Decorator():
            blocks, defined = [statement.func.body], set()
        case nodes.FuncDef():
            blocks, defined = [statement.body], set()
        case nodes.ClassDef():
            blocks, defined = [statement.defs], set()
        case nodes.IfStmt():
            blocks = [*statement.body, statement.else_body]
        case nodes.ForStmt() | nodes.WithStmt():
            blocks = [statement.body]
    for block in filter(None, blocks):
        block.body = _rewritten(block.body, defined)
