"""Structs: named members of any kernel type, arrays and other structs included."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from treadle.base.errors import CompileError
from treadle.types.annotations import canonical, resolve_postponed
from treadle.types.composites import CompositeBase, is_composite_type
from treadle.types.layout import layout_of
from treadle.types.patterns import ArrayType, is_generic, type_name
from treadle.types.scalars import SCALAR_OF_PYTHON, ScalarBase, convert, to_python, to_stored

MOST_STRUCT_SCALARS = 65536


class StructBase:
    _shape_: ClassVar[tuple[int, ...]] = ()
    _members_: ClassVar[dict[str, Any]]
    _read_only_: ClassVar[bool] = False

    def __init__(self, /, *values: Any, **named: Any) -> None:
        if len(values) > len(self._members_):
            raise TypeError(f"{type(self).__name__} has {len(self._members_)} members, not {len(values)}")
        vars(self).update({name: zero_of(kind) for name, kind in self._members_.items()})
        for name, value in (dict(zip(self._members_, values, strict=False)) | named).items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._members_:
            raise AttributeError(f"{type(self).__name__} has no member {name!r}")
        try:
            vars(self)[name] = coerce(value, self._members_[name])
        except (TypeError, ValueError) as error:
            raise TypeError(f"{type(self).__name__}.{name}: {error}") from None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"a member of {type(self).__name__} cannot be deleted")

    def to(self, device: Any) -> Self:
        """A copy whose arrays, those of inner structs included, are on `device`."""
        values = [vars(self)[name] for name in self._members_]
        return type(self)(*(type(value).to(value, device) if hasattr(value, "to") else value for value in values))

    @classmethod
    def numpy_dtype(cls: Any) -> np.dtype[Any]:
        """The structured NumPy type with this struct's layout."""
        return layout_of(cls).numpy

    def numpy_value(self) -> tuple[Any, ...]:
        """The members, in the form that an array of `numpy_dtype()` accepts."""
        return tuple(_numpy_value(vars(self)[name], kind) for name, kind in self._members_.items())


StructType: TypeAlias = type[StructBase]


def _numpy_value(value: Any, kind: Any) -> Any:
    if isinstance(kind, ArrayType):
        return np.zeros((), layout_of(kind).numpy)[()] if value is None else value._descriptor()
    return StructBase.numpy_value(value) if isinstance(value, StructBase) else _components(value, kind)


def _components(value: Any, kind: Any) -> Any:
    return to_stored(getattr(value, "_items_", value), kind._scalar_).reshape(kind._shape_)


def filled_struct(kind: Any, members: Mapping[str, Any]) -> Any:
    """For members that are known to fit: checking them again would take longer than a small launch."""
    made = object.__new__(kind)
    vars(made).update(members)
    return made


def is_struct_type(candidate: object) -> bool:
    return isinstance(candidate, type) and issubclass(candidate, StructBase)


def zero_of(kind: Any) -> Any:
    if isinstance(kind, ArrayType):
        return None
    return to_python(convert(0, kind), kind) if issubclass(kind, ScalarBase) else kind()


def type_of(value: Any) -> Any:
    """The kernel type of a Python value. Raises TypeError if it has none."""
    if isinstance(value, StructBase):
        return type(value)
    if isinstance(getattr(value, "_array_type_", None), ArrayType):
        return value._array_type_
    if isinstance(value, ScalarBase | CompositeBase | np.generic | complex) or type(value) in SCALAR_OF_PYTHON:
        return canonical(type(value))
    raise TypeError(f"kernels cannot use a value of type {type(value).__name__}")


def coerce(value: Any, kind: Any) -> Any:
    """A Python value as one of type `kind`. Numbers convert; arrays and structs must match."""
    if isinstance(kind, ArrayType):
        if value is None or (getattr(value, "_array_type_", None) == kind and hasattr(value, "_descriptor")):
            return value
    elif issubclass(kind, ScalarBase):
        return to_python(convert(value, kind), kind)
    elif is_composite_type(kind):
        return kind(value)
    elif isinstance(value, kind):
        return value
    given = getattr(value, "_array_type_", type(value))
    raise TypeError(f"expected {type_name(kind)}, not {type_name(given)}")


def new_struct(name: str, members: Mapping[str, Any], **attributes: Any) -> Any:
    kinds = {}
    for member, annotation in members.items():
        try:
            kinds[member] = canonical(annotation)
            if is_generic(kinds[member]) or isinstance(kinds[member], tuple):
                raise TypeError(f"a member needs one definite type, not {type_name(kinds[member])}")
            if member.startswith("__") or member in ("_shape_", "_members_", "_read_only_"):
                raise TypeError("this name is reserved")
        except TypeError as error:
            raise TypeError(f"{name}.{member}: {error}") from None
    if sum(len(layout_of(kind).scalars) for kind in kinds.values()) > MOST_STRUCT_SCALARS:
        raise TypeError(f"{name} holds more than {MOST_STRUCT_SCALARS} numbers")
    made: Any = type(name, (StructBase,), {"key": name, **attributes, "_members_": kinds})
    made.__numpy_dtype__ = layout_of(made).numpy
    return made


def struct(cls: type) -> Any:
    """Make a struct type from a class whose members are annotated. A new instance is all zeros."""
    if inherited := [base.__name__ for base in cls.__bases__ if is_struct_type(base)]:
        raise CompileError(f"{cls.__name__} cannot inherit from the struct {inherited[0]}", hint="make that a member")
    members = resolve_postponed(inspect.get_annotations(cls), {})
    methods = {name: value for name, value in vars(cls).items() if inspect.isfunction(value) and name[0] != "_"}
    return new_struct(cls.__name__, members, __doc__=cls.__doc__, __module__=cls.__module__, **methods)


def make_struct(name: str, fields: Mapping[str, Any], *, read_only: bool = False) -> Any:
    """A struct type; equal arguments give the same one. Kernels cannot store to a read-only struct or its arrays."""
    return _shared_struct(name, tuple((field, canonical(kind)) for field, kind in fields.items()), read_only)


@lru_cache(maxsize=4096)
def _shared_struct(name: str, fields: tuple[tuple[str, Any], ...], read_only: bool) -> Any:
    return new_struct(name, dict(fields), _read_only_=read_only)
