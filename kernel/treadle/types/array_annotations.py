"""The ways to write an array type."""

from __future__ import annotations

import typing
from typing import Any

from treadle.base.errors import ArrayError
from treadle.types.annotations import canonical
from treadle.types.patterns import ArrayType, Trait, type_name

MOST_DIMENSIONS = 8
Atomic, NoAlias, RandomAccess = Trait.Atomic, Trait.NoAlias, Trait.RandomAccess


class ArrayClass:
    """The base of every class of arrays, which is all that the compiler knows of them."""

    def __class_getitem__(cls, key: Any) -> ArrayType:
        return subscripted(key, 1, cls.__name__)


def check_rank(ndim: int) -> None:
    if not 0 <= ndim <= MOST_DIMENSIONS:
        raise ArrayError(f"an array has from 0 to {MOST_DIMENSIONS} dimensions, not {ndim}")


def array_type(dtype: Any, ndim: Any, form: str, traits: Any = ()) -> ArrayType:
    kind = canonical(dtype)
    if isinstance(kind, ArrayType | tuple):
        raise ArrayError(f"an array cannot hold elements of type {type_name(kind)}")
    if ndim is not Any:
        check_rank(ndim)
    listed = traits if isinstance(traits, tuple | list) else (traits,)
    for trait in listed:
        if not isinstance(trait, Trait):
            raise ArrayError(f"an array's traits are Atomic, NoAlias and RandomAccess, not {trait!r}")
    return ArrayType(kind, None if ndim is Any else ndim, form, frozenset(listed))


class fixedarray(ArrayClass):
    """The annotation of an array that a kernel makes with `zeros`. Any array of that rank and type fits it."""

    def __new__(cls, shape: Any = None, dtype: Any = Any) -> Any:
        return array_type(dtype, len(shape) if isinstance(shape, tuple | list) else 1 if shape else Any, "array")

    def __class_getitem__(cls, key: Any) -> ArrayType:
        return subscripted(key, Any, "array")


def subscripted(key: Any, ndim: Any, form: str) -> ArrayType:
    """`[dtype]`, which a rank and then traits may follow."""
    dtype, *rest = key if isinstance(key, tuple) else (key,)
    if rest and not isinstance(rest[0], Trait):
        ndim = (typing.get_args(rest[0]) or rest)[0]
        del rest[0]
    return array_type(dtype, ndim, form, rest)


def spells_array_type(thing: Any) -> bool:
    """Whether this is an array class or one of its ranks, which make an annotation from keywords or a subscript."""
    return isinstance(thing, ArrayOfRank) or (isinstance(thing, type) and issubclass(thing, ArrayClass))


class ArrayOfRank:
    """`array2d(dtype=T)` and `array2d[T]` both mean `array(dtype=T, ndim=2)`."""

    def __init__(self, maker: type, ndim: int) -> None:
        self._maker, self._array_type_ = maker, ArrayType(Any, ndim, maker.__name__)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._maker(*arguments, **{**options, "ndim": self._array_type_.ndim})

    def __getitem__(self, key: Any) -> ArrayType:
        return subscripted(key, self._array_type_.ndim, self._array_type_.form)
