"""Runs a pure block on known numbers, for calls from plain Python and for constants."""

from __future__ import annotations

import re
from collections.abc import Sequence

from treadle.base.errors import CompileError, KernelError
from treadle.ir import program as ir
from treadle.ir.budget import Budget
from treadle.ir.codes import PURE, Code
from treadle.ir.folding import fold
from treadle.types.scalars import Number


class Evaluator:
    def __init__(self, budget: Budget | None) -> None:
        self._numbers: dict[ir.Value, Number] = {}
        self._budget = budget

    def _read(self, values: Sequence[ir.Value]) -> list[Number]:
        return [self._numbers[value] if value.constant is None else value.constant for value in values]

    def run(self, block: ir.Block, arguments: Sequence[Number]) -> list[Number]:
        self._numbers.update(zip(block.params, arguments, strict=True))
        if self._budget:
            self._budget.spend(len(block.ops) + len(block.yields) + 1, None)
        for op in block.ops:
            self._numbers.update(zip(op.results, self._results(op, self._read(op.args)), strict=True))
        return self._read(block.yields)

    def _results(self, op: ir.Op, args: list[Number]) -> list[Number]:
        if op.code in PURE and args:
            return [fold(op.code, op.results[0].type, op.args[0].type, args)]
        if op.code is Code.IF:
            return self.run(op.blocks[0 if args[0] else 1], ())
        if op.code is Code.LOOP:
            again: Number = True
            while again:
                again, *args = self.run(op.blocks[0], args)
            return args
        if op.code is Code.PRINT:
            print(re.sub(r"(%%)|(%[-+ #.\d]*)ll", r"\1\2", op.text) % tuple(args), end="")
            return []
        span = op.site.span if op.site else None
        if op.code is not Code.CHECK:
            raise CompileError(
                "thread indices and arrays can only be used in a launched kernel", span, "run it with wp.launch"
            )
        if not args[0]:
            raise KernelError(op.text.format(*args[1:]), span)
        return []
