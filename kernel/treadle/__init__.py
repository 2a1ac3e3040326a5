"""Treadle's kernel language: typed functions in Python syntax, compiled for every core and SIMD lane."""

from treadle import types
from treadle.algorithms.tape import api as _gradients
from treadle.algorithms.tape.api import *
from treadle.base.errors import (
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
from treadle.builtins import api as _library
from treadle.builtins.api import *
from treadle.builtins.tiles import api as _tiles
from treadle.builtins.tiles.api import *
from treadle.frontend.constants import constant
from treadle.frontend.definitions import Function, func
from treadle.memory import api as _arrays
from treadle.memory.api import *
from treadle.memory.devices import Device, get_device, get_devices, synchronize
from treadle.runtime.cpu.pool import set_thread_count
from treadle.runtime.cuda import api as _cuda
from treadle.runtime.cuda.api import *
from treadle.runtime.kernel import Kernel, kernel
from treadle.runtime.launch import Launch, launch
from treadle.spatial import api as _geometry
from treadle.spatial.api import *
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
