"""A kernel as machine code, and how a launch of it is shared between threads."""

from __future__ import annotations

import math
import struct
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from treadle.arrays.array import array
from treadle.arrays.memory import CACHE_LINE, HostArray, address_of, allocate
from treadle.backend import toolchain
from treadle.backend.atomics import identity_of
from treadle.backend.cpu_entry import CpuEmitter, argument_format
from treadle.backend.lanes import CodeOptions
from treadle.backend.subroutines import addresses_of, subroutine_code
from treadle.compiler import ir
from treadle.compiler.lowering import LoweredKernel
from treadle.runtime import pool
from treadle.runtime.faults import FaultSite
from treadle.runtime.guards import GuardedKernel
from treadle.runtime.widths import lanes_for, stack_bytes
from treadle.tiles.cpu_code import CpuBlockEmitter, work_of

WORK_PER_THREAD = 30_000
"""About what waking a thread costs, in the units of `ir.cost`."""
BLOCKS_PER_THREAD = 32
PASSES_OF_A_LOOP = 200
"""A guess, for deciding whether a launch is worth sharing."""
PASSES_OF_A_BLOCK_LOOP = 32
MOST_PARTITIONS = 64
MOST_PARTITION_BYTES = 256 * 2**20

_MERGES: dict[str, np.ufunc] = {"add": np.add, "min": np.fmin, "max": np.fmax}


class CpuKernel(GuardedKernel):
    def __init__(
        self, lowered: LoweredKernel, processor: toolchain.Processor, *, small_arrays: bool, repeatable: bool
    ) -> None:
        super().__init__(lowered)
        program, effects = lowered.program, lowered.effects
        options = CodeOptions(
            1 if effects.prints else lanes_for(program, processor),
            processor.has_masked_memory,
            small_arrays,
            shared_atomics=not repeatable,
        )
        emitter = (CpuBlockEmitter if program.block_dim else CpuEmitter)(program, options)
        self._code = toolchain.machine_code(emitter.emit(), processor)
        self._subroutines = [subroutine_code(*each, processor) for each in emitter.called]
        self._format = argument_format(program) + "0q"
        self._link()
        self._fault_sites = list(map(FaultSite.of, emitter.fault_sites))
        self._lanes = emitter.chunk_size
        self._stack_bytes = stack_bytes(emitter.program, options.lanes)
        has_loops = any(op.code == "loop" for op in ir.walk(program.body))
        self._chunk_work = (ir.cost(program.body) + 4) * (PASSES_OF_A_LOOP if has_loops else 1)
        if program.block_dim:
            self._chunk_work = work_of(emitter.program.body, options.lanes, PASSES_OF_A_BLOCK_LOOP) + 4
        self._prints = effects.prints
        self._in_order = effects.prints or (repeatable and effects.has_ordered_atomics)
        self._accumulated = [
            (at, program.body.params.index(lowered.arrays[at].data), effects.accumulated[lowered.arrays[at].data])
            for at in (self._numbered(effects.accumulated) if repeatable else ())
        ]

    def _link(self) -> None:
        self._library = toolchain.load(self._code, ["kernel"], addresses_of(self._subroutines))
        self._entry: int = self._library["kernel"]
        self._packer = struct.Struct(self._format)
        self._small: tuple[Sequence[int], bytes] = ((), b"")
        """The shape of the last launch that was too small to share, and its job."""

    def __getstate__(self) -> dict[str, Any]:
        of_this_process = ("_library", "_entry", "_packer", "_small", "_bases")
        return {name: value for name, value in vars(self).items() if name not in of_this_process}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._link()

    def launch(self, shape: Sequence[int], repeats: int, fields: list[Any], arrays: Sequence[array]) -> None:
        """Run a thread for each index in `shape`, `repeats` times over."""
        self._check(arrays)
        if self._prints and sys.stdout is not None:
            sys.stdout.flush()
        small_shape, job = self._small
        if shape == small_shape and repeats == 1:
            self._run(job, self._packer.pack(*shape, *fields))
            return
        chunks, worth = self._size_up(shape, repeats)
        if worth < 2 or self._in_order or (self._updated_in_place and self._may_collide(repeats, arrays)):
            job = pool.job(self._entry, chunks, chunks)
            if worth < 2 and repeats == 1:
                self._small = tuple(shape), job
            self._run(job, self._packer.pack(*shape, *fields))
        elif self._accumulated:
            self._run_partitioned(shape, fields, arrays, chunks, worth)
        else:
            threads = min(pool.thread_count(), worth)
            blocks = min(threads * BLOCKS_PER_THREAD, 4 * worth)
            job = pool.job(self._entry, chunks, -(-chunks // blocks), helpers=threads - 1)
            self._run(job, self._packer.pack(*shape, *fields))

    def repeater(self, shape: Sequence[int]) -> Callable[[list[Any], Sequence[array]], None]:
        """`launch`, for arrays like some that it has already checked."""
        chunks, worth = self._size_up(shape, 1)
        if worth >= 2 or self._prints:
            return partial(self.launch, shape, 1)
        pack, job = partial(self._packer.pack, *shape), pool.job(self._entry, chunks, chunks)
        return lambda fields, arrays: self._run(job, pack(*fields))

    def _size_up(self, shape: Sequence[int], repeats: int) -> tuple[int, int]:
        """How many chunks a launch has, and how many threads they are worth."""
        chunks = repeats * -(-shape[-1] // self._lanes) * (math.prod(shape[:-1]) if self.rank > 1 else 1)
        return chunks, chunks * min(self._chunk_work, WORK_PER_THREAD) // WORK_PER_THREAD

    def _run(self, job: bytes, arguments: bytes) -> None:
        fault = pool.run(job, arguments, self._stack_bytes)
        if fault is not None:
            raise self._fault_sites[fault[0]].error(fault[1:])

    def _partition_count(self, arrays: Sequence[array], chunks: int, worth: int) -> int:
        """This must not depend on the number of threads, or sums would."""
        targets = [arrays[at] for at, _, _ in self._accumulated]
        if not all(hasattr(target.dtype, "_scalar_") for target in targets):
            return 1
        if any(not arrays[at].is_contiguous or self._overlaps_another(at, arrays) for at, _, _ in self._accumulated):
            return 1
        size = sum(target._host.nbytes for target in targets) + CACHE_LINE
        # Clearing and merging a buffer costs about a unit of work for each byte.
        affordable = min(chunks * min(self._chunk_work, 2000) // (4 * size), MOST_PARTITION_BYTES // size)
        return 1 << max(min(MOST_PARTITIONS, worth, affordable), 1).bit_length() - 1

    def _run_partitioned(
        self, shape: Sequence[int], fields: list[Any], arrays: Sequence[array], chunks: int, worth: int
    ) -> None:
        """Each block accumulates into a buffer of its own, and the buffers are merged in order."""
        block_chunks = -(-chunks // self._partition_count(arrays, chunks, worth))
        blocks = -(-chunks // block_chunks)
        if blocks == 1:
            self._run(pool.job(self._entry, chunks, chunks), self._packer.pack(*shape, *fields))
            return
        buffers = [_private_buffers(arrays[at], combine, blocks - 1) for at, _, combine in self._accumulated]
        fields = list(fields)
        packed, starts = [self._packer.pack(*shape, *fields)], list(map(address_of, buffers))
        for block in range(blocks - 1):
            for (_, field, _), start, private in zip(self._accumulated, starts, buffers, strict=True):
                fields[field] = start + block * private.strides[0]
            packed.append(self._packer.pack(*shape, *fields))
        helpers = min(pool.thread_count(), blocks) - 1
        self._run(pool.job(self._entry, chunks, block_chunks, self._packer.size, helpers), b"".join(packed))
        for (at, _, combine), private in zip(self._accumulated, buffers, strict=True):
            _merge(arrays[at], combine, private)


def _as_scalars(target: array) -> HostArray:
    flat: HostArray = target._host.reshape(-1).view(target.dtype._scalar_._numpy_)
    return flat


def _private_buffers(target: array, combine: str, count: int) -> HostArray:
    flat = _as_scalars(target)
    padded = flat.size + 2 * CACHE_LINE // flat.itemsize
    buffers = allocate((count, padded), flat.dtype, zeroed=False)
    buffers.fill(identity_of(combine, target.dtype._scalar_))
    return buffers


def _merge(target: array, combine: str, buffers: HostArray) -> None:
    flat = _as_scalars(target)
    with np.errstate(all="ignore"):
        for buffer in buffers:
            _MERGES[combine](flat, buffer[: flat.size], out=flat)
