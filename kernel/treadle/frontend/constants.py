"""Working out constants and annotations without running Python, in bounded time and space."""

from __future__ import annotations

import ast
import builtins
import math
import operator
import sys
import typing
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, TypeVar

from treadle.base.errors import CompileError, KernelError, TreadleError, TrustError
from treadle.frontend.definitions import BUILTINS, Function, ref
from treadle.ir.budget import Budget, shared_budget
from treadle.ir.source import Site, SourceFile
from treadle.types import composites
from treadle.types.array_annotations import fixedarray, spells_array_type
from treadle.types.composites import CompositeBase
from treadle.types.patterns import Pattern
from treadle.types.structs import StructBase

MOST_INTEGER_BITS = 4096
MOST_ITEMS = 65536
_WORK_OF_A_CALL = 5
TRUST_HINT = "run with --trust, or trust the graph in the editor, if you know where it came from"

_MEND_HINT = "it is worked out as Python would, before the kernel is compiled"

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}
_PYTHON_BUILTINS: dict[str, Any] = {
    each.__name__: each for each in (abs, bool, float, int, len, max, min, pow, round, tuple)
}
_UNBOUNDED_MATHS = frozenset({"comb", "factorial", "lcm", "perm", "prod", "sumprod"})
_PLAIN_ATTRIBUTES = frozenset({"x", "y", "z", "w", "p", "q", "real", "imag", "dtype", "value", "_length_", "_shape_"})
_PLAIN_ATTRIBUTES |= {"CLOSEST", "LINEAR"}

_SUBSCRIPTED_TYPES = (tuple, typing.Tuple, typing.Literal)  # noqa: UP006

Known = TypeVar("Known")


def constant(x: Known) -> Known:
    """Mark a value for use in kernels. Any global number, vector or matrix can be used, so this only checks it."""
    if not isinstance(x, int | float | complex | str | CompositeBase | StructBase) and getattr(x, "ndim", None) != 0:
        raise TypeError(f"a constant is a number, vector, matrix or struct, not {type(x).__name__}")
    return x


def attribute_of(thing: Any, name: str, trusted: bool) -> Any:
    """Untrusted text reaches only the public names of the modules that it may import, and the parts of values."""
    if thing is typing:
        public = name in ("Any", "Callable", "Literal", "Tuple")
    elif isinstance(thing, ModuleType):
        public = name in getattr(thing, "__all__", ()) or (thing is math and name[0] != "_")
    else:
        public = name in _PLAIN_ATTRIBUTES or (isinstance(thing, StructBase) and name in thing._members_)
    if not (trusted or public):
        raise AttributeError(name)
    return getattr(thing, name)


def _size(value: Any) -> int:
    """How many items a value holds, counted no further than just past the limit."""
    pending, count = [value], 0
    while pending and count <= MOST_ITEMS:
        item = pending.pop()
        if isinstance(item, int) and item.bit_length() > MOST_INTEGER_BITS:
            return MOST_ITEMS + 1
        if arguments := typing.get_args(item):
            pending += arguments
            count += len(arguments)
        if isinstance(item, StructBase):
            pending += [getattr(item, name) for name in item._members_]
            count += len(item._members_)
        count += len(item) if isinstance(item, str | tuple | list) else getattr(type(item), "_length_", 0)
        if isinstance(item, tuple | list):
            pending += item
    return count


def _would_be_too_large(function: Any, args: list[Any]) -> bool:
    if len(args) < 2:
        return False
    if all(isinstance(arg, int) for arg in args[:2]):
        if function in (operator.pow, pow):
            return bool(abs(args[0]) > 1 and args[0].bit_length() * args[1] > 2 * MOST_INTEGER_BITS)
        return function in (operator.lshift, round) and abs(args[1]) > MOST_INTEGER_BITS
    sizes = [len(arg) if isinstance(arg, str | tuple | list) else arg if isinstance(arg, int) else 1 for arg in args]
    is_sequence = any(isinstance(arg, str | tuple | list) for arg in args)
    return bool(function is operator.mul and is_sequence and math.prod(sizes) > MOST_ITEMS)


def _is_harmless(function: Any, args: list[Any], named: Mapping[str, Any]) -> bool:
    if spells_array_type(function) and function is not fixedarray:
        return not args and named.keys() <= {"dtype", "ndim", "traits"}
    if isinstance(function, Function) or (isinstance(function, type) and hasattr(function, "_shape_")):
        return True
    if any(
        function is maker
        for maker in (
            constant,
            fixedarray,
            composites.vector,
            composites.matrix,
            composites.quaternion,
            composites.transformation,
        )
    ):
        return True
    name = getattr(function, "__name__", "")
    is_maths = getattr(math, name, None) is function and name not in _UNBOUNDED_MATHS
    return not named and (is_maths or _PYTHON_BUILTINS.get(name) is function)


class ConstantEvaluator:
    """Gives what Python would. What it does not know needs trust, and is then left to Python."""

    def __init__(self, file: SourceFile, names: Mapping[str, Any], trusted: bool, budget: Budget) -> None:
        self.file, self._names, self._trusted, self._budget = file, names, trusted, budget

    def evaluate(self, node: ast.expr) -> Any:
        try:
            return self._value(node)
        except TrustError:
            if not self._trusted:
                raise
        except RecursionError:
            raise CompileError(
                "this constant is nested too deeply", Site(self.file, node).span, "split it into several constants"
            ) from None
        return self._attempt(node, eval, compile(ast.Expression(node), self.file.name, "eval"), dict(self._names))

    def _needs_python(self, node: ast.expr, what: str = "this expression") -> TrustError:
        return TrustError(
            f"{what} needs real Python, which runs only in trusted code", Site(self.file, node).span, TRUST_HINT
        )

    def _attempt(self, node: ast.expr, function: Callable[..., Any], *args: Any, **named: Any) -> Any:
        try:
            return function(*args, **named)
        except (CompileError, KernelError) as error:
            raise CompileError(
                error.message, error.span or Site(self.file, node).span, error.hint or _MEND_HINT
            ) from None
        except Exception as error:
            cause = error if isinstance(error, TreadleError) else f"{type(error).__name__}: {error}"
            raise CompileError(
                f"this constant cannot be worked out ({cause})", Site(self.file, node).span, _MEND_HINT
            ) from None

    def _apply(
        self, node: ast.expr, function: Callable[..., Any], args: list[Any], named: Mapping[str, Any] | None = None
    ) -> Any:
        if not self._trusted:
            self._budget.spend(_WORK_OF_A_CALL + sum(map(_size, args)), Site(self.file, node))
        if not _would_be_too_large(function, args):
            token = shared_budget.set(None if self._trusted else self._budget)
            try:
                result = self._attempt(node, function, *args, **(named or {}))
            finally:
                shared_budget.reset(token)
            if self._trusted:
                return result
            size = _size(result)
            if size <= MOST_ITEMS:
                self._budget.spend(size, Site(self.file, node))
                return result
        raise CompileError("this constant is too large", Site(self.file, node).span, "pass large data in an array")

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value) if (
                value is None or value is ... or isinstance(value, int | float | complex | str)
            ):
                return value
            case ast.Name():
                return self._name(node)
            case ast.Attribute():
                return self._attribute(node)
            case ast.Tuple() | ast.List():
                return self._apply(
                    node, tuple if isinstance(node, ast.Tuple) else list, [list(map(self._value, node.elts))]
                )
            case ast.UnaryOp():
                return self._apply(node, _OPERATORS[type(node.op)], [self._value(node.operand)])
            case ast.BinOp():
                operands = [self._value(node.left), self._value(node.right)]
                if not (isinstance(node.op, ast.Mod) and isinstance(operands[0], str)):
                    return self._apply(node, _OPERATORS[type(node.op)], operands)
            case ast.Compare() if all(type(each) in _OPERATORS for each in node.ops):
                sides = list(map(self._value, [node.left, *node.comparators]))
                return all(
                    self._apply(node, _OPERATORS[type(op)], sides[at : at + 2]) for at, op in enumerate(node.ops)
                )
            case ast.BoolOp():
                for each in node.values:
                    result = self._value(each)
                    if self._apply(each, bool, [result]) == isinstance(node.op, ast.Or):
                        break
                return result
            case ast.IfExp():
                return self._value(node.body if self._apply(node, bool, [self._value(node.test)]) else node.orelse)
            case ast.Subscript():
                owner = self._value(node.value)
                is_annotation = spells_array_type(owner) or any(
                    owner is each for each in (*_SUBSCRIPTED_TYPES, ref, BUILTINS["tile"])
                )
                if is_annotation or isinstance(owner, tuple | list | CompositeBase | Pattern):
                    return self._apply(node, lambda key: owner[key], [self._value(node.slice)])
            case ast.Call() if all(each.arg for each in node.keywords):
                function, args = self._value(node.func), list(map(self._value, node.args))
                named = {str(each.arg): self._value(each.value) for each in node.keywords}
                if not _is_harmless(function, args, named):
                    raise self._needs_python(node, f"calling {ast.unparse(node.func)}")
                return self._apply(node, function, args, named)
        raise self._needs_python(node)

    def _name(self, node: ast.Name) -> Any:
        for table in (self._names, _PYTHON_BUILTINS):
            if node.id in table:
                return table[node.id]
        if hasattr(builtins, node.id):
            raise self._needs_python(node, node.id)
        hint = f"write wp.{node.id}" if node.id in sys.modules["treadle"].__all__ else "define it above this line"
        if node.id in ("inputs", "outputs"):
            hint = f"only code inside compute can use {node.id}; indent it there"
        raise CompileError(f"{node.id} is not defined", Site(self.file, node).span, hint)

    def _attribute(self, node: ast.Attribute) -> Any:
        owner = self._value(node.value)
        try:
            return attribute_of(owner, node.attr, self._trusted)
        except AttributeError:
            if hasattr(owner, node.attr):
                raise self._needs_python(node) from None
            raise CompileError(
                f"{ast.unparse(node.value)} has no {node.attr}", Site(self.file, node).span, "check the spelling"
            ) from None
