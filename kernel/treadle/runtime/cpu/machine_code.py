"""A program as machine code, and the ways to share one run of it between cores."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from treadle.base.errors import KernelError
from treadle.codegen import toolchain
from treadle.codegen.cpu_blocks import CpuBlockEmitter, work_of
from treadle.codegen.cpu_entry import CpuEmitter, argument_format
from treadle.codegen.lanes import CodeOptions
from treadle.codegen.subroutines import addresses_of, subroutine_code
from treadle.codegen.widths import stack_bytes
from treadle.ir import program as ir
from treadle.ir.codes import Code
from treadle.runtime.cpu import pool
from treadle.runtime.faults import FaultSite

WORK_PER_THREAD = 30_000
"""About what waking a thread costs, in the units of `ir.cost`."""
BLOCKS_PER_THREAD = 32
PASSES_OF_A_LOOP = 200
"""A guess, for deciding whether a launch is worth sharing."""
PASSES_OF_A_BLOCK_LOOP = 32

Runner: TypeAlias = Callable[[list[Any], Sequence[Any]], None]
"""It takes a launch's fields, and the arrays that must live until it ends."""


def chunk_work(program: ir.Program) -> int:
    """About the cycles that one vector of threads takes."""
    has_loops = any(op.code is Code.LOOP for op in ir.walk(program.body))
    return (ir.cost(program.body) + 4) * (PASSES_OF_A_LOOP if has_loops else 1)


class CpuCode:
    """A launch is cut into chunks: vectors of threads along its last axis, or blocks of cooperating threads."""

    def __init__(self, program: ir.Program, processor: toolchain.Processor, options: CodeOptions) -> None:
        emitter = (CpuBlockEmitter if program.block_dim else CpuEmitter)(program, options)
        self._code = toolchain.machine_code(emitter.emit(), processor)
        self._subroutines = [subroutine_code(*each, processor) for each in emitter.called]
        self._format = argument_format(program) + "0q"
        self._link()
        self._fault_sites = list(map(FaultSite.of, emitter.fault_sites))
        self._stack_bytes = stack_bytes(emitter.program, options.lanes)
        self.lanes, self._chunk_size, self.chunk_work = options.lanes, emitter.chunk_size, chunk_work(program)
        if program.block_dim:
            self.chunk_work = work_of(emitter.program.body, options.lanes, PASSES_OF_A_BLOCK_LOOP) + 4

    def _link(self) -> None:
        self._library = toolchain.load(self._code, ["kernel"], addresses_of(self._subroutines))
        self._entry: int = self._library["kernel"]
        self._packer = struct.Struct(self._format)
        self._small: tuple[Sequence[int], bytes, Callable[..., bytes]] = ((), b"", bytes)
        """The shape of the last launch that was too small to share, its job, and what packs its fields."""

    def __getstate__(self) -> dict[str, Any]:
        of_this_process = ("_library", "_entry", "_packer", "_small")
        return {name: value for name, value in vars(self).items() if name not in of_this_process}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._link()

    def size_up(self, shape: Sequence[int], repeats: int = 1) -> tuple[int, int]:
        """How many chunks a launch has, and how many cores they are worth."""
        chunks = repeats * -(-shape[-1] // self._chunk_size) * math.prod(shape[:-1])
        return chunks, chunks * min(self.chunk_work, WORK_PER_THREAD) // WORK_PER_THREAD

    def run(self, shape: Sequence[int], fields: Sequence[Any], repeats: int = 1) -> None:
        """On as many cores as it is worth."""
        small_shape, job, pack = self._small
        if shape != small_shape or repeats != 1:
            chunks, worth = self.size_up(shape, repeats)
            threads = max(min(pool.thread_count(), worth), 1)
            blocks = min(threads * BLOCKS_PER_THREAD, 4 * worth) if worth >= 2 else 1
            job = pool.job(self._entry, chunks, -(-chunks // blocks), helpers=threads - 1)
            pack = partial(self._packer.pack, *shape)
            if worth < 2 and repeats == 1:
                self._small = tuple(shape), job, pack
        if fault := pool.run(job, pack(*fields), self._stack_bytes):
            raise self._error(fault)

    def run_alone(self, shape: Sequence[int], fields: Sequence[Any], repeats: int = 1) -> None:
        """On one core, chunk after chunk."""
        chunks = self.size_up(shape, repeats)[0]
        self._run(pool.job(self._entry, chunks, chunks), self._packer.pack(*shape, *fields))

    def run_in_parts(
        self, shape: Sequence[int], fields_of_parts: Sequence[Sequence[Any]], part_chunks: int, repeats: int = 1
    ) -> None:
        """In runs of `part_chunks` chunks, each with arguments of its own."""
        helpers = min(pool.thread_count(), len(fields_of_parts)) - 1
        job = pool.job(self._entry, self.size_up(shape, repeats)[0], part_chunks, self._packer.size, helpers)
        self._run(job, b"".join(self._packer.pack(*shape, *fields) for fields in fields_of_parts))

    def runner(self, shape: Sequence[int]) -> Runner:
        """`run_alone`, made ready for one shape."""
        chunks = self.size_up(shape)[0]
        pack, job = partial(self._packer.pack, *shape), pool.job(self._entry, chunks, chunks)

        def run(fields: list[Any], arrays: Sequence[Any]) -> None:
            if fault := pool.run(job, pack(*fields), self._stack_bytes):
                raise self._error(fault)

        return run

    def _run(self, job: bytes, arguments: bytes) -> None:
        if fault := pool.run(job, arguments, self._stack_bytes):
            raise self._error(fault)

    def _error(self, fault: Sequence[int]) -> KernelError:
        return self._fault_sites[fault[0]].error(fault[1:])
