"""How the reverse pass finds a builtin's own derivative, and what only such code can ask for."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from treadle.frontend.definitions import Function, defined_later, intrinsic
from treadle.frontend.scope import Scope
from treadle.frontend.values import Array, Operand, flatten, rebuild
from treadle.ir.codes import Code
from treadle.ir.program import Op
from treadle.ir.source import library_file_of
from treadle.types import scalars

RULES: dict[str, Function] = {}
STAND_INS: dict[str, Function] = {}


def _add_to(table: dict[str, Function], name: str, function: Callable[..., Any]) -> Function:
    library_file_of(function)
    overloads = table.setdefault(name, Function(function.__name__))
    overloads.add(defined_later(function))
    return overloads


def rule(function: Callable[..., Any]) -> Function:
    """`of_f` takes the arguments of `f`, its result and that result's adjoint.

    It gives an adjoint for each float among the arguments. It is never given a 16-bit float.
    """
    return _add_to(RULES, function.__name__.removeprefix("of_"), function)


def stand_in(function: Callable[..., Any]) -> Function:
    """`for_f` runs in place of `f`, which has a rule, when values are recomputed."""
    return _add_to(STAND_INS, function.__name__.removeprefix("for_"), function)


@intrinsic
def _gradient_of(scope: Scope, values: Array) -> Operand:
    """The gradient of an array. If it has none, this takes nothing and reads as zero."""
    (shadow,) = scope.builder.append(Op(Code.SHADOW, [values.data], scope.builder.site), [scalars.uint64])
    return replace(values, data=shadow, read_only=False)


@intrinsic
def _has_memory(scope: Scope, values: Array) -> Operand:
    return scope.builder.apply(Code.NE, values.data, scope.builder.constant(0, scalars.uint64))


def _marked(scope: Scope, code: Code, number: "Operand | None", *operands: Operand) -> Operand:
    builder, detail = scope.builder, None if number is None else scope.known_integer(number, "a basis")
    columns = zip(*(flatten(builder, each) for each in operands), strict=True)
    return rebuild(operands[0], (builder.append(Op(code, x, builder.site, detail), [x[0].type])[0] for x in columns))


# See transforms/gradients/bases.py for these five.


@intrinsic
def _with_basis(scope: Scope, vectors: Operand, number: Operand, turned: Operand) -> Operand:
    return _marked(scope, Code.BASIS, number, vectors, turned)


@intrinsic
def _in_basis(scope: Scope, value: Operand, number: Operand) -> Operand:
    return _marked(scope, Code.IN_BASIS, number, value)


@intrinsic
def _basis_free(scope: Scope, value: Operand) -> Operand:
    return _marked(scope, Code.BASIS_FREE, None, value)


@intrinsic
def _stores_vectors(scope: Scope) -> Operand:
    return scope.builder.append(Op(Code.STORES_VECTORS, (), scope.builder.site), [scalars.bool])[0]


@intrinsic
def _values_read_later(scope: Scope) -> Operand:
    return scope.builder.append(Op(Code.VALUES_READ_LATER, (), scope.builder.site), [scalars.bool])[0]
