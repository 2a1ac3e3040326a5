"""Copying and casting, element by element."""

from typing import Any

from treadle.builtins.api import tid
from treadle.memory.array import array
from treadle.runtime.kernel import kernel
from treadle.runtime.launch import launch


@kernel
def cast_scalars(source: array[Any], target: array[Any]):
    i = tid()
    target[i] = target.dtype(source[i])


@kernel
def _copy_1d(target: Any, source: Any):
    i = tid()
    target[i] = source[i]


@kernel
def _copy_2d(target: Any, source: Any):
    i, j = tid()
    target[i, j] = source[i, j]


@kernel
def _copy_3d(target: Any, source: Any):
    i, j, k = tid()
    target[i, j, k] = source[i, j, k]


@kernel
def _copy_4d(target: Any, source: Any):
    i, j, k, m = tid()
    target[i, j, k, m] = source[i, j, k, m]


def copy_by_kernel(target: Any, source: Any) -> None:
    """Copy between arrays of any form, with one shape, as a launch that a tape can record."""
    copier = (_copy_1d, _copy_2d, _copy_3d, _copy_4d)[target.ndim - 1]
    launch(copier, target.shape, [target, source], device=target.device)
