"""What plain, indexed and bucketed arrays have in common."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Any

import numpy as np

from treadle.base import recording
from treadle.memory.devices import Device
from treadle.memory.elements import one_element, shown
from treadle.memory.held_arrays import Held
from treadle.memory.host_memory import HostArray
from treadle.memory.shapes import ArrayError, Sizes
from treadle.memory.spelling import subscripted
from treadle.types.layout import held_arrays, layout_of
from treadle.types.patterns import ArrayType, type_name

if TYPE_CHECKING:
    from treadle.memory.array import array


class AnyArray:
    dtype: Any
    ndim: int
    shape: Sizes
    size: int
    device: Device
    _array_type_: ArrayType
    _read_only = False
    _held: Held | None = None
    """The arrays that the elements point to, if they are structs with arrays in them."""

    def __class_getitem__(cls, key: Any) -> ArrayType:
        return subscripted(key, 1, cls.__name__)

    def __len__(self) -> int:
        if not self.shape:
            raise ArrayError("an array of no dimensions has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={type_name(self.dtype)}, device={self.device!r})"

    def __str__(self) -> str:
        return str(self.numpy())

    @property
    def requires_grad(self) -> bool:
        raise NotImplementedError

    def _download(self) -> HostArray:
        raise NotImplementedError

    def _upload(self, elements: HostArray) -> None:
        """Store host elements of this array's shape, or one element everywhere. No tape hears of it."""
        raise NotImplementedError

    def _descriptor(self) -> tuple[Any, ...]:
        """This array as a member of a struct in memory."""
        raise NotImplementedError

    def _held_arrays(self) -> builtins.list[array]:
        """The plain arrays that the elements may point to, at any depth."""
        return [] if self._held is None else list(self._held.reachable())

    def _check_writable(self) -> None:
        if self._read_only:
            raise ArrayError("this array is read-only; change a clone of it")

    def _overwrite(self, elements: HostArray) -> None:
        self._check_writable()
        if self._held is not None:
            self._held.add_described(elements, self.dtype)
        (self._upload if recording.state.tape is None else self._record_overwrite)(elements)

    def _record_overwrite(self, elements: HostArray) -> None:
        """`_upload`, as a step of the tape."""
        raise NotImplementedError

    def numpy(self) -> HostArray:
        """The elements in NumPy, with a vector's or matrix's own axes last. A plain CPU array is not copied."""
        view = shown(self._download(), self.dtype)
        if self._held is not None:
            view.flags.writeable = False  # It shows addresses that kernels will follow.
        return view

    def list(self) -> builtins.list[Any]:
        """Copies of the elements as Python values, in one flat row-major list."""
        from treadle.memory.listing import python_values

        return python_values(self)

    def zero_(self) -> None:
        """Set every element to zero."""
        self._overwrite(np.zeros((), layout_of(self.dtype).numpy))

    def fill_(self, value: Any) -> None:
        """Set every element to `value`. One number fills all the components of a vector or matrix."""
        self._overwrite(one_element(value, self.dtype))

    def assign(self, src: Any) -> None:
        """Copy in the elements of an array, NumPy array or list. Fewer than this array has fill its start."""
        from treadle.memory.copying import assign

        assign(self, src)

    def contiguous(self) -> array:
        """The elements as a plain row-major array with no gaps, copied unless they are one already."""
        from treadle.memory.creation import clone

        return clone(self)


def holder_for(dtype: Any) -> Held | None:
    return Held() if held_arrays(dtype) else None
