"""Options of kernels. A kernel's own come first, then those of the module that it is in."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

from treadle import config

CUDA_HINTS = frozenset(
    {"launch_bounds", "cuda_max_registers", "enable_cuda_smem_spilling", "cluster_dim", "grid_stride"}
)
"""Options of `kernel` that tune Warp's CUDA compiler, and change no result."""

heeding: weakref.WeakSet[Any] = weakref.WeakSet()
"""The kernels that take options from a module."""

_of_modules: dict[str, dict[str, Any]] = {}


def _defaults() -> dict[str, Any]:
    configured = {"max_unroll": config.max_unroll, "enable_backward": config.enable_backward, "mode": config.mode}
    return configured | {"fast_math": False}


def options_of(module: Any) -> dict[str, Any]:
    """The one dictionary for a module or its name, which starts from `config`. Each "unique" module is a new one."""
    if isinstance(module, Module):
        return module.options
    name = getattr(module, "__name__", module)
    return _defaults() if name == "unique" else _of_modules.get(name) or _of_modules.setdefault(name, _defaults())


class Module(NamedTuple):
    """A name under which kernels share options. Each is still compiled alone."""

    name: str
    options: dict[str, Any]


def get_module(name: Any) -> Module:
    """The module of this name, which need not be a Python one."""
    return name if isinstance(name, Module) else Module(getattr(name, "__name__", name), options_of(name))


def set_module_options(options: Mapping[str, Any], module: Any = None) -> None:
    """Set options for the kernels of a module, by default the caller's."""
    options_of(module or sys._getframe(1).f_globals.get("__name__")).update(options)
    for kernel in list(heeding) if "fast_math" in options else ():
        kernel._heed_options()


def get_module_options(module: Any = None) -> dict[str, Any]:
    """The options of a module, by default the caller's."""
    return options_of(module or sys._getframe(1).f_globals.get("__name__"))
