"""The device and CUDA names that `treadle` exports."""

from treadle.devices import (
    ScopedDevice,
    get_cuda_device,
    get_cuda_device_count,
    get_cuda_devices,
    get_preferred_device,
    is_cpu_available,
    is_cuda_available,
    is_device_available,
    set_device,
    synchronize_device,
)

__all__ = [
    "ScopedDevice",
    "get_cuda_device",
    "get_cuda_device_count",
    "get_cuda_devices",
    "get_preferred_device",
    "is_cpu_available",
    "is_cuda_available",
    "is_device_available",
    "set_device",
    "synchronize_device",
]
