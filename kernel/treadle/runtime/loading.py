"""Kernel text from a graph. It is parsed and never executed, unless it needs real Python and is trusted."""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib
import io
import sys
import traceback
from collections.abc import Mapping
from typing import Any

from treadle.base.errors import CompileError, Span, TrustError
from treadle.frontend.constants import TRUST_HINT, ConstantEvaluator, attribute_of
from treadle.frontend.definitions import (
    REQUIRED,
    Definition,
    check_plain_parameters,
    func,
    overloaded,
    parameter_of,
    parameter_type,
)
from treadle.ir.budget import WORK_FOR_CONSTANTS, Budget
from treadle.ir.source import Site, SourceFile
from treadle.runtime.kernel import Kernel, kernel
from treadle.runtime.options import CUDA_HINTS, set_module_options
from treadle.runtime.overloading import overload
from treadle.runtime.warp_calls import init
from treadle.types.layout import layout_of
from treadle.types.structs import new_struct, struct

_KERNEL_OPTIONS = {"repeatable", "enable_backward", "module", "name", *CUDA_HINTS}

MOST_CHARACTERS = 1_000_000
_UNDERSTOOD_MODULES = frozenset({"treadle", "treadle.types", "math", "typing"})
_IDLE_CALLS = (init, set_module_options, overload)
"""As statements, these change nothing here."""


def _our_name(module: str) -> str:
    package, dot, rest = module.partition(".")
    return "treadle" + dot + rest if package == "warp" else module


def load_source(
    text: str, *, filename: str, names: Mapping[str, Any] | None = None, trust: bool = False
) -> Mapping[str, Any]:
    """What the text defines, along with `wp` and `names`. Raises TrustError if it needs real Python and lacks trust."""
    return load_file(source_file(text, filename), names, trust)


def source_file(text: str, filename: str) -> SourceFile:
    if len(text) > MOST_CHARACTERS:
        raise CompileError(
            f"{filename} is too long: kernel text may have {MOST_CHARACTERS:,} characters",
            hint="pass large data in arrays",
        )
    return SourceFile(filename, io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines())


def load_file(file: SourceFile, names: Mapping[str, Any] | None, trust: bool) -> Mapping[str, Any]:
    """`load_source`. A host may have rewritten the file's `tree`, if it gives functions of its own in `names`."""
    predefined = {"wp": sys.modules["treadle"], **(names or {})}
    try:
        return _Reader(file, dict(predefined), trust).read()
    except TrustError:
        if not trust:
            raise
    return _execute(file, predefined)


class _Reader:
    def __init__(self, file: SourceFile, names: dict[str, Any], trust: bool) -> None:
        self.file, self.names, self.trust = file, names, trust
        self.budget = Budget(WORK_FOR_CONSTANTS)
        self.evaluate = ConstantEvaluator(file, names, trusted=False, budget=self.budget).evaluate

    def read(self) -> dict[str, Any]:
        for node in self.file.tree.body:
            try:
                self._statement(node)
            except RecursionError:
                raise self._error(node, "this is nested too deeply", "use fewer levels") from None
        return self.names

    def _error(self, node: ast.AST, message: str, hint: str) -> CompileError:
        return CompileError(message, Site(self.file, node).span, hint)

    def _spend(self, node: ast.AST, units: int) -> None:
        self.budget.spend(units, Site(self.file, node))

    def _needs_python(self, node: ast.AST, what: str) -> TrustError:
        return TrustError(
            f"{what} needs real Python, which runs only in trusted code", Site(self.file, node).span, TRUST_HINT
        )

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case (
                ast.Pass()
                | ast.Expr(value=ast.Constant())
                | ast.ImportFrom(module="__future__")
                | ast.AnnAssign(value=None)
            ):
                pass
            case ast.Import():
                for alias in node.names:
                    module, package = self._module(node, alias.name), alias.name.partition(".")[0]
                    self.names[alias.asname or package] = module if alias.asname else self._module(node, package)
            case ast.ImportFrom():
                self._import_names(node)
            case ast.Assign(value=ast.Call(func=ast.Attribute(attr="tid"))):
                hint = "indent this code under @wp.kernel and def compute(inputs: Inputs, outputs: Outputs):"
                raise self._error(node.value, "tid can only be used inside a kernel", hint)
            case ast.Assign():
                value = self.evaluate(node.value)
                for target in node.targets:
                    self._assign(target, value)
            case ast.AnnAssign(value=ast.expr() as given):
                self._assign(node.target, self.evaluate(given))
            case ast.FunctionDef():
                self.names[node.name] = self._function(node)
            case ast.ClassDef():
                self.names[node.name] = self._struct(node)
            case ast.Expr(value=ast.Call(func=called)) if any(self.evaluate(called) is each for each in _IDLE_CALLS):
                pass
            case ast.Expr():
                self.evaluate(node.value)
            case _:
                raise self._needs_python(node, "this statement")

    def _module(self, node: ast.stmt, name: str) -> Any:
        if _our_name(name) not in _UNDERSTOOD_MODULES:
            raise self._needs_python(node, f"importing {name}")
        return importlib.import_module(_our_name(name))

    def _import_names(self, node: ast.ImportFrom) -> None:
        module = self._module(node, "." * node.level + (node.module or ""))
        for alias in node.names:
            if alias.name == "*":
                self._spend(node, len(vars(module)))
                for name in dir(module):
                    with contextlib.suppress(AttributeError):
                        self.names[name] = attribute_of(module, name, trusted=False)
                continue
            try:
                self.names[alias.asname or alias.name] = attribute_of(module, alias.name, trusted=False)
            except AttributeError:
                if hasattr(module, alias.name):
                    raise self._needs_python(node, f"importing {alias.name}") from None
                raise self._error(node, f"{node.module} has no {alias.name}", "check the spelling") from None

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = value
        elif isinstance(target, ast.Tuple) and isinstance(value, tuple | list) and len(value) == len(target.elts):
            for each, part in zip(target.elts, value, strict=True):
                self._assign(each, part)
        else:
            raise self._needs_python(target, "this assignment")

    def _decorator(self, node: ast.FunctionDef | ast.ClassDef) -> tuple[Any, dict[str, Any]]:
        """The one decorator of a definition, and the options that it is given."""
        if len(node.decorator_list) != 1:
            return None, {}
        written = node.decorator_list[0]
        if isinstance(written, ast.Call) and not written.args:
            return self.evaluate(written.func), {str(each.arg): self.evaluate(each.value) for each in written.keywords}
        return self.evaluate(written), {}

    def _annotation(self, node: ast.expr | None) -> Any:
        """The type that is written here, in quotes or not."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            try:
                quoted = ast.parse(node.value.strip(), mode="eval").body
            except (SyntaxError, ValueError, MemoryError):
                raise self._error(node, "this is not a type", "write, for example, float or wp.vec3") from None
            for part in ast.walk(quoted):
                ast.copy_location(part, node)
            node = quoted
        return REQUIRED if node is None else self.evaluate(node)

    def _function(self, node: ast.FunctionDef) -> Any:
        decorator, options = self._decorator(node)
        if decorator is overload and isinstance(self.names.get(node.name), Kernel):
            return self.names[node.name]
        if decorator is not kernel and decorator is not func:
            error = self._needs_python(node, f"{node.name}, which is marked neither @wp.func nor @wp.kernel,")
            error.hint = f"mark it; or {TRUST_HINT}"
            raise error
        if unknown := options.keys() - (_KERNEL_OPTIONS if decorator is kernel else {"inline", "name", "module"}):
            raise self._error(
                node.decorator_list[0],
                f"there is no option {min(unknown)}",
                "a kernel takes repeatable, enable_backward and module",
            )
        site, arguments = Site(self.file, node), node.args
        check_plain_parameters(site)
        positional = [*arguments.posonlyargs, *arguments.args]
        defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
        parameters = [
            parameter_of(
                each.arg,
                self._annotation(each.annotation),
                REQUIRED if default is None else self.evaluate(default),
                lambda: site,
            )
            for each, default in zip([*positional, *arguments.kwonlyargs], defaults, strict=True)
        ]
        if len({each.name for each in parameters}) < len(parameters):
            raise self._error(node, f"two parameters of {node.name} have the same name", "rename one")
        returns = node.returns and self._annotation(node.returns)
        definition = Definition(
            node.name,
            parameters,
            None if returns is None else parameter_type(returns, "return", lambda: site),
            self.names,
            lambda: site,
            ast.get_docstring(node),
            trusted=self.trust,
        )
        if decorator is kernel:
            return Kernel(definition, repeatable=bool(options.get("repeatable", True)))
        function = overloaded(definition, self.names.get(node.name))
        self._spend(node, sum(len(each.parameters) for each in function.overloads))
        return function

    def _struct(self, node: ast.ClassDef) -> Any:
        if self._decorator(node) != (struct, {}) or node.bases or node.keywords:
            raise self._needs_python(node, f"{node.name}, which is not a plain @wp.struct,")
        members = {}
        for each in node.body:
            match each:
                case ast.AnnAssign(target=ast.Name(id=name), value=None):
                    members[name] = self._annotation(each.annotation)
                case ast.Pass() | ast.Expr(value=ast.Constant()):
                    pass
                case _:
                    raise self._needs_python(each, "this part of a struct")
        try:
            made = new_struct(node.name, members)
        except TypeError as error:
            raise self._error(node, str(error), "give each member one definite type, as in mass: float") from None
        self._spend(node, len(layout_of(made).scalars))
        return made


def _import_with_warp_as_treadle(name: str, *context: Any, **named: Any) -> Any:
    return builtins.__import__(_our_name(name), *context, **named)


def _execute(file: SourceFile, predefined: Mapping[str, Any]) -> dict[str, Any]:
    names = {
        **predefined,
        "__name__": "kernel_text",
        "__builtins__": {**vars(builtins), "__import__": _import_with_warp_as_treadle},
    }
    names["__source_file__"] = file
    try:
        exec(compile(file.tree, file.name, "exec", dont_inherit=True), names)
    except CompileError:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file.name]
        line = (lines[-1] if lines else getattr(error, "lineno", None)) or 1
        text = file.line(line)
        span = Span(file.name, line, len(text) - len(text.lstrip()) + 1, line, len(text) + 1, text)
        raise CompileError(
            f"{type(error).__name__}: {error}", span, "Python raised this while it ran the text"
        ) from None
    return names
