"""Choosing the overload of a function that fits a call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from treadle.frontend.definitions import REQUIRED, Definition, Function, Parameter
from treadle.frontend.hints import for_arguments
from treadle.frontend.scope import Scope
from treadle.frontend.values import Composite, Literal, Operand, Static, describe, lift, type_of
from treadle.ir.program import Value
from treadle.types.patterns import is_generic, matches
from treadle.types.scalars import float32

MOST_SIGNATURES_SHOWN = 8


def _bind(
    scope: Scope, definition: Definition, arguments: Sequence[Operand], named: Mapping[str, Operand]
) -> list[tuple[Parameter, Operand]] | None:
    """Each parameter with its argument, in order."""
    pairs: list[tuple[Parameter, Operand]] = []
    positional, unused = list(arguments), dict(named)
    for parameter in definition.parameters:
        if parameter.variadic:
            pairs += [(parameter, operand) for operand in positional]
            positional = []
        elif positional:
            pairs.append((parameter, positional.pop(0)))
        elif parameter.name in unused:
            pairs.append((parameter, unused.pop(parameter.name)))
        elif parameter.default is not REQUIRED:
            pairs.append((parameter, lift(scope.builder, parameter.default)))
        else:
            return None
    return None if positional or unused else pairs


def _fit(scope: Scope, definition: Definition, pairs: list[tuple[Parameter, Operand]], adapt: bool) -> list[Any] | None:
    """The type that each argument takes, if all fit. In a builtin, a placeholder means one type throughout."""
    bound: dict[Any, Any] | None = {} if definition.in_library else None
    kinds = [type_of(operand) for _, operand in pairs]

    def typed_first(at: int) -> int:
        operand = pairs[at][1]
        return 0 if not isinstance(operand, Literal) else 1 if isinstance(operand.number, float) else 2

    for at in sorted(range(len(pairs)), key=typed_first) if adapt else range(len(pairs)):
        (parameter, operand), annotation = pairs[at], pairs[at][0].annotation
        if annotation is object:
            kinds[at] = None
            continue
        if adapt and isinstance(operand, Literal):
            wanted = (bound or {}).get(annotation, annotation) if isinstance(annotation, TypeVar) else annotation
            if scope.adapts(operand, wanted):
                kinds[at] = wanted
            elif not matches(annotation, kinds[at]):
                kinds[at] = float32
        if not matches(parameter.annotation, kinds[at], bound):
            return None
    return kinds


def choose_overload(
    scope: Scope, function: Function, arguments: Sequence[Operand], named: Mapping[str, Operand]
) -> tuple[Definition, list[Operand]]:
    """The definition to call, and an operand for each of its parameters. Literals adapt only if they must."""
    overloads = function.overloads
    if any(isinstance(getattr(each, "thing", None), complex) for each in arguments):
        scalar = next((each.type._scalar_ for each in arguments if isinstance(each, Value | Composite)), None)
        arguments = [scope.settle(each, scalar) if isinstance(each, Static) else each for each in arguments]
    if len(overloads) > 1 and not overloads[0].in_library:
        overloads = sorted(overloads, key=lambda each: any(is_generic(p.annotation) for p in each.parameters))
    candidates = [(each, pairs) for each in overloads if (pairs := _bind(scope, each, arguments, named)) is not None]
    for adapt in (False, True):
        for definition, pairs in candidates:
            kinds = _fit(scope, definition, pairs, adapt)
            if kinds is not None:
                settled = zip(pairs, kinds, strict=True)
                return definition, [x if kind is None else scope.settle(x, kind) for (_, x), kind in settled]
    given = ", ".join([*map(describe, arguments), *(f"{name}={describe(x)}" for name, x in named.items())])
    shown = [each.signature for each in overloads[:MOST_SIGNATURES_SHOWN]]
    likely = None if named else for_arguments(function, arguments)
    listing = f"there is {'; '.join(shown)}"
    scope.fail(f"{function.__name__}({given}) is not defined", f"{likely}; {listing}" if likely else listing)
