"""Treadle's kernel language: typed functions in Python syntax, compiled for every core and SIMD lane."""

from treadle import types
from treadle.arrays import api as _arrays
from treadle.arrays.api import *
from treadle.compiler.constants import constant
from treadle.compiler.definitions import Function, func
from treadle.cuda import api as _cuda
from treadle.cuda.api import *
from treadle.devices import Device, get_device, get_devices, synchronize
from treadle.errors import (
    AllocationError,
    Cancelled,
    CompileError,
    DeviceError,
    KernelError,
    LaunchError,
    Span,
    TreadleError,
    TrustError,
)
from treadle.geometry import api as _geometry
from treadle.geometry.api import *
from treadle.gradients import api as _gradients
from treadle.gradients.api import *
from treadle.library import api as _library
from treadle.library.api import *
from treadle.runtime.kernel import Kernel, kernel
from treadle.runtime.launch import Launch, launch
from treadle.runtime.pool import set_thread_count
from treadle.tiles import api as _tiles
from treadle.tiles.api import *
from treadle.types import api as _types
from treadle.types.api import *

__all__ = [
    "AllocationError",
    "Cancelled",
    "CompileError",
    "Device",
    "DeviceError",
    "Function",
    "Kernel",
    "KernelError",
    "Launch",
    "LaunchError",
    "Span",
    "TreadleError",
    "TrustError",
    "constant",
    "func",
    "get_device",
    "get_devices",
    "kernel",
    "launch",
    "set_thread_count",
    "synchronize",
    "types",
]
__all__ += _arrays.__all__
__all__ += _library.__all__
__all__ += _types.__all__
__all__ += _geometry.__all__
__all__ += _cuda.__all__
__all__ += _gradients.__all__
__all__ += _tiles.__all__
