"""All that reserves, fills, copies or exposes a device's memory. Everything else works on addresses and strides."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from treadle.memory.devices import Device
from treadle.memory.host_memory import HostArray, allocate_block, host_view
from treadle.memory.shapes import ArrayError
from treadle.types.layout import layout_of

if TYPE_CHECKING:
    from treadle.memory.array import array


@cache
def on_gpu() -> Any:
    from treadle.memory.cuda import storage  # It is built on arrays and launches.

    return storage


def reserve(device: Device, size: int, *, zeroed: bool, pinned: bool) -> tuple[int, Any]:
    """The address of `size` new bytes, and the object that frees them when it dies."""
    return allocate_block(size, zeroed=zeroed) if device.is_cpu else on_gpu().reserve(device, size, zeroed=zeroed)


def expose(source: array) -> HostArray:
    """A CPU array's own memory, with the axes of its elements last."""
    if source.device.is_cuda:
        raise ArrayError(f"this array is on {source.device}, where the host cannot reach it; use numpy() or to('cpu')")
    return host_view(source._address, source.shape, source.strides, layout_of(source.dtype).numpy, source._owner)


def download(source: array) -> HostArray:
    """The elements in host memory, which on the CPU is their own."""
    return source._host if source.device.is_cpu else on_gpu().download(source)


def upload(target: array, elements: HostArray) -> None:
    """Store host elements that have the target's shape."""
    if target.device.is_cpu:
        target._host[...] = elements
    else:
        on_gpu().upload(target, elements)


def fill(target: array, element: HostArray) -> None:
    if target.device.is_cuda:
        on_gpu().fill(target, element)
        return
    host = target._host
    if element.ndim and element.tobytes() == element.flat[0].tobytes() * element.size:
        host.fill(element.flat[0])  # NumPy is far slower at repeating a short row.
    else:
        host[...] = element


def transfer(target: array, source: array) -> None:
    """Copy between arrays of one shape and type, which may overlap."""
    if target.device.is_cpu and source.device.is_cpu:
        target._host[...] = source._host
    else:
        on_gpu().transfer(target, source)
