"""Calling a type: conversions, and building vectors, matrices and structs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from treadle.frontend.scope import Scope
from treadle.frontend.values import Composite, Literal, Operand, Record, Static, describe, flatten, lift, type_of, zero
from treadle.ir.program import Value
from treadle.types.composites import COMPONENT_NAMES, quaternion, vector
from treadle.types.scalars import SCALAR_OF_PYTHON, is_scalar_type
from treadle.types.structs import is_struct_type


def construct(scope: Scope, kind: Any, arguments: Sequence[Operand], named: Mapping[str, Operand]) -> Operand:
    if is_struct_type(kind):
        return _struct(scope, kind, arguments, named)
    family = getattr(kind, "_family_", None)
    named = _without_restated_type(scope, kind, named) if family else named
    if family == "transform":
        return _transform(scope, kind, arguments, named)
    if family == "complex":
        return _complex(scope, kind, arguments, named)
    if named:
        names = [name for name, at in COMPONENT_NAMES.items() if len(arguments) <= at < kind._length_]
        if len(kind._shape_) != 1 or set(names) != set(named):
            scope.fail(f"{kind.__name__} does not take the keywords {', '.join(named)}", "give the numbers in order")
        arguments = [*arguments, *(named[name] for name in names)]
    if not arguments:
        return zero(scope.builder, kind)
    if is_scalar_type(kind):
        if len(arguments) != 1 or not isinstance(arguments[0], Value | Literal):
            scope.fail(
                f"{kind.__name__} converts one number, not {', '.join(map(describe, arguments))}",
                "pick one component, as in v[0]",
            )
        return _convert(scope, arguments[0], kind)
    return _composite(scope, kind, arguments)


def _without_restated_type(scope: Scope, kind: Any, named: Mapping[str, Operand]) -> Mapping[str, Operand]:
    """A constructor may be told the length, shape or dtype that its type already has."""
    rest = dict(named)
    for name, actual in (("length", (kind._length_,)), ("shape", kind._shape_), ("dtype", kind._scalar_)):
        if name in rest:
            given = rest.pop(name)
            stated: object
            if isinstance(given, Static):
                stated = SCALAR_OF_PYTHON.get(given.thing, given.thing) if isinstance(given.thing, type) else None
            else:
                stated = tuple(
                    scope.known_integer(x, "a size") for x in (given if isinstance(given, tuple) else [given])
                )
            if stated != actual:
                scope.fail(f"this {name} is not that of a {kind.__name__}", "leave it out")
    return rest


def _convert(scope: Scope, number: Value | Literal, kind: Any) -> Value:
    builder = scope.builder
    return builder.constant(number.number, kind) if isinstance(number, Literal) else builder.cast(number, kind)


def _struct(scope: Scope, kind: Any, arguments: Sequence[Operand], named: Mapping[str, Operand]) -> Operand:
    given = dict(zip(kind._members_, arguments, strict=False))
    if len(arguments) > len(given) or not named.keys() <= kind._members_.keys() - given.keys():
        scope.fail(
            f"{kind.__name__} takes each of its members once: {', '.join(kind._members_)}",
            "leave out those that start as zero",
        )
    given |= named
    members = {
        name: scope.expect(given[name], member, f"{kind.__name__}.{name}")
        if name in given
        else zero(scope.builder, member)
        for name, member in kind._members_.items()
    }
    return Record(kind, members)


def _by_position(
    scope: Scope, kind: Any, arguments: Sequence[Operand], named: Mapping[str, Operand], defaults: Mapping[str, Operand]
) -> list[Operand]:
    rest = list(defaults)[len(arguments) :]
    if len(arguments) > len(defaults) or named.keys() - rest:
        scope.fail(f"these arguments do not fit {kind.__name__}", f"give each of {' and '.join(defaults)} once")
    return [*arguments, *(named.get(name, defaults[name]) for name in rest)]


def _transform(scope: Scope, kind: Any, arguments: Sequence[Operand], named: Mapping[str, Operand]) -> Operand:
    if not named and not arguments:
        return zero(scope.builder, kind)
    if named or getattr(type_of(arguments[0]), "_shape_", None) == (3,):
        p, q = vector(3, kind._scalar_), quaternion(kind._scalar_)
        parts = _by_position(
            scope, kind, arguments, named, {"p": lift(scope.builder, p()), "q": lift(scope.builder, q(0, 0, 0, 1))}
        )
        arguments = [scope.expect(parts[0], p, "the translation"), scope.expect(parts[1], q, "the rotation")]
    return _composite(scope, kind, arguments)


def _complex(scope: Scope, kind: Any, arguments: Sequence[Operand], named: Mapping[str, Operand]) -> Operand:
    if len(arguments) == 1 and not named and not isinstance(arguments[0], Value | Literal):
        return _composite(scope, kind, [scope.settle(arguments[0], kind)])
    parts = _by_position(scope, kind, arguments, named, {"real": Literal(0), "imag": Literal(0)})
    return Composite(kind, [flatten(scope.builder, construct(scope, kind._scalar_, [x], {}))[0] for x in parts])


def is_placement(arguments: Sequence[Operand]) -> bool:
    """Whether these are a position, a rotation and a scale."""
    return [getattr(type_of(each), "_family_", None) for each in arguments] == ["vector", "quaternion", "vector"]


def _composite(scope: Scope, kind: Any, arguments: Sequence[Operand]) -> Operand:
    scalar, first = kind._scalar_, arguments[0]
    if len(arguments) == 1 and isinstance(first, Composite) and first.type._shape_ == kind._shape_:
        return Composite(kind, [scope.builder.cast(item, scalar) for item in first.items])
    if kind._shape_ == (4, 4) and is_placement(arguments):
        return scope.expect(scope.call_builtin("transform_compose", *arguments), kind, "this matrix")
    if kind._family_ == "matrix" and all(isinstance(argument, Composite) for argument in arguments):
        return _matrix_of_parts(scope, kind, arguments)
    items: list[Any] = []
    for argument in arguments:
        if isinstance(argument, Composite) and len(argument.type._shape_) == 1 and kind._family_ != "matrix":
            items += [scope.expect(item, scalar, f"each component of a {kind.__name__}") for item in argument.items]
        elif isinstance(argument, Literal) and (scope.adapts(argument, scalar) or argument.number in (0, 1)):
            items.append(_convert(scope, argument, scalar))
        else:
            items.append(scope.expect(argument, scalar, f"each component of a {kind.__name__}"))
    if len(arguments) == 1 and not isinstance(first, Composite):
        items *= kind._length_
    if len(items) != kind._length_:
        scope.fail(
            f"a {kind.__name__} needs {kind._length_} numbers, not {len(items)}",
            "give them all, one to repeat, or none for zeros",
        )
    return Composite(kind, items)


def _matrix_of_parts(scope: Scope, kind: Any, parts: Sequence[Any]) -> Operand:
    rows, columns = kind._shape_
    if len(parts) != columns or any(p.type._shape_ != (rows,) or p.type._scalar_ is not kind._scalar_ for p in parts):
        scope.fail(
            f"a {kind.__name__} cannot be made from {', '.join(map(describe, parts))}",
            "give one vector for each column, or use wp.matrix_from_rows",
        )
    return Composite(kind, [column.items[row] for row in range(rows) for column in parts])
