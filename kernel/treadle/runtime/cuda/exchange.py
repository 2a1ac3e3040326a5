"""Sharing GPU memory with other libraries, through `__cuda_array_interface__` and DLPack.

NumPy builds and reads the DLPack capsules, over device addresses that it takes for the host's. Such a NumPy array
must never be read or printed, so none leaves this module.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from treadle.base.errors import ArrayError
from treadle.memory.array import array
from treadle.memory.capsules import capsule_device, is_versioned
from treadle.memory.creation import clone
from treadle.memory.devices import Device, get_cuda_device
from treadle.memory.elements import infer_element_type, shown
from treadle.memory.host_memory import host_view
from treadle.memory.shapes import Sizes, packed_strides
from treadle.runtime.cuda.context import Stream
from treadle.runtime.cuda.driver import DriverError
from treadle.runtime.cuda.gpu import gpu_of
from treadle.types.layout import layout_of

DLPACK_CPU, DLPACK_CUDA = 1, 2
_LEGACY_STREAM, _NO_STREAM = 1, -1


class _Description(NamedTuple):
    address: int
    shape: Sizes
    strides: Sizes
    scalar: np.dtype[Any]
    read_only: bool


class _Lender:
    """Keeps another library's memory, and does not let go while our work on it may be running."""

    def __init__(self, source: Any, device: Device) -> None:
        self._source, self._gpu = source, gpu_of(device)

    def __del__(self) -> None:
        self._gpu.hold_until_idle(self._source)


def _unreadable_view(source: array) -> Any:
    element = layout_of(source.dtype).numpy
    view = shown(host_view(source._address, source.shape, source.strides, element, source._owner), source.dtype)
    view.flags.writeable = not source._read_only and source._held is None
    return view


def _array_over(found: _Description, lender: Any, device: Device) -> array:
    kind = infer_element_type(np.empty(0, found.scalar))
    if not found.scalar.isnative or math.gcd(found.address, *found.strides) % found.scalar.alignment:
        raise ArrayError("this tensor's memory is not aligned or not little-endian, so kernels cannot use it in place")
    shared = array._over(found.address, kind, found.shape, found.strides, _Lender(lender, device), device)
    shared._read_only = found.read_only
    return shared


def cuda_interface(source: array) -> dict[str, Any]:
    interface: dict[str, Any] = dict(_unreadable_view(source).__array_interface__)
    interface["data"] = (source.ptr or 0, interface["data"][1])
    stream = gpu_of(source.device).stream
    if stream not in source._exported:  # The protocol wants the handle to last as long as the array.
        source._exported += (stream,)
    return interface | {"version": 3, "stream": stream.cuda_stream or _LEGACY_STREAM}


def _device_holding(address: int) -> Device:
    if not address:
        return get_cuda_device()
    driver = get_cuda_device()._card.driver  # type: ignore[union-attr]
    which = driver.bindings.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    try:
        try:  # First with no context, so as to start none on the wrong GPU.
            return get_cuda_device(driver.cuPointerGetAttribute(which, address))
        except DriverError as error:
            if error.status != "CUDA_ERROR_INVALID_CONTEXT":
                raise
        with gpu_of(None):
            return get_cuda_device(driver.cuPointerGetAttribute(which, address))
    except DriverError:
        raise ArrayError(f"{address:#x} is not an address on any GPU") from None


def from_cuda_interface(source: Any) -> array:
    """An array of scalars over the memory of anything with `__cuda_array_interface__`."""
    interface = source.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise ArrayError("an array with a mask cannot be used")
    (address, read_only), scalar, shape = interface["data"], np.dtype(interface["typestr"]), tuple(interface["shape"])
    strides = tuple(interface.get("strides") or packed_strides(shape, scalar.itemsize))
    device, stream = _device_holding(address), interface.get("stream")
    if stream is not None and stream != gpu_of(device).stream.cuda_stream:
        ready = Stream(device, cuda_stream=stream).record_event()
        (gpu_of(device).poll if gpu_of(device).stream.is_capturing else gpu_of(device).stream.wait_event)(ready)
    return _array_over(_Description(address, shape, strides, scalar, bool(read_only)), source, device)


def to_capsule(source: array, stream: int | None, options: dict[str, Any]) -> Any:
    """The consumer's stream is made to wait for the work queued so far."""
    place, wanted = (DLPACK_CUDA, source.device.ordinal), options.pop("dl_device", None)
    if wanted is not None and tuple(wanted) == (DLPACK_CPU, 0) and options.get("copy") is not False:
        return source.numpy().__dlpack__(**options)
    if wanted is not None and tuple(wanted) != place:
        raise BufferError(f"an array on {source.device} cannot be shared with the DLPack device {wanted}")
    if options.pop("copy", None):
        source = clone(source, requires_grad=False)
    ours = gpu_of(source.device).stream
    if stream not in (_NO_STREAM, ours.cuda_stream):
        ours._refuse_capture()
        ready = ours.record_event()
        with gpu_of(
            source.device
        ) as driver:  # Not as a `Stream`, which we would ask after once its owner had ended it.
            driver.cuStreamWaitEvent(driver.bindings.CUstream(stream or _LEGACY_STREAM), ready._handle, 0)
    capsule = _unreadable_view(source).__dlpack__(**options)
    capsule_device(capsule)[:] = place
    return capsule


class _OnTheHost:
    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU, 0


def is_on_gpu(source: Any) -> bool:
    """Whether a capsule, or an object with `__dlpack__`, has its memory on a GPU."""
    if hasattr(source, "__dlpack_device__"):
        return bool(source.__dlpack_device__()[0] == DLPACK_CUDA)
    return type(source).__name__ == "PyCapsule" and capsule_device(source)[0] == DLPACK_CUDA


def from_capsule(source: Any) -> array:
    """An array of scalars over the GPU memory of a capsule, or of anything with `__dlpack__`."""
    if hasattr(source, "__dlpack__"):
        ours = gpu_of(get_cuda_device(source.__dlpack_device__()[1])).stream
        stream = _NO_STREAM if ours.is_capturing else ours.cuda_stream or _LEGACY_STREAM
        try:
            source = source.__dlpack__(stream=stream, max_version=(1, 0) if np.__version__ >= "2.1" else None)
        except TypeError:  # An older producer.
            source = source.__dlpack__(stream=stream)
    place, has_flags = capsule_device(source), is_versioned(source)
    device = get_cuda_device(place[1])
    place[:] = DLPACK_CPU, 0
    view = np.from_dlpack(_OnTheHost(source))  # If this fails, the capsule's own destructor frees the tensor.
    place[:] = DLPACK_CUDA, device.ordinal
    read_only = has_flags and not view.flags.writeable
    found = _Description(view.ctypes.data, view.shape, view.strides, view.dtype, read_only)
    return _array_over(found, view, device)
