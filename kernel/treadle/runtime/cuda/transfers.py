"""Moving bytes to, from and between GPUs. The host's side always passes through pinned memory, in pieces."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from treadle.memory.devices import Device
from treadle.memory.host_memory import HostArray
from treadle.runtime.cuda.gpu import Gpu, gpu_of
from treadle.runtime.cuda.pools import pinned_bytes

PIECE_BYTES = 64 * 2**20


def _as_bytes(host: HostArray) -> HostArray:
    return np.ascontiguousarray(host).reshape(-1).view(np.uint8)


def upload(gpu: Gpu, ptr: int, host: HostArray, owner: Any) -> None:
    """Queue a copy of `host` as it is now. `owner` keeps the device's side alive."""
    data, stream = _as_bytes(host), gpu.stream
    for start in range(0, data.size, PIECE_BYTES):
        piece = data[start : start + PIECE_BYTES]
        staged = gpu.pinned.take(piece.size)
        pinned_bytes(staged)[: piece.size] = piece
        with gpu as driver:
            driver.cuMemcpyHtoDAsync(ptr + start, staged.ptr, piece.size, stream._handle)
        stream._queued(staged, owner)


def download(gpu: Gpu, host: HostArray, ptr: int) -> None:
    """Fill a contiguous NumPy array, after all that is queued; raises any fault of that work."""
    data, stream = _as_bytes(host), gpu.stream
    stream._refuse_capture()
    if not data.size:
        gpu.wait([stream])
    for start in range(0, data.size, PIECE_BYTES):
        piece = data[start : start + PIECE_BYTES]
        staged = gpu.pinned.take(piece.size)
        with gpu as driver:
            driver.cuMemcpyDtoHAsync(staged.ptr, ptr + start, piece.size, stream._handle)
        stream._queued()
        gpu.wait([stream])
        piece[:] = pinned_bytes(staged)[: piece.size]


def download_later(device: Device, ptr: int, size: int) -> Callable[[], HostArray]:
    """Queue a copy of a few bytes. The function gives them, and waits only if nothing else has since."""
    gpu = gpu_of(device)
    stream, staged = gpu.stream, gpu.pinned.take(size)
    stream._refuse_capture()
    with gpu as driver:
        driver.cuMemcpyDtoHAsync(staged.ptr, ptr, size, stream._handle)
    stream._queued()
    queued_by = stream._latest

    def fetch() -> HostArray:
        if stream._finished < queued_by:
            gpu.wait([stream])
        gpu.raise_fault()
        return pinned_bytes(staged)[:size].copy()

    return fetch


def clear(gpu: Gpu, ptr: int, size: int, owner: Any) -> None:
    if size:
        with gpu as driver:
            driver.cuMemsetD8Async(ptr, 0, size, gpu.stream._handle)
        gpu.stream._queued(owner)


def copy_bytes(gpu: Gpu, ptr: int, source_gpu: Gpu, source_ptr: int, size: int, owners: Any) -> None:
    """The two ranges must not overlap."""
    if not size:
        return
    stream = gpu.stream
    if source_gpu is gpu:
        with gpu as driver:
            driver.cuMemcpyDtoDAsync(ptr, source_ptr, size, stream._handle)
        stream._queued(owners)
        return
    stream._refuse_capture()
    # Waiting here keeps a fault on the source from passing for a result on the target.
    source_gpu.wait([source_gpu.stream])
    with gpu as driver:
        driver.cuMemcpyPeerAsync(ptr, gpu.context, source_ptr, source_gpu.context, size, stream._handle)
    stream._queued(owners)
    source_gpu.stream.wait_stream(stream)
