"""Indexed arrays: views that pick their elements along each axis by an array of indices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from treadle.base.errors import ArrayError
from treadle.memory.array import array
from treadle.memory.gathered import GatheredArray, checked_indices, host_indices
from treadle.memory.held_arrays import Held
from treadle.memory.host_memory import HostArray
from treadle.types.array_annotations import ArrayOfRank, array_type
from treadle.types.scalars import int32

MOST_INDEXED_DIMENSIONS = 4


class indexedarray(GatheredArray):
    """`data[indices[0][i], indices[1][j], ...]`, with nothing copied. An axis whose indices are None is whole.

    With no data the result is an annotation.
    """

    def __init__(
        self, data: array | None = None, indices: Any = None, dtype: Any = Any, ndim: Any = None, *, traits: Any = ()
    ) -> None:
        self.data = data
        rank = getattr(data, "ndim", 1 if ndim is None else ndim)
        if rank is not Any and not 1 <= rank <= MOST_INDEXED_DIMENSIONS:
            raise ArrayError(f"an indexed array has from 1 to {MOST_INDEXED_DIMENSIONS} dimensions, not {rank}")
        if data is None:
            self._annotate(array_type(dtype, rank, "indexedarray", traits))
            return
        if not isinstance(data, array):
            raise ArrayError(f"an indexed array is made over a plain array, not {type(data).__name__}")
        self._annotate(array_type(data.dtype if dtype in (Any, None) else dtype, rank, "indexedarray"))
        listed = list(indices) if isinstance(indices, list | tuple) else [indices]
        if self.dtype is not data.dtype or ndim not in (None, rank) or len(listed) > rank:
            raise ArrayError(f"{data!r} does not match the type, rank or number of indices that came with it")
        self.indices = [None if each is None else checked_indices(each, data.device) for each in listed]
        self.indices += [None] * (rank - len(listed))
        self.shape = tuple(n if each is None else each.size for each, n in zip(self.indices, data.shape, strict=True))
        self.size, self.device = math.prod(self.shape), data.device
        self._read_only = data._read_only
        whole = array._new(int32, (0,), data.device)
        self._parts = (data, *(whole if each is None else each for each in self.indices))

    @property
    def _held(self) -> Held | None:  # type: ignore[override]
        return self._parts[0]._held if self._parts else None  # A resize gives the data a new one.

    @property
    def requires_grad(self) -> bool:
        return self.data is not None and self.data.requires_grad

    @property
    def grad(self) -> indexedarray | None:
        """The same elements of the data's gradient."""
        return None if self.data is None or self.data.grad is None else indexedarray(self.data.grad, self.indices)

    def _mesh(self) -> Any:
        axes = zip(self.indices, self._parts[0].shape, self.shape, strict=True)
        return np.ix_(*(np.arange(n) if each is None else host_indices(each, extent) for each, extent, n in axes))

    def _download(self) -> HostArray:
        gathered: HostArray = self._plain_parts()[0]._download()[self._mesh()]
        return gathered

    def _upload(self, elements: HostArray) -> None:
        data = self._plain_parts()[0]
        host = data._download()
        host[self._mesh()] = elements
        if not data.device.is_cpu:
            data._upload(host)


indexedarray1d, indexedarray2d, indexedarray3d, indexedarray4d = (ArrayOfRank(indexedarray, n) for n in (1, 2, 3, 4))
