"""Calling builtins and kernel functions from plain Python, with the results that a kernel would get."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from treadle.compiler.builder import Builder
from treadle.compiler.definitions import BUILTINS, Definition, Function
from treadle.compiler.evaluator import Evaluator
from treadle.compiler.ir import Block, Value
from treadle.compiler.lowering import bounded_nesting
from treadle.compiler.overloads import choose_overload
from treadle.compiler.passes import remove_dead_code
from treadle.compiler.statements import Statements
from treadle.compiler.values import NOTHING, Operand, flatten, is_static, lift, rebuild, to_python_value, type_of
from treadle.errors import CompileError
from treadle.types.composites import CompositeBase
from treadle.types.scalars import IntegerBase, ScalarBase

step_limit: ContextVar[float] = ContextVar("step_limit", default=math.inf)
"""How long a call may run. Constants in a graph's text set it."""

_compiled: WeakKeyDictionary[Definition, dict[Any, tuple[Block, Operand]]] = WeakKeyDictionary()


class ArgumentError(CompileError, TypeError):
    """A call from plain Python does not fit the function."""


def call_from_python(function: Function, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    builder = Builder()
    scope = Statements(builder, None)
    try:
        with bounded_nesting(builder):
            positional = [lift(builder, argument) for argument in arguments]
            definition, operands = choose_overload(
                scope, function, positional, {k: lift(builder, v) for k, v in named.items()}
            )
            if definition.emit is not None or is_static(tuple(operands)):
                block, result = _compile(scope, definition, operands)
                numbers: list[Any] = []
            else:
                block, result = _compiled_for(definition, tuple(operands))
                numbers = [value.constant for value in flatten(builder, tuple(operands))]
    except CompileError as error:
        if error.span is not None:
            raise
        raise ArgumentError(error.message, hint=error.hint) from None
    returned, *updated = to_python_value(result, iter(Evaluator(step_limit.get()).run(block, numbers)))
    given = dict(zip((each.name for each in definition.parameters), arguments, strict=False)) | dict(named)
    for parameter, new in zip((each for each in definition.parameters if each.updated), updated, strict=True):
        if isinstance(given[parameter.name], CompositeBase):
            given[parameter.name]._items_ = new._items_
    return returned


def _compile(scope: Statements, definition: Definition, operands: Sequence[Operand]) -> tuple[Block, Operand]:
    """A block that yields the result, then each parameter that the call updates."""
    result: Operand
    if definition.emit is not None:
        result = (definition.build(scope, operands) or NOTHING,)
    else:
        returned, variables = scope.inline(definition, operands)
        result = (returned, *(variables[each.name] for each in definition.parameters if each.updated))
    if scope.ambient_arrays:
        scope.fail(f"{definition.name} can only be used in a launched kernel")
    block = scope.builder.block
    block.yields = list(flatten(scope.builder, result))
    remove_dead_code(block)
    return block, result


def _compiled_for(definition: Definition, operands: tuple[Operand, ...]) -> tuple[Block, Operand]:
    known, key = _compiled.setdefault(definition, {}), type_of(operands)
    if key not in known:
        builder = Builder()
        builder.block.params = [Value(value.type) for value in flatten(builder, operands)]
        unknowns = rebuild(operands, iter(builder.block.params))
        assert isinstance(unknowns, tuple)
        known[key] = _compile(Statements(builder, None), definition, unknowns)
    return known[key]


def apply_operator(name: str, operands: Sequence[Any]) -> Any:
    """An operator with a typed value on at least one side."""
    if not all(isinstance(each, ScalarBase | CompositeBase | int | float | complex | np.number) for each in operands):
        return NotImplemented
    plain = [each.item() if isinstance(each, np.number) else each for each in operands]
    if {type(each) is float for each in plain if isinstance(each, IntegerBase) or type(each) is float} == {True, False}:
        return NotImplemented  # Python's own float then takes the integer, as it would any other.
    return call_from_python(BUILTINS[name], plain, {})
