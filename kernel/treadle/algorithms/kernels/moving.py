"""Copying and casting, element by element."""

import itertools
import math
from typing import Any

from treadle.builtins.library import tid
from treadle.memory.array import array
from treadle.runtime.kernel import kernel
from treadle.runtime.launch import MOST_LAUNCH_AXES, bind, launch, run
from treadle.types.layout import LONGEST_AXIS, layout_of
from treadle.types.scalars import uint8, uint16, uint32, uint64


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


_WORDS = {1: uint8, 2: uint16, 4: uint32, 8: uint64}


@kernel
def _move_words(target: Any, source: Any) -> None:
    i, j, k, m = tid()
    target[i, j, k, m] = source[i, j, k, m]


def move_strided(target: array, source: array) -> None:
    """Copy on one GPU in the widest words that fit, with axes merged where they can be."""
    element = layout_of(target.dtype).size
    word = math.gcd(8, element, target._address, source._address, *target.strides, *source.strides)
    axes = [(1, 0, 0)] * MOST_LAUNCH_AXES
    for axis in (*zip(target.shape, target.strides, source.strides, strict=True), (element // word, word, word)):
        extent, *steps = axis
        if list(axes[-1][1:]) == [extent * step for step in steps] and axes[-1][0] * extent <= LONGEST_AXIS:
            axes[-1] = (axes[-1][0] * extent, *axis[1:])
        elif extent > 1:
            axes.append(axis)
    outer, (shape, *strides) = axes[:-MOST_LAUNCH_AXES], zip(*axes[-MOST_LAUNCH_AXES:], strict=True)
    for index in itertools.product(*(range(axis[0]) for axis in outer)):
        views = []
        for side, whole in enumerate((target, source)):
            start = whole._address + sum(at * axis[1 + side] for at, axis in zip(index, outer, strict=True))
            views.append(array._over(start, _WORDS[word], shape, strides[side], whole._owner, whole.device))
        run(bind(_move_words, shape, views, target.device))
