"""A program whose threads run last first, as an adjoint's must where their order shows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from treadle.ir.codes import Code
from treadle.ir.copying import Copier
from treadle.ir.program import Block, Op, Program, Value
from treadle.types.scalars import int32


def reverse_threads(program: Program) -> Program:
    """The copy takes the launch's shape after the program's parameters."""
    return _ThreadReverser(program).build()


def reverse_lanes(program: Program, loops: Iterable[Op]) -> Program:
    """A copy of a block's program in which these `each` loops count down."""
    copy = _LaneReverser(program, loops).build()
    return replace(copy, body=replace(copy.body, params=program.body.params))


def _count_down(copier: Copier, index: Value, count: Value) -> None:
    last = copier.builder.apply(Code.SUB, count, copier.builder.constant(1, int32))
    copier.new[index] = copier.builder.apply(Code.SUB, last, copier.new[index])


class _ThreadReverser(Copier):
    def operation(self, op: Op) -> None:
        super().operation(op)
        if op.code is Code.TID:
            _count_down(self, op.results[0], self.shape[op.axis])


class _LaneReverser(Copier):
    def __init__(self, program: Program, loops: Iterable[Op]) -> None:
        super().__init__(program)
        self._counts = {loop.blocks[0]: loop.args for loop in loops}

    def block(self, block: Block) -> None:
        for index, count in zip(block.params, self.news(self._counts.get(block, ())), strict=False):
            _count_down(self, index, count)
        super().block(block)
