"""Whole columns of numbers, as parsers and writers handle them."""

import re
from collections.abc import Container

import numpy as np

from treadle_ogn.geometry.arrays import Array


def as_float32(values: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(values, np.float32)


def run_starts(lengths: Array) -> Array:
    """Where each run begins when runs of these lengths lie end to end."""
    return np.cumsum(lengths, dtype=np.int64) - lengths


def expand_runs(starts: Array, lengths: Array, step: int = 1) -> Array:
    """`start, start + step, ...` for each run, end to end."""
    offsets = np.repeat(starts - run_starts(lengths) * step, lengths)
    offsets += np.arange(0, len(offsets) * step, step)
    return offsets


def run_holding(lengths: Array, position: int) -> int:
    """Which of the runs that lie end to end holds `position`."""
    return int(np.searchsorted(np.cumsum(lengths), position, side="right"))


def first_true(mask: Array) -> int | None:
    return int(mask.argmax()) if mask.any() else None


def port_name(name: str, taken: Container[str]) -> str:
    """A file's name for an attribute as an identifier that is not yet taken, so that a kernel can read it."""
    name = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
    while name in taken:
        name += "_"
    return name


def as_bytes(colors: Array) -> Array:
    """Colours as 0 to 255: floats and booleans are scaled from 0 to 1, and NaN is black."""
    if colors.dtype.kind in "iu":
        return np.clip(colors.astype(np.float64), 0, 255).astype(np.uint8)
    scaled: Array = np.clip(np.nan_to_num(as_float32(colors)), 0, 1) * 255 + 0.5
    return scaled.astype(np.uint8)
