"""The CUDA driver, loaded when first needed, with its statuses turned into errors."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from treadle.base.errors import AllocationError, DeviceError

OLDEST_DRIVER = 12000
NO_DRIVER = "no NVIDIA driver is installed"
_PLAIN_WORDS = {
    "CUDA_ERROR_NO_DEVICE": "the NVIDIA driver finds no GPU",
    "CUDA_ERROR_STUB_LIBRARY": f"{NO_DRIVER}: the CUDA library here is only a stub",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "the NVIDIA driver's parts have different versions; restart the machine",
    "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE": "the CUDA compatibility library here does not support this GPU",
    "CUDA_ERROR_SYSTEM_NOT_READY": "the GPUs are not ready; on a machine with NVSwitch, start NVIDIA's fabric manager",
    "CUDA_ERROR_NOT_INITIALIZED": "the NVIDIA driver cannot start; if this process was forked, use the method 'spawn'",
    "CUDA_ERROR_JIT_COMPILER_NOT_FOUND": "the NVIDIA driver's PTX compiler, nvidia-ptxjitcompiler, is not installed",
    "CUDA_ERROR_ILLEGAL_ADDRESS": "something used a bad address on the GPU, which this process can now no longer use",
    "CUDA_ERROR_DEVICE_UNAVAILABLE": "the GPU is reserved by another program",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": "the NVIDIA driver is too old for this GPU's code; update it",
    "CUDA_ERROR_LAUNCH_TIMEOUT": "the system reset the display's GPU, which was too busy; restart Treadle to use it",
    "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED": "this cannot be done while launches are being captured",
    "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED": "the capture was spoilt by something that cannot be captured",
}


class DriverError(DeviceError):
    def __init__(self, function: str, status: str) -> None:
        super().__init__(_PLAIN_WORDS.get(status, f"the NVIDIA driver refused {function}: {status}"))
        self.status = status


class Driver:
    """`driver.cuName(...)` gives that call's result, or raises. `bindings` is cuda-python's module."""

    def __init__(self, bindings: Any) -> None:
        self.bindings = bindings
        self._process = os.getpid()

    @property
    def is_usable(self) -> bool:
        """False in a forked child, which must not even free what it inherited."""
        return os.getpid() == self._process

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(self.bindings, name)

        def checked(*arguments: Any) -> Any:
            status, *results = function(*arguments)
            if status == 0:
                return results[0] if len(results) == 1 else results
            if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
                raise AllocationError("the GPU is out of memory")
            raise DriverError(name, status.name)

        setattr(self, name, checked)
        return checked

    def has_finished(self, query: str, handle: Any) -> bool:
        (status,) = getattr(self.bindings, query)(handle)
        if status != 0 and status.name != "CUDA_ERROR_NOT_READY":
            raise DriverError(query, status.name)
        return bool(status == 0)


def version_text(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def import_bindings() -> ModuleType:
    from cuda.bindings import driver

    module: ModuleType = driver
    return module


def start() -> Driver:
    """Raises DeviceError, saying why, where CUDA cannot be used."""
    if sys.platform == "darwin":
        raise DeviceError("macOS has no CUDA")
    try:
        driver = Driver(import_bindings())
    except ImportError:
        raise DeviceError("the Python package cuda-bindings is not installed") from None
    try:
        version = driver.cuDriverGetVersion()
    except (RuntimeError, OSError):  # The bindings load the driver's library at their first call.
        raise DeviceError(NO_DRIVER) from None
    if version < OLDEST_DRIVER:
        raise DeviceError(
            f"the NVIDIA driver is too old: it offers CUDA {version_text(version)}, "
            f"and Treadle needs {version_text(OLDEST_DRIVER)} (driver 525) or later"
        )
    built_for = driver.bindings.CUDA_VERSION // 1000
    if version // 1000 < built_for:
        raise DeviceError(
            f"the NVIDIA driver offers CUDA {version_text(version)}, but the package cuda-bindings is for {built_for}; "
            f"update the driver, or install 'cuda-bindings<{version // 1000 + 1}'"
        )
    driver.cuInit(0)
    return driver
