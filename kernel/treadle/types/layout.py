"""How values lie in memory, which is as in C, and their flat form as a list of scalars."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from treadle.types.patterns import ArrayType
from treadle.types.scalars import ScalarType, int32, int64, uint64


@dataclass(frozen=True)
class Layout:
    """A type's scalars in order, with the byte at which each starts."""

    scalars: tuple[ScalarType, ...]
    offsets: tuple[int, ...]
    size: int
    numpy: np.dtype[Any]


@cache
def layout_of(kind: Any) -> Layout:
    """An array held in a struct is its address, then its strides in bytes, then its shape."""
    if isinstance(kind, ArrayType):
        rank = kind.ndim or 0
        numpy = np.dtype([("data", "u8"), ("strides", "i8", (rank,)), ("shape", "i4", (rank,))], align=True)
        offsets = (*range(0, 8 + 8 * rank, 8), *range(8 + 8 * rank, 8 + 12 * rank, 4))
        return Layout((uint64, *[int64] * rank, *[int32] * rank), offsets, numpy.itemsize, numpy)
    if hasattr(kind, "_members_"):
        members = {name: layout_of(member) for name, member in kind._members_.items()}
        numpy = np.dtype([(name, member.numpy) for name, member in members.items()], align=True)
        scalars = tuple(scalar for member in members.values() for scalar in member.scalars)
        offsets = tuple(_field_offset(numpy, name) + at for name, member in members.items() for at in member.offsets)
        return Layout(scalars, offsets, numpy.itemsize, numpy)
    numpy = np.dtype((kind._scalar_._numpy_, kind._shape_))
    offsets = tuple(range(0, numpy.itemsize, numpy.base.itemsize))
    return Layout((kind._scalar_,) * kind._length_, offsets, numpy.itemsize, numpy)


def member_offset(struct: Any, name: str) -> int:
    return _field_offset(layout_of(struct).numpy, name)


def _field_offset(numpy: Any, name: str) -> int:
    return int(numpy.fields[name][1])
