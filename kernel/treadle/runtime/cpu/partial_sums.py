"""Sums, minima and maxima on every core: each part of a launch has a buffer, and the buffers are merged in order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle.codegen.atomics import identity_of
from treadle.ir.codes import Code
from treadle.memory.array import array
from treadle.memory.host_memory import CACHE_LINE, HostArray, address_of, allocate
from treadle.runtime.cpu.machine_code import CpuCode
from treadle.types.scalars import bfloat16, from_stored, to_stored

MOST_PARTITIONS = 64
MOST_PARTITION_BYTES = 256 * 2**20

_MERGES: dict[Code, np.ufunc] = {Code.ADD: np.add, Code.MIN: np.fmin, Code.MAX: np.fmax}


class Target(NamedTuple):
    """An array that only one kind of atomic touches, and the field that holds its address."""

    values: array
    field: int
    combine: Code


def run_with_partial_sums(
    code: CpuCode, shape: Sequence[int], fields: Sequence[Any], repeats: int, targets: Sequence[Target]
) -> None:
    chunks, worth = code.size_up(shape, repeats)
    part_chunks = -(-chunks // _partition_count(targets, chunks * min(code.chunk_work, 2000), worth))
    others = -(-chunks // part_chunks) - 1
    if not others:
        code.run_alone(shape, fields, repeats)
        return
    buffers = [_private_buffers(target, others) for target in targets]
    parts = [list(fields) for _ in range(others + 1)]
    for target, private in zip(targets, buffers, strict=True):
        start = address_of(private)
        for number, part in enumerate(parts[1:]):
            part[target.field] = start + number * private.strides[0]
    code.run_in_parts(shape, parts, part_chunks, repeats)
    for target, private in zip(targets, buffers, strict=True):
        _merge(target, private)


def _partition_count(targets: Sequence[Target], work: int, worth: int) -> int:
    """This must not depend on the number of cores, or sums would."""
    if not all(hasattr(each.values.dtype, "_scalar_") and each.values.is_contiguous for each in targets):
        return 1
    size = sum(each.values._host.nbytes for each in targets) + CACHE_LINE
    # Clearing and merging a buffer costs about a unit of work for each byte.
    affordable = min(work // (4 * size), MOST_PARTITION_BYTES // size)
    return 1 << max(min(MOST_PARTITIONS, worth, affordable), 1).bit_length() - 1


def _as_scalars(target: Target) -> HostArray:
    flat: HostArray = target.values._host.reshape(-1).view(target.values.dtype._scalar_._numpy_)
    return flat


def _private_buffers(target: Target, count: int) -> HostArray:
    flat = _as_scalars(target)
    padded = flat.size + 2 * CACHE_LINE // flat.itemsize
    buffers = allocate((count, padded), flat.dtype, zeroed=False)
    scalar = target.values.dtype._scalar_
    buffers.fill(to_stored(identity_of(target.combine, scalar), scalar))
    return buffers


def _merge(target: Target, buffers: HostArray) -> None:
    flat, scalar, merge = _as_scalars(target), target.values.dtype._scalar_, _MERGES[target.combine]
    with np.errstate(all="ignore"):
        for buffer in buffers:
            if scalar is bfloat16:
                flat[:] = to_stored(merge(from_stored(flat, scalar), from_stored(buffer[: flat.size], scalar)), scalar)
            else:
                merge(flat, buffer[: flat.size], out=flat)
