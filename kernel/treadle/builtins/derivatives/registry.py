"""How the reverse pass finds a builtin's own derivative, and what only such code can ask for."""

from dataclasses import replace

from treadle.frontend.definitions import Function, defined_later, intrinsic
from treadle.frontend.values import flatten, rebuild
from treadle.ir.codes import Code
from treadle.ir.program import Op
from treadle.ir.source import library_file_of
from treadle.types import scalars

RULES: dict[str, Function] = {}
STAND_INS: dict[str, Function] = {}


def _add_to(table, name, function):
    library_file_of(function)
    overloads = table.setdefault(name, Function(function.__name__))
    overloads.add(defined_later(function))
    return overloads


def rule(function):
    """`of_f` takes the arguments of `f`, its result and that result's adjoint.

    It gives an adjoint for each float among the arguments. It is never given a `float16`.
    """
    return _add_to(RULES, function.__name__.removeprefix("of_"), function)


def stand_in(function):
    """`for_f` runs in place of `f`, which has a rule, when values are recomputed."""
    return _add_to(STAND_INS, function.__name__.removeprefix("for_"), function)


@intrinsic
def _gradient_of(scope, values):
    """The gradient of an array. If it has none, this takes nothing and reads as zero."""
    (shadow,) = scope.builder.append(Op(Code.SHADOW, [values.data], scope.builder.site), [scalars.uint64])
    return replace(values, data=shadow, read_only=False)


@intrinsic
def _has_memory(scope, values):
    return scope.builder.apply(Code.NE, values.data, scope.builder.constant(0, scalars.uint64))


def _marked(scope, code, number, *operands):
    builder, detail = scope.builder, None if number is None else scope.known_integer(number, "a basis")
    columns = zip(*(flatten(builder, each) for each in operands), strict=True)
    return rebuild(operands[0], (builder.append(Op(code, x, builder.site, detail), [x[0].type])[0] for x in columns))


# See transforms/gradients/bases.py for these five.


@intrinsic
def _with_basis(scope, vectors, number, turned):
    return _marked(scope, Code.BASIS, number, vectors, turned)


@intrinsic
def _in_basis(scope, value, number):
    return _marked(scope, Code.IN_BASIS, number, value)


@intrinsic
def _basis_free(scope, value):
    return _marked(scope, Code.BASIS_FREE, None, value)


@intrinsic
def _stores_vectors(scope):
    return scope.builder.append(Op(Code.STORES_VECTORS, (), scope.builder.site), [scalars.bool])[0]


@intrinsic
def _values_read_later(scope):
    return scope.builder.append(Op(Code.VALUES_READ_LATER, (), scope.builder.site), [scalars.bool])[0]
