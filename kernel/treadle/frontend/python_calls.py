"""Calling builtins and kernel functions from plain Python, with the results that a kernel would get."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from treadle.base.errors import CompileError
from treadle.frontend.definitions import BUILTINS, Definition, Function
from treadle.frontend.overloads import choose_overload
from treadle.frontend.statements import Statements
from treadle.frontend.values import (
    NOTHING,
    Operand,
    assemble,
    flatten,
    is_static,
    lift,
    rebuild,
    to_python_value,
    type_of,
)
from treadle.ir.budget import shared_budget
from treadle.ir.builder import Builder, bounded_nesting
from treadle.ir.evaluator import Evaluator
from treadle.ir.local_arrays import promote_local_arrays
from treadle.ir.passes import remove_dead_code
from treadle.ir.program import Block, Value
from treadle.types.annotations import canonical
from treadle.types.composites import CompositeBase, composite_type
from treadle.types.layout import layout_of
from treadle.types.nesting import as_numpy
from treadle.types.scalars import IntegerBase, ScalarBase, bfloat16, float16, float32, float64, is_scalar_type

MOST_READINGS = 64
_FLOAT_OPERATORS = {name: getattr(operator, name) for name in ("add", "sub", "mul", "mod")} | {"div": operator.truediv}

_compiled: WeakKeyDictionary[Definition, dict[Any, tuple[Block, Operand]]] = WeakKeyDictionary()


class ArgumentError(CompileError, TypeError):
    """A call from plain Python does not fit the function."""


def _readings(argument: Any) -> list[Any]:
    """What an argument may stand for, the likeliest first. A sequence of numbers may be any composite that it fills."""
    if type(argument) is np.float64:
        return [float64(argument), argument]
    found = [argument]
    if not isinstance(argument, tuple | list | np.ndarray):
        return found
    with contextlib.suppress(TypeError, ValueError, IndexError):
        shape = as_numpy(argument).shape
        first = argument[0] if len(shape) == 1 else argument[0][0]
        side = math.isqrt(shape[0])
        forms = [("matrix", shape)] if len(shape) == 2 else [("vector", shape)] if len(shape) == 1 else []
        forms += [("matrix", (side, side))] * (shape == (side * side,))
        forms += [form for form in (("quaternion", (4,)), ("transform", (7,))) if form[1] == shape]
        is_whole = type(first) is not int or all(type(each) is int for each in np.array(argument, object).flat)
        for scalar in dict.fromkeys([canonical(type(first)) if is_whole else float32, float32]):
            if is_scalar_type(scalar) and (scalar is canonical(type(first)) or type(first) is int):
                found += [
                    composite_type(*form, scalar)(argument)
                    for form in forms
                    if scalar._kind_ == "f" or form[0] in ("vector", "matrix")
                ]
    return found


def call_from_python(function: Function, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    errors = []
    for reading in itertools.islice(itertools.product(*map(_readings, arguments)), MOST_READINGS):
        try:
            return _call(function, reading, named)
        except ArgumentError as error:
            errors.append(error)
    raise errors[0]


def _lifted(builder: Builder, argument: Any) -> Operand:
    """A plain array comes with its shape. Only a kernel can read its elements."""
    kind = getattr(argument, "_array_type_", None)
    if kind is None or kind.form != "array" or not hasattr(argument, "_fields"):
        return lift(builder, argument)
    return assemble(kind, map(builder.constant, map(int, argument._fields), layout_of(kind).scalars), "the array")


def _call(function: Function, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    builder = Builder()
    scope = Statements(builder, None)
    try:
        with bounded_nesting(builder):
            positional = [_lifted(builder, argument) for argument in arguments]
            definition, operands = choose_overload(
                scope, function, positional, {k: _lifted(builder, v) for k, v in named.items()}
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
    returned, *updated = to_python_value(result, iter(Evaluator(shared_budget.get()).run(block, numbers)))
    given = dict(zip((each.name for each in definition.parameters), arguments, strict=False)) | dict(named)
    for parameter, new in zip((each for each in definition.parameters if each.updated), updated, strict=True):
        if isinstance(given[parameter.name], CompositeBase):
            given[parameter.name]._items_ = new._items_
    return returned


def _compile(scope: Statements, definition: Definition, operands: Sequence[Operand]) -> tuple[Block, Operand]:
    """A block that yields the result, then each parameter that the call updates."""
    result: Operand
    if any(each.by_reference for each in definition.parameters):
        scope.fail(f"{definition.name} takes a wp.ref, so only kernel code can call it", "call it from a kernel")
    if definition.emit is not None:
        result = (definition.build(scope, operands) or NOTHING,)
    else:
        returned, variables = scope.inline(definition, operands)
        result = (returned, *(variables[each.name] for each in definition.parameters if each.updated))
    if scope.ambient_arrays:
        scope.fail(
            f"{definition.name} can only be used in a launched kernel",
            "call it from a kernel, and run that with wp.launch",
        )
    block = scope.builder.block
    block.yields = list(flatten(scope.builder, result))
    promote_local_arrays(block)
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
    is_mixed = name in _FLOAT_OPERATORS and any(type(each) is float for each in plain)
    if is_mixed and any(isinstance(each, IntegerBase | float16 | bfloat16) for each in plain):
        # Python's own float takes the narrower number, as it would any other.
        return _FLOAT_OPERATORS[name](*map(float, plain))
    return call_from_python(BUILTINS[name], plain, {})
