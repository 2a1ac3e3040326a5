"""Arrays' memory on a GPU: what memory/storage.py does for the CPU."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from treadle.builtins.api import tid
from treadle.memory.array import array
from treadle.memory.cuda import transfers
from treadle.memory.devices import Device
from treadle.memory.elements import element_type
from treadle.memory.host_memory import LONGEST_AXIS, HostArray, allocate
from treadle.memory.overlap import may_overlap
from treadle.memory.shapes import ArrayError, is_packed
from treadle.runtime.kernel import Kernel
from treadle.runtime.launch import MOST_LAUNCH_AXES, bind, run
from treadle.types.layout import layout_of
from treadle.types.scalars import uint8, uint16, uint32, uint64

_WORDS = {1: uint8, 2: uint16, 4: uint32, 8: uint64}


@Kernel
def move_words(target: Any, source: Any) -> None:
    i, j, k, m = tid()
    target[i, j, k, m] = source[i, j, k, m]


def _move_strided(target: array, source: array) -> None:
    """Copy on one GPU in the widest words that fit, with axes merged where they can be."""
    element = layout_of(target.dtype).size
    word = math.gcd(8, element, target._address, source._address, *target.strides, *source.strides)
    axes = [(1, 0, 0)] * MOST_LAUNCH_AXES
    for axis in (*zip(target.shape, target.strides, source.strides, strict=True), (element // word, word, word)):
        extent, *steps = axis
        if list(axes[-1][1:]) == [extent * step for step in steps] and axes[-1][0] * extent <= LONGEST_AXIS:
            axes[-1] = (axes[-1][0] * extent, *axis[1:])
        elif extent > 1:
            axes.append(axis)
    outer, (shape, *strides) = axes[:-MOST_LAUNCH_AXES], zip(*axes[-MOST_LAUNCH_AXES:], strict=True)
    for index in itertools.product(*(range(axis[0]) for axis in outer)):
        views = []
        for side, whole in enumerate((target, source)):
            start = whole._address + sum(at * axis[1 + side] for at, axis in zip(index, outer, strict=True))
            views.append(array._over(start, _WORDS[word], shape, strides[side], whole._owner, whole.device))
        run(bind(move_words, shape, views, target.device))


def _byte_count(values: array) -> int:
    return values.size * layout_of(values.dtype).size


def _packed_like(values: array, device: Device) -> array:
    return array._new(values.dtype, values.shape, device)


def _packed(source: array) -> array:
    if source.is_contiguous:
        return source
    packed = _packed_like(source, source.device)
    _move_strided(packed, source)
    return packed


def reserve(device: Device, size: int, *, zeroed: bool) -> tuple[int, Any]:
    if not size:
        return 0, None
    gpu = device._gpu
    block = gpu.memory.take(size, gpu.stream)
    if zeroed:
        transfers.clear(gpu, block.ptr, size, block)
    return block.ptr, block


def download(source: array) -> HostArray:
    host, packed = allocate(source.shape, layout_of(source.dtype).numpy, zeroed=False), _packed(source)
    transfers.download(source.device._gpu, host, packed._address)
    host.flags.writeable = not source._read_only
    return host


def upload(target: array, elements: HostArray) -> None:
    packed = target if target.is_contiguous else _packed_like(target, target.device)
    exact = np.asarray(elements, layout_of(target.dtype).numpy.base)
    exact = np.broadcast_to(exact, target.shape + target.dtype._shape_)
    transfers.upload(target.device._gpu, packed._address, exact, packed._owner)
    if packed is not target:
        _move_strided(target, packed)


def fill(target: array, element: HostArray) -> None:
    data = np.asarray(element, layout_of(target.dtype).numpy.base).tobytes()
    size = layout_of(target.dtype).size
    if not any(data) and any(is_packed(target.shape, target.strides, size, order) for order in "CF"):
        transfers.clear(target.device._gpu, target._address, _byte_count(target), target._owner)
    elif target.size == 1:
        upload(target, element)
    elif target.size:
        one = array._new(target.dtype, (), target.device)
        upload(one, element)
        _move_strided(target, one._view(0, target.shape, (0,) * target.ndim))


def transfer(target: array, source: array) -> None:
    """At least one of the two is on a GPU."""
    if not target.size:
        return
    if source.device.is_cpu:
        upload(target, source._host)
    elif target.device.is_cpu and target.is_contiguous:
        packed = _packed(source)
        transfers.download(source.device._gpu, target._host, packed._address)
    elif target.device.is_cpu:
        target._host[...] = download(source)
    elif may_overlap(target, source) or (target.device is not source.device and not target.is_contiguous):
        between = _packed_like(source, target.device)
        transfer(between, source)
        transfer(target, between)
    elif target.device is source.device and not (target.is_contiguous and source.is_contiguous):
        _move_strided(target, source)
    else:
        source = _packed(source)
        gpus, owners = (target.device._gpu, source.device._gpu), (target._owner, source._owner)
        transfers.copy_bytes(gpus[0], target._address, gpus[1], source._address, _byte_count(target), owners)


def take(target: array, source: array, dtype: Any, shape: Any, copy: bool, order: str) -> bool:
    """Make `target` from another GPU array with no trip through the host, and say whether that was possible."""
    kind = source.dtype if dtype is Any else element_type(dtype)
    if kind is not source.dtype and getattr(kind, "_scalar_", None) is not source.dtype:
        return False
    try:
        source = source.view(kind)
        source = source if shape is None else source.reshape(shape)
    except ArrayError:
        return False
    if copy or source.device is not target.device:
        target._allocate(kind, source.shape, None, order, zeroed=False)
        if target._held is not None and source._held is not None:
            target._held.arrays |= source._held.arrays
        transfer(target, source)
    else:
        target._place(source._address, kind, source.shape, source.strides, source._owner)
        target._read_only, target._held = source._read_only, source._held
    return True
