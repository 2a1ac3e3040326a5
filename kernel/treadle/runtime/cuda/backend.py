"""A GPU, as a device."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from treadle.frontend.lowering import LoweredKernel
from treadle.memory.array import array
from treadle.memory.backend import Backend, Variant
from treadle.memory.devices import Card, Device
from treadle.memory.host_memory import HostArray, allocate
from treadle.memory.overlap import may_overlap
from treadle.memory.shapes import is_packed
from treadle.runtime.cuda import transfers
from treadle.runtime.cuda.context import Stream
from treadle.runtime.cuda.exchange import cuda_interface, to_capsule
from treadle.runtime.cuda.gpu import Gpu, gpu_of
from treadle.runtime.cuda.kernel import CudaKernel
from treadle.runtime.cuda.streams import ScopedStream
from treadle.types.layout import layout_of


def _byte_count(values: array) -> int:
    return values.size * layout_of(values.dtype).size


def _packed_like(values: array, device: Device) -> array:
    return array._new(values.dtype, values.shape, device)


class CudaBackend(Backend):
    def __init__(self, device: Device, card: Card, move_strided: Callable[[array, array], None]) -> None:
        """`move_strided` launches a kernel that copies between any two layouts."""
        self._device, self._card, self._move_strided = device, card, move_strided
        self._started: Gpu | None = None
        self._starting = threading.RLock()

    @property
    def gpu(self) -> Gpu:
        """The context and what lives in it, started on first use."""
        if self._started is None:
            with self._starting:
                self._started = self._started or Gpu(self._device, self._card)
        return self._started

    @property
    def scratch_limit(self) -> int:
        return self.gpu.scratch_limit

    @property
    def clock(self) -> int:
        return self._started.clock if self._started else 0

    @property
    def is_capturing(self) -> bool:
        return self.gpu.stream.is_capturing

    def synchronize(self) -> None:
        if self._started:
            self._started.synchronize()

    def abandon(self) -> None:
        if self._started:
            self._started.abandon()

    def queueing_on(self, stream: Stream) -> ScopedStream:
        return ScopedStream(stream, sync_enter=False)

    def compile(self, lowered: LoweredKernel, variant: Variant) -> CudaKernel:
        return CudaKernel(lowered, self.gpu)

    def dlpack_capsule(self, source: array, stream: Any, options: dict[str, Any]) -> Any:
        return to_capsule(source, stream, options)

    def array_interface(self, source: array) -> dict[str, Any]:
        return cuda_interface(source)

    def _packed(self, source: array) -> array:
        if source.is_contiguous:
            return source
        packed = _packed_like(source, source.device)
        self._move_strided(packed, source)
        return packed

    def reserve(self, size: int, *, zeroed: bool) -> tuple[int, Any]:
        if not size:
            return 0, None
        gpu = self.gpu
        block = gpu.memory.take(size, gpu.stream)
        if zeroed:
            transfers.clear(gpu, block.ptr, size, block)
        return block.ptr, block

    def download(self, source: array) -> HostArray:
        host, packed = allocate(source.shape, layout_of(source.dtype).numpy, zeroed=False), self._packed(source)
        transfers.download(gpu_of(source.device), host, packed._address)
        host.flags.writeable = not source._read_only
        return host

    def upload(self, target: array, elements: HostArray) -> None:
        packed = target if target.is_contiguous else _packed_like(target, target.device)
        exact = np.asarray(elements, layout_of(target.dtype).numpy.base)
        exact = np.broadcast_to(exact, target.shape + target.dtype._shape_)
        transfers.upload(gpu_of(target.device), packed._address, exact, packed._owner)
        if packed is not target:
            self._move_strided(target, packed)

    def fill(self, target: array, element: HostArray) -> None:
        data = np.asarray(element, layout_of(target.dtype).numpy.base).tobytes()
        size = layout_of(target.dtype).size
        if not any(data) and any(is_packed(target.shape, target.strides, size, order) for order in "CF"):
            transfers.clear(gpu_of(target.device), target._address, _byte_count(target), target._owner)
        elif target.size == 1:
            self.upload(target, element)
        elif target.size:
            one = array._new(target.dtype, (), target.device)
            self.upload(one, element)
            self._move_strided(target, one._view(0, target.shape, (0,) * target.ndim))

    def transfer(self, target: array, source: array) -> None:
        if not target.size:
            return
        if source.device.is_cpu:
            self.upload(target, source._host)
        elif target.device.is_cpu and target.is_contiguous:
            packed = self._packed(source)
            transfers.download(gpu_of(source.device), target._host, packed._address)
        elif target.device.is_cpu:
            target._host[...] = self.download(source)
        elif may_overlap(target, source) or (target.device is not source.device and not target.is_contiguous):
            between = _packed_like(source, target.device)
            self.transfer(between, source)
            self.transfer(target, between)
        elif target.device is source.device and not (target.is_contiguous and source.is_contiguous):
            self._move_strided(target, source)
        else:
            source = self._packed(source)
            gpus, owners = (gpu_of(target.device), gpu_of(source.device)), (target._owner, source._owner)
            transfers.copy_bytes(gpus[0], target._address, gpus[1], source._address, _byte_count(target), owners)
