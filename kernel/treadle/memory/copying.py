"""Copying between arrays of any kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from treadle.base import recording
from treadle.base.errors import ArrayError
from treadle.memory.any_array import AnyArray
from treadle.memory.array import array
from treadle.memory.devices import CPU
from treadle.types.layout import layout_of
from treadle.types.patterns import type_name


class _Supplied:
    """What only a higher module can do. `treadle/wiring.py` fills this in."""

    copy_by_kernel: Callable[[AnyArray, AnyArray], None]


supplied = _Supplied()


def copy(
    dest: AnyArray, src: AnyArray, dest_offset: int = 0, src_offset: int = 0, count: int = 0, stream: Any = None
) -> None:
    """Copy `count` elements, or the rest of `src`. Offsets count elements in row-major order."""
    if not isinstance(dest, AnyArray) or not isinstance(src, AnyArray):
        raise ArrayError(f"copy takes two arrays, not {type(dest).__name__} and {type(src).__name__}")
    if stream is not None:
        with stream.device._backend.queueing_on(stream):
            return copy(dest, src, dest_offset, src_offset, count)
    count = count or src.size - src_offset
    if dest.dtype is not src.dtype and layout_of(dest.dtype).size == layout_of(src.dtype).size:
        src = src.contiguous().view(dest.dtype)
    if dest.dtype is not src.dtype:
        scalar = getattr(src.dtype, "_scalar_", None)
        if getattr(dest.dtype, "_scalar_", ...) is not scalar or not isinstance(dest, array):
            raise ArrayError(f"cannot copy {type_name(src.dtype)} elements into an array of {type_name(dest.dtype)}")
        into, width = dest.dtype._length_, src.dtype._length_
        copy(dest.view(scalar), src.contiguous().view(scalar), dest_offset * into, src_offset * width, count * width)
        return
    if min(dest_offset, src_offset, count) < 0 or src_offset + count > src.size or dest_offset + count > dest.size:
        raise ArrayError(
            f"cannot copy {count} elements from offset {src_offset} of {src.size} to {dest_offset} of {dest.size}"
        )
    if count == 0:
        return
    if count != src.size or src.shape != dest.shape:
        if not isinstance(src, array) or src.ndim != 1:
            src = src.contiguous().flatten()
        src = src[src_offset : src_offset + count]
        if count == dest.size:
            src = src.contiguous().reshape(dest.shape)
        elif isinstance(dest, array) and (dest.ndim == 1 or dest.is_contiguous):
            dest = dest.flatten()[dest_offset : dest_offset + count]
        else:
            raise ArrayError(f"an array with gaps takes all of its {dest.size} elements at once, not {count}")
    _copy_whole(dest, src)


def _copy_whole(dest: AnyArray, src: AnyArray) -> None:
    dest._check_writable()
    tape = recording.state.tape
    if dest._held is not None and src._held is not None:
        dest._held.arrays |= src._held.arrays
    if isinstance(dest, array) and isinstance(src, array):
        if tape is None:
            dest.device._backend.transfer(dest, src)
        else:
            tape.record_copy(dest, src, lambda: dest.device._backend.transfer(dest, src))
    elif tape is not None or (dest.device is src.device and not dest.device.is_cpu):
        supplied.copy_by_kernel(dest, src)
    else:
        recording.on_host(lambda: dest._upload(src._download()), *([dest] if isinstance(dest, array) else []))


def assign(dest: AnyArray, src: Any) -> None:
    if isinstance(src, AnyArray):
        copy(dest, src)
        return
    source = array(src, dest.dtype, device=CPU, copy=False)
    if source.size == dest.size:
        dest._overwrite(source._host.reshape(dest.shape + dest.dtype._shape_))
    elif source.size < dest.size and isinstance(dest, array):
        dest.flatten()[: source.size]._overwrite(source._host.reshape(-1, *dest.dtype._shape_))
    else:
        raise ArrayError(f"cannot assign data of shape {source.shape} to an array of shape {dest.shape}")
