"""A program as machine code, and the ways to share one run of it between cores."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from treadle.codegen.cpu_blocks import CpuBlockEmitter, work_of
from treadle.codegen.cpu_entry import argument_format
from treadle.codegen.lanes import CodeOptions
from treadle.codegen.toolchain import Processor
from treadle.codegen.widths import stack_bytes
from treadle.ir import program as ir
from treadle.runtime.cpu import pool
from treadle.runtime.cpu.tiers import TieredCode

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
    return (ir.cost(program.body) + 4) * (PASSES_OF_A_LOOP if ir.has_loops(program.body) else 1)


class CpuCode:
    """A launch is cut into chunks: vectors of threads along its last axis, or blocks of cooperating threads."""

    def __init__(self, program: ir.Program, processor: Processor, options: CodeOptions) -> None:
        """No machine code is made until a launch shows which kind is best."""
        self.lanes, self._format = options.lanes, argument_format(program) + "0q"
        if program.block_dim:
            emitted = CpuBlockEmitter(program, options).program
            self._chunk_size, self.chunk_work = 1, work_of(emitted.body, options.lanes, PASSES_OF_A_BLOCK_LOOP) + 4
        else:
            emitted, self._chunk_size, self.chunk_work = program, options.lanes, chunk_work(program)
        self.stack_bytes = stack_bytes(emitted, options.lanes)
        self.tiers = TieredCode(program, processor, options, self._chunk_size, self.chunk_work)
        self._reset()

    def _reset(self) -> None:
        self._packer = struct.Struct(self._format)
        self._small: tuple[Sequence[int], bytes, Callable[..., bytes]] = ((), b"", bytes)
        """The shape of the last launch that was too small to share, its job, and what packs its fields."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_packer", "_small")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reset()

    def size_up(self, shape: Sequence[int], repeats: int = 1) -> tuple[int, int]:
        """How many chunks a launch has, and how many cores they are worth."""
        chunks = repeats * -(-shape[-1] // self._chunk_size) * math.prod(shape[:-1])
        return chunks, chunks * min(self.chunk_work, WORK_PER_THREAD) // WORK_PER_THREAD

    def run(self, shape: Sequence[int], fields: Sequence[Any], repeats: int = 1) -> None:
        """On as many cores as it is worth."""
        small_shape, job, pack = self._small
        if shape == small_shape and repeats == 1:
            if fault := pool.run(job, pack(*fields), self.stack_bytes):
                raise self.tiers.error(fault)
            return
        chunks, worth = self.size_up(shape, repeats)
        threads = max(min(pool.thread_count(), worth), 1)
        blocks = min(threads * BLOCKS_PER_THREAD, 4 * worth) if worth >= 2 else 1
        self._run(self._packer.pack(*shape, *fields), chunks, -(-chunks // blocks), helpers=threads - 1)
        if worth < 2 and repeats == 1 and self.tiers.entry:
            self._small = tuple(shape), pool.job(self.tiers.entry, chunks, chunks), partial(self._packer.pack, *shape)

    def packed(self, shape: Sequence[int], fields: Sequence[Any]) -> bytes:
        """The arguments as the machine code takes them."""
        return self._packer.pack(*shape, *fields)

    def run_alone(self, shape: Sequence[int], fields: Sequence[Any], repeats: int = 1) -> None:
        """On one core, chunk after chunk."""
        chunks = self.size_up(shape, repeats)[0]
        self._run(self._packer.pack(*shape, *fields), chunks, chunks)

    def run_in_parts(
        self, shape: Sequence[int], fields_of_parts: Sequence[Sequence[Any]], part_chunks: int, repeats: int = 1
    ) -> None:
        """In runs of `part_chunks` chunks, each with arguments of its own."""
        helpers = min(pool.thread_count(), len(fields_of_parts)) - 1
        arguments = b"".join(self._packer.pack(*shape, *fields) for fields in fields_of_parts)
        self._run(arguments, self.size_up(shape, repeats)[0], part_chunks, self._packer.size, helpers)

    def runner(self, shape: Sequence[int]) -> Runner:
        """`run_alone`, made ready for one shape."""
        chunks = self.size_up(shape)[0]
        pack, job = partial(self._packer.pack, *shape), b""

        def run(fields: list[Any], arrays: Sequence[Any]) -> None:
            nonlocal job
            if not job:
                self._run(pack(*fields), chunks, chunks)
                job = pool.job(self.tiers.entry, chunks, chunks) if self.tiers.entry else b""
            elif fault := pool.run(job, pack(*fields), self.stack_bytes):
                raise self.tiers.error(fault)

        return run

    def _run(self, arguments: bytes, chunks: int, block_chunks: int, stride: int = 0, helpers: int = 0) -> None:
        def run_from(entry: int) -> Sequence[int] | None:
            return pool.run(pool.job(entry, chunks, block_chunks, stride, helpers), arguments, self.stack_bytes)

        tiers = self.tiers
        if fault := run_from(tiers.entry) if tiers.entry else tiers.run(chunks, helpers + 1, run_from):
            raise tiers.error(fault)
