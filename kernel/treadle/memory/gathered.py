"""Arrays that kernels receive as several plain ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from treadle.base.errors import ArrayError
from treadle.memory.any_array import AnyArray
from treadle.memory.array import array
from treadle.memory.creation import clone, empty
from treadle.memory.devices import CPU, Device
from treadle.memory.host_memory import HostArray
from treadle.types.layout import parts_of
from treadle.types.patterns import ArrayType
from treadle.types.scalars import int32


class GatheredArray(AnyArray):
    _parts: tuple[array, ...] = ()
    """In the order of `parts_of`; none in an annotation."""

    def _annotate(self, kind: ArrayType) -> None:
        self._array_type_, self.dtype, self.ndim, self.device = kind, kind.dtype, kind.ndim or 0, CPU
        self.shape, self.size = (0,) * self.ndim, 0

    def _plain_parts(self) -> tuple[array, ...]:
        wanted = parts_of(self._array_type_).values()
        parts = self._parts or tuple(array(dtype=part.dtype, ndim=part.ndim) for part in wanted)
        if any(part.dtype is not like.dtype for part, like in zip(parts, wanted, strict=True)):
            raise ArrayError(f"the array behind this {self._array_type_} has changed its type")
        return parts

    def _descriptor(self) -> tuple[Any, ...]:
        return *(part._descriptor() for part in self._plain_parts()), self._extents

    @property
    def _extents(self) -> tuple[int, ...]:
        """The shape as kernels see it. Rows that differ in length count as empty."""
        return (*self.shape, 0)[: self.ndim]

    def _record_overwrite(self, elements: HostArray) -> None:
        staged = empty(self.shape, self.dtype, self.device)
        staged._held = self._held
        staged._upload(elements)
        self.assign(staged)

    @property
    def is_contiguous(self) -> bool:
        return False

    def to(self, device: Device | str | None) -> Any:
        """This array if it is on `device`, else a plain copy there."""
        return self if self.device == (device or self.device) else clone(self, device)


def checked_indices(indices: Any, device: Device) -> array:
    if not isinstance(indices, array) or indices.dtype is not int32 or indices.ndim != 1:
        raise ArrayError(f"indices must be a 1-D array of int32, not {getattr(indices, '_array_type_', type(indices))}")
    if indices.device is not device:
        raise ArrayError(f"the indices are on {indices.device}, but the elements are on {device}")
    return indices._view(0, indices.shape, indices.strides)


def host_indices(indices: array, extent: int) -> HostArray:
    host = indices.numpy()
    outside = host[(host < -extent) | (host >= extent)]
    if outside.size:
        raise IndexError(f"index {outside[0]} is out of range for an axis of {extent} elements")
    return np.asarray(host)
