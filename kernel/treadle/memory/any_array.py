"""What plain, indexed and bucketed arrays have in common."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from treadle.base import recording
from treadle.base.errors import ArrayError
from treadle.memory.backend import PlainArray
from treadle.memory.devices import Device
from treadle.memory.elements import one_element, shown
from treadle.memory.held_arrays import Held
from treadle.memory.host_memory import HostArray
from treadle.memory.shapes import Sizes
from treadle.types.array_annotations import ArrayClass
from treadle.types.layout import held_arrays, layout_of
from treadle.types.patterns import ArrayType, type_name
from treadle.types.scalars import from_stored


class _Supplied:
    """What only a higher module can do. `treadle/wiring.py` fills this in."""

    python_values: Callable[[AnyArray], list[Any]]
    apply_operator: Callable[[str, Sequence[Any], AnyArray | None], Any]
    assign: Callable[[AnyArray, Any], None]
    clone: Callable[[AnyArray], PlainArray]


supplied = _Supplied()


def _operator(name: str) -> tuple[Callable[[Any, Any], Any], ...]:
    """Its plain, reflected and in-place methods."""
    return (
        lambda self, other: supplied.apply_operator(name, (self, other), None),
        lambda self, other: supplied.apply_operator(name, (other, self), None),
        lambda self, other: supplied.apply_operator(name, (self, other), self),
    )


class AnyArray(ArrayClass):
    dtype: Any
    ndim: int
    shape: Sizes
    size: int
    device: Device
    _array_type_: ArrayType
    _read_only = False
    _held: Held | None = None
    """The arrays that the elements point to, if they are structs with arrays in them."""

    __add__, __radd__, __iadd__ = _operator("add")
    __sub__, __rsub__, __isub__ = _operator("sub")
    __mul__, __rmul__, __imul__ = _operator("mul")
    __truediv__, __rtruediv__, __itruediv__ = _operator("div")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator("floordiv")
    __mod__, __rmod__, __imod__ = _operator("mod")
    __pow__, __rpow__, __ipow__ = _operator("pow")

    def __neg__(self) -> Any:
        return supplied.apply_operator("neg", (self,), None)

    def __pos__(self) -> Any:
        return supplied.apply_operator("pos", (self,), None)

    def __len__(self) -> int:
        if not self.shape:
            raise ArrayError("an array of no dimensions has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={type_name(self.dtype)}, device={self.device!r})"

    def __str__(self) -> str:
        return str(from_stored(self.numpy(), getattr(self.dtype, "_scalar_", None)))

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

    def _held_arrays(self) -> builtins.list[PlainArray]:
        """The plain arrays that the elements may point to, at any depth."""
        return [] if self._held is None else list(self._held.reachable())

    def _check_writable(self) -> None:
        if self._read_only:
            raise ArrayError("this array is read-only; change a clone of it")

    def _overwrite(self, elements: HostArray) -> None:
        self._check_writable()
        if self._held is not None:
            self._held.add_described(elements, self.dtype)
        if recording.state.tape is not None:
            self._record_overwrite(elements)
        elif recording.state.capture and self.device.is_cpu and self._array_type_.form != "array":
            recording.state.capture.keep(partial(self._upload, elements.copy()))
        else:
            self._upload(elements)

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
        return supplied.python_values(self)

    def zero_(self) -> None:
        """Set every element to zero."""
        self._overwrite(np.zeros((), layout_of(self.dtype).numpy))

    def fill_(self, value: Any) -> None:
        """Set every element to `value`. One number fills all the components of a vector or matrix."""
        self._overwrite(one_element(value, self.dtype))

    def assign(self, src: Any) -> None:
        """Copy in the elements of an array, NumPy array or list. Fewer than this array has fill its start."""
        supplied.assign(self, src)

    def contiguous(self) -> PlainArray:
        """The elements as a plain row-major array with no gaps, copied unless they are one already."""
        return supplied.clone(self)


def holder_for(dtype: Any) -> Held | None:
    return Held() if held_arrays(dtype) else None
