"""Sharing arrays and their gradients with PyTorch, through DLPack. Only these functions import it."""

from __future__ import annotations

from typing import Any

import numpy as np

from treadle.base.errors import ArrayError
from treadle.memory.array import array
from treadle.memory.devices import Device, get_device
from treadle.memory.elements import element_type, numpy_type
from treadle.runtime.dlpack import from_dlpack
from treadle.types.scalars import bfloat16


def _shared(tensor: Any, dtype: Any) -> array:
    plain = tensor.detach()
    # NumPy would take the memory of an older PyTorch for read-only, which a bare capsule avoids.
    return from_dlpack(plain if plain.is_cuda else plain.__dlpack__(), dtype)


def from_torch(
    t: Any,
    dtype: Any = None,
    requires_grad: bool | None = None,
    grad: Any = None,
    return_ctype: bool = False,
    retain_grad: bool = False,
) -> array:
    """An array over a tensor's memory. Its gradient is `grad`, or else the tensor's own, which is made if need be."""
    shared = _shared(t, dtype)
    if grad is not None:
        shared.grad = grad if isinstance(grad, array) else _shared(grad, shared.dtype)
    elif t.requires_grad if requires_grad is None else requires_grad:
        has_grad = (t.is_leaf or t.retains_grad) and t.grad is not None  # PyTorch warns if any other is asked.
        theirs = _shared(t.grad, shared.dtype) if has_grad else None
        if theirs is not None and theirs._footprint() == shared._footprint():
            shared.grad = theirs
        else:  # Kernels need a gradient that has the strides of its array.
            shared.grad = ours = array(None, shared.dtype, shared.shape, shared.strides, device=shared.device)
            if theirs is not None:
                ours.assign(theirs)
            t.grad = to_torch(ours)
    shared.retain_grad = retain_grad
    return shared


def to_torch(a: array, requires_grad: bool | None = None) -> Any:
    """A tensor over an array's memory and that of its gradient, with a vector's or matrix's own axes last."""
    import torch

    if not isinstance(a, array) or not hasattr(a.dtype, "_scalar_"):
        raise ArrayError(f"a tensor can share only a plain array of numbers, vectors or matrices, not {a!r}")
    if any(stride < 0 for stride in a.strides):  # PyTorch would end the process.
        raise ArrayError("a tensor cannot run backwards through memory; call contiguous() first")
    tensor = torch.from_dlpack(a)
    if a.requires_grad if requires_grad is None else requires_grad:
        tensor.requires_grad = True
        if a.grad is not None:
            tensor.grad = torch.from_dlpack(a.grad)
    return tensor


def dtype_from_torch(torch_dtype: Any) -> Any:
    """The scalar type of the same name."""
    name = str(torch_dtype).removeprefix("torch.")
    return bfloat16 if name == "bfloat16" else element_type(np.dtype(name))


def dtype_to_torch(warp_dtype: Any) -> Any:
    """PyTorch's type of the same name."""
    import torch

    kind = element_type(warp_dtype)
    return torch.bfloat16 if getattr(kind, "_scalar_", None) is bfloat16 else getattr(torch, numpy_type(kind).name)


def device_from_torch(torch_device: Any) -> Device:
    """The device that PyTorch means."""
    return get_device("cpu" if str(torch_device).startswith("cpu") else str(torch_device))


def device_to_torch(warp_device: Device | str | None) -> str:
    """A device's name, which PyTorch takes too."""
    return get_device(warp_device).alias
