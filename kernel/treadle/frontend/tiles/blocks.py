"""How the threads of a launch fall into blocks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from treadle.base.errors import LaunchError
from treadle.frontend.tiles.storage import compute, integer
from treadle.ir.builder import Builder
from treadle.ir.codes import Code
from treadle.ir.program import Op, Value
from treadle.types.layout import LONGEST_AXIS
from treadle.types.scalars import int32, int64

DEFAULT_BLOCK_DIM = 256
MOST_BLOCK_DIM = 1024


def check_block_dim(block_dim: object) -> int:
    if (
        isinstance(block_dim, bool)
        or not hasattr(block_dim, "__index__")
        or not 1 <= block_dim.__index__() <= MOST_BLOCK_DIM
    ):
        raise LaunchError(f"block_dim is a whole number from 1 to {MOST_BLOCK_DIM}, not {block_dim!r}")
    return int(block_dim.__index__())


class BlockLayout(NamedTuple):
    """A block is `block_dim` threads that are consecutive in the launch, whose last axis runs fastest."""

    block_dim: int
    axes: int
    tiled: bool
    """The last axis is exactly one block. If not, the launch's size on each axis is passed as a parameter."""

    @classmethod
    def of(cls, shape: Sequence[int], block_dim: int) -> BlockLayout:
        return cls(block_dim, len(shape), len(shape) > 1 and shape[-1] == block_dim)

    @property
    def rank(self) -> int:
        """How many axes the grid of blocks has."""
        return self.axes - 1 if self.tiled else 1

    def grid(self, shape: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The number of blocks on each axis, and the parameters."""
        if self.tiled:
            return shape[:-1], ()
        blocks = -(-math.prod(shape) // self.block_dim)
        if blocks > LONGEST_AXIS:
            raise LaunchError(f"a launch may have {LONGEST_AXIS:,} blocks, not {blocks:,}; use launch_tiled")
        return (blocks,), shape

    def parameters(self) -> list[Value]:
        return [] if self.tiled else [Value(int32) for _ in range(self.axes)]

    def _first_thread(self, builder: Builder) -> Value:
        (block,) = builder.append(Op(Code.TID, (), builder.site, 0), [int32])
        return builder.apply(Code.MUL, builder.cast(block, int64), builder.constant(self.block_dim, int64))

    def thread_count(self, builder: Builder, sizes: Sequence[Value]) -> Value:
        """The last block may be short."""
        if self.tiled:
            return integer(builder, self.block_dim)
        total = builder.constant(1, int64)
        for size in sizes:
            total = builder.apply(Code.MUL, total, builder.cast(size, int64))
        left = builder.apply(Code.SUB, total, self._first_thread(builder))
        return builder.cast(builder.apply(Code.MIN, left, builder.constant(self.block_dim, int64)), int32)

    def thread_indices(self, builder: Builder, sizes: Sequence[Value], lane: Value) -> list[Value]:
        if self.tiled:
            return [*(builder.append(Op(Code.TID, (), None, axis), [int32])[0] for axis in range(self.rank)), lane]
        first = self._first_thread(builder)
        if self.axes == 1:
            return [compute(builder, Code.ADD, builder.cast(first, int32), lane)]
        rest, indices = builder.apply(Code.ADD, first, builder.cast(lane, int64)), list[Value]()
        for size in sizes[:0:-1]:
            indices.insert(0, builder.apply(Code.REM, rest, builder.cast(size, int64)))
            rest = builder.apply(Code.DIV, rest, builder.cast(size, int64))
        return [builder.cast(index, int32) for index in (rest, *indices)]
