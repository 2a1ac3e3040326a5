"""Bucketed arrays: many separately owned buffers, which kernels see as one array."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treadle.base.errors import ArrayError
from treadle.memory.array import array
from treadle.memory.creation import asarray
from treadle.memory.devices import Device, get_device
from treadle.memory.fabric import described_buckets
from treadle.memory.gathered import GatheredArray, checked_indices, host_indices
from treadle.memory.host_memory import HostArray, check_axes
from treadle.types.array_annotations import ArrayOfRank, array_type
from treadle.types.layout import bucket_type, held_arrays, layout_of
from treadle.types.scalars import int32


def _shared(buffer: Any, dtype: Any) -> array:
    """A bucket is never copied, since a kernel's stores would then be lost."""
    if isinstance(buffer, array):
        return buffer._view(0, buffer.shape, buffer.strides)
    if isinstance(buffer, np.ndarray):
        shared = asarray(buffer, None if dtype is Any else dtype, "cpu")
        if not buffer.size or shared.ptr == buffer.ctypes.data:
            return shared
    raise ArrayError(
        f"a bucket is an array, or a NumPy array that needs no conversion, not this {type(buffer).__name__}"
    )


def _table(buckets: Sequence[array | None], dtype: Any, device: Device) -> array:
    kind = bucket_type(dtype)
    return array([kind(bucket) for bucket in buckets], kind, device=device)


class fabricarray(GatheredArray):
    """The elements of 1-D arrays, one array after another, with nothing copied.

    With `ndim=2`, element `i` is the whole of bucket `i`. `data` may also be a Fabric interface, with the name
    of an attribute. With no data the result is an annotation.
    """

    def __init__(
        self,
        data: Any = None,
        attrib: str | None = None,
        dtype: Any = Any,
        ndim: int | None = None,
        *,
        traits: Any = (),
    ) -> None:
        if ndim not in (None, 1, 2):
            raise ArrayError(f"a bucketed array has 1 or 2 dimensions, not {ndim}")
        if data is None:
            self._annotate(array_type(dtype, ndim or 1, "fabricarray", traits))
            return
        if isinstance(data, Mapping) or hasattr(data, "__fabric_arrays_interface__"):
            data, dtype, ndim = described_buckets(data, attrib)
        elif attrib is not None:
            raise ArrayError("attrib names an attribute of a Fabric interface; give a list's element type as dtype=")
        self.buckets = buckets = tuple(_shared(each, dtype) for each in data)
        if dtype is Any and not buckets:
            raise ArrayError("a bucketed array with no buckets needs a dtype")
        self._annotate(array_type(buckets[0].dtype if dtype is Any else dtype, ndim or 1, "fabricarray"))
        self.device = buckets[0].device if buckets else get_device(None)
        for bucket in buckets:
            if bucket.dtype is not self.dtype or bucket.ndim != 1 or bucket.device is not self.device:
                raise ArrayError(f"buckets are 1-D arrays of one type on one device, which {bucket!r} is not")
        self._starts = [0, *itertools.accumulate(bucket.size for bucket in buckets)]
        self.size = self._starts[-1] if self.ndim == 1 else len(buckets)
        self.shape = (self.size,)
        check_axes((self._starts[-1],))
        self._read_only = any(bucket._read_only for bucket in buckets)
        if held_arrays(self.dtype):
            raise ArrayError("a bucketed array cannot be made of structs that hold arrays")
        self._parts = (_table(buckets, self.dtype, self.device), array(self._starts, int32, device=self.device))

    @property
    def requires_grad(self) -> bool:
        return bool(self._parts) and any(bucket.requires_grad for bucket in self.buckets)

    @property
    def grad(self) -> fabricarray | None:
        """The buckets' gradients, if each has one."""
        grads = [bucket.grad for bucket in self.buckets]
        return None if any(grad is None for grad in grads) else fabricarray(grads, None, self.dtype, self.ndim)

    def __reduce__(self) -> tuple[Any, ...]:
        return fabricarray, (self.buckets if self._parts else None, None, self.dtype, self.ndim)

    def __getitem__(self, indices: array) -> indexedfabricarray:
        return indexedfabricarray(self, indices)

    def _check_flat(self) -> None:
        if self.ndim != 1:
            raise ArrayError("the rows of this array differ in length; use its buckets one by one")

    def _download(self) -> HostArray:
        self._check_flat()
        none = np.empty(0, layout_of(self.dtype).numpy)
        return np.concatenate([none, *(bucket._download() for bucket in self.buckets)], dtype=none.dtype)

    def _upload(self, elements: HostArray) -> None:
        is_one = elements.ndim == len(self.dtype._shape_)
        elements = elements.copy()  # They may be one of the buckets.
        for bucket, start in zip(self.buckets, self._starts, strict=False):
            bucket._upload(elements if is_one else elements[start : start + bucket.size])

    def _overwrite(self, elements: HostArray) -> None:
        if elements.ndim != len(self.dtype._shape_):
            return super()._overwrite(elements)
        self._check_writable()
        for bucket in self.buckets:
            bucket._overwrite(elements)
        return None


class indexedfabricarray(GatheredArray):
    """The elements of a bucketed array that `indices` picks. With no array the result is an annotation."""

    def __init__(
        self,
        fa: fabricarray | None = None,
        indices: array | None = None,
        dtype: Any = Any,
        ndim: int | None = None,
        *,
        traits: Any = (),
    ) -> None:
        self.data = fa
        if fa is None:
            self._annotate(array_type(dtype, fabricarray(ndim=ndim).ndim, "indexedfabricarray", traits))
            return
        if not isinstance(fa, fabricarray):
            raise ArrayError(f"an indexed bucketed array is made over a fabricarray, not {type(fa).__name__}")
        self._annotate(array_type(fa.dtype, fa.ndim, "indexedfabricarray"))
        self._source, self.indices = fa, checked_indices(indices, fa.device)
        self.size, self.device, self._read_only = self.indices.size, fa.device, fa._read_only
        self.shape, self._parts = (self.size,), (*fa._parts, self.indices)

    @property
    def requires_grad(self) -> bool:
        return self.data is not None and self.data.requires_grad

    @property
    def grad(self) -> indexedfabricarray | None:
        """The same elements of the buckets' gradients."""
        grads = self._source.grad
        return None if grads is None else grads[self.indices]

    def __reduce__(self) -> tuple[Any, ...]:
        return indexedfabricarray, (self.data, self.indices if self._parts else None, self.dtype, self.ndim)

    def _download(self) -> HostArray:
        return self._source._download()[host_indices(self.indices, self._source.size)]

    def _upload(self, elements: HostArray) -> None:
        picked = host_indices(self.indices, self._source.size)
        if self.ndim == 2:
            for row in picked:
                self._source.buckets[row]._upload(elements)
            return
        host = self._source._download()
        host[picked] = elements
        self._source._upload(host)


fabricarrayarray, indexedfabricarrayarray = ArrayOfRank(fabricarray, 2), ArrayOfRank(indexedfabricarray, 2)
