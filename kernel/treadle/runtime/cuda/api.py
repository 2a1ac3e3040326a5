"""The device and CUDA names that `treadle` exports."""

from treadle.memory.devices import (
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
from treadle.runtime.cuda.context import Event, Stream
from treadle.runtime.cuda.streams import (
    ScopedStream,
    get_event_elapsed_time,
    get_stream,
    record_event,
    set_stream,
    synchronize_event,
    synchronize_stream,
    wait_event,
    wait_stream,
)

__all__ = [
    "Event",
    "ScopedDevice",
    "ScopedStream",
    "Stream",
    "get_cuda_device",
    "get_cuda_device_count",
    "get_cuda_devices",
    "get_event_elapsed_time",
    "get_preferred_device",
    "get_stream",
    "is_cpu_available",
    "is_cuda_available",
    "is_device_available",
    "record_event",
    "set_device",
    "set_stream",
    "synchronize_device",
    "synchronize_event",
    "synchronize_stream",
    "wait_event",
    "wait_stream",
]
