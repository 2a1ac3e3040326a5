"""Annotations for families of types, and builtins that make a value of a type worked out from their arguments."""

from collections.abc import Mapping, Sequence
from typing import Any

from treadle.frontend.constructors import construct, is_placement
from treadle.frontend.definitions import intrinsic, kernel_only
from treadle.frontend.scope import Scope
from treadle.frontend.values import NOTHING, Composite, Literal, Operand, Static, describe, flatten, type_of
from treadle.ir.program import Value
from treadle.types.composites import composite_type, shaped
from treadle.types.patterns import Pattern
from treadle.types.scalars import SCALAR_OF_PYTHON, ScalarType, float32, is_scalar_type

_MANUAL_SECTION = "Making values"

Vector = Pattern("vector", (None,))
Vector2, Vector3, Vector6 = (Pattern("vector", (length,)) for length in (2, 3, 6))
Matrix = Pattern("matrix", (None, None))
Matrix22, Matrix33, Matrix44, Matrix66 = (Pattern("matrix", (size, size)) for size in (2, 3, 4, 6))
Quaternion = Pattern("quaternion", (4,))
Transform = Pattern("transform", (7,))
Complex = Pattern("complex", (2,))


def is_given(operand: Operand) -> bool:
    return getattr(operand, "thing", True) is not None


def scalar_type(scope: Scope, dtype: Operand, values: Sequence[Operand] = (), default: ScalarType | None = None) -> Any:
    """The type that `dtype` names if it is given, else that of the first typed value."""
    if is_given(dtype):
        kind = getattr(dtype, "thing", None)
        kind = SCALAR_OF_PYTHON.get(kind, kind) if isinstance(kind, type) else None
        if not is_scalar_type(kind):
            scope.fail(f"dtype must be a scalar type, not {describe(dtype)}", "write, for example, dtype=float")
        return kind
    typed = [each.type._scalar_ for each in values if isinstance(each, Value | Composite)]
    literal = [each.type for each in values if isinstance(each, Literal)]
    found = typed[0] if typed else float32 if float32 in literal else literal[0] if literal else default
    if found is None:
        scope.fail("the type of the components is not known", "give a dtype")
    return found


def make_composite(
    scope: Scope,
    family: str,
    shape: tuple[int, ...],
    scalar: Any,
    values: Sequence[Operand],
    named: Mapping[str, Operand] | None = None,
) -> Operand:
    try:
        kind = composite_type(family, shape, scalar)
    except ValueError as error:
        scope.fail(str(error), "choose another size or dtype")
    return construct(scope, kind, values, named or {})


@intrinsic
def vector(scope: Scope, *values: Operand, length: Operand = None, dtype: Operand = None) -> Operand:
    """A vector of these numbers, or `length` copies of one, or `length` zeros."""
    count = sum(each.type._length_ if isinstance(each, Composite) else 1 for each in values)
    if not is_given(length) and (not values or (len(values) == 1 and not isinstance(values[0], Composite))):
        scope.fail("the length of this vector is not known", "give a length")
    size = scope.known_integer(length, "a vector's length") if is_given(length) else count
    return make_composite(scope, "vector", (size,), scalar_type(scope, dtype, values), values)


@intrinsic
def matrix(
    scope: Scope,
    *values: Operand,
    pos: Operand = None,
    rot: Operand = None,
    scale: Operand = None,
    shape: Operand = None,
    dtype: Operand = None,
) -> Operand:
    """A matrix of `shape` from its numbers row by row, from its columns, from one number, or of zeros.

    From `pos`, `rot` and `scale`, it is `transform_compose`.
    """
    if values and isinstance(values[-1], Static) and not is_given(dtype):
        values, dtype = values[:-1], values[-1]
    values = (*values, *filter(is_given, (pos, rot, scale)))
    if len(values) == 1 and isinstance(values[0], Composite) and not is_given(shape):
        sizes = values[0].type._shape_
    elif is_placement(values) and not is_given(shape):
        sizes = (4, 4)
    else:
        sizes = (
            tuple(scope.known_integer(size, "a matrix's size") for size in shape) if isinstance(shape, tuple) else ()
        )
    if len(sizes) != 2:
        scope.fail("the shape of this matrix is not known", "give shape=(rows, columns)")
    return make_composite(scope, "matrix", sizes, scalar_type(scope, dtype, values), values)


@intrinsic
def quaternion(
    scope: Scope,
    *values: Operand,
    x: Operand = None,
    y: Operand = None,
    z: Operand = None,
    w: Operand = None,
    dtype: Operand = None,
) -> Operand:
    """A quaternion from x, y, z and w, from a vector and w, or from another quaternion."""
    values = (*values, *filter(is_given, (x, y, z, w)))
    return make_composite(scope, "quaternion", (4,), scalar_type(scope, dtype, values, float32), values)


@intrinsic
def transformation(
    scope: Scope, *values: Operand, p: Operand = None, q: Operand = None, dtype: Operand = None
) -> Operand:
    """A transform from a translation and a rotation, from its seven numbers, or from another transform."""
    named = {name: part for name, part in (("p", p), ("q", q)) if is_given(part)}
    scalar = scalar_type(scope, dtype, [*values, *named.values()], float32)
    return make_composite(scope, "transform", (7,), scalar, values, named)


@intrinsic
def transform_identity(scope: Scope, dtype: Operand = None) -> Operand:
    """The transform that changes nothing."""
    return scope.call(
        transformation, [*[Literal(0)] * 6, Literal(1)], {"dtype": Static(scalar_type(scope, dtype, (), float32))}
    )


@kernel_only
@intrinsic
def spatial_vector(
    scope: Scope, *values: Operand, w: Operand = None, v: Operand = None, dtype: Operand = None
) -> Operand:
    """A vector of six floats, from those, from one, or from its angular part `w` and linear part `v`."""
    values = (*values, *filter(is_given, (w, v)))
    typed = [each for each in values if not isinstance(each, Literal)]
    return make_composite(scope, "vector", (6,), scalar_type(scope, dtype, typed, float32), values)


def _stack(scope: Scope, vectors: Sequence[Any]) -> Operand:
    if not vectors or any(getattr(type_of(each), "_family_", None) != "vector" for each in vectors):
        scope.fail(f"a matrix cannot be made from ({', '.join(map(describe, vectors))})", "give one or more vectors")
    kind = vectors[0].type
    items = [item for each in vectors for item in flatten(scope.builder, scope.expect(each, kind, "each vector"))]
    return make_composite(scope, "matrix", (len(vectors), kind._length_), kind._scalar_, items)


@intrinsic
def matrix_from_rows(scope: Scope, *rows: Operand) -> Operand:
    """The matrix whose rows are these vectors."""
    return _stack(scope, rows)


@intrinsic
def matrix_from_cols(scope: Scope, *columns: Operand) -> Operand:
    """The matrix whose columns are these vectors."""
    return scope.call_builtin("transpose", _stack(scope, columns))


@intrinsic
def identity(scope: Scope, n: Operand, dtype: Operand) -> Operand:
    """The identity matrix of `n` rows."""
    size, builder = scope.known_integer(n, "a matrix's size"), scope.builder
    zeros = make_composite(scope, "matrix", (size, size), scalar_type(scope, dtype), ())
    assert isinstance(zeros, Composite)
    return Composite(
        zeros.type, [builder.constant(at % (size + 1) == 0, zeros.type._scalar_) for at in range(size * size)]
    )


@intrinsic
def quat_identity(scope: Scope, dtype: Operand = None) -> Operand:
    """The quaternion that rotates nothing."""
    return make_composite(
        scope, "quaternion", (4,), scalar_type(scope, dtype, (), float32), [*[Literal(0)] * 3, Literal(1)]
    )


@intrinsic
def _flat(scope: Scope, value: Composite) -> Operand:
    """All the components of a vector, matrix or quaternion, as a vector."""
    return Composite(shaped((len(value.items),), value.type._scalar_), value.items)


@intrinsic
def _shaped_like(scope: Scope, flat: Composite, like: Composite) -> Operand:
    return Composite(like.type, flat.items)


@intrinsic
def _same_type(scope: Scope, a: Composite, b: Composite) -> Operand:
    if a.type is not b.type:
        scope.fail(
            f"these must have the same shape, and {describe(a)} and {describe(b)} do not",
            "slice the larger one, or build one of the other's shape",
        )
    return NOTHING
