"""Which values of a cooperative kernel differ between the threads of a block, and which code they run in step."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from treadle.ir.codes import MEETINGS, PURE, WRITES, Code
from treadle.ir.passes import free_values
from treadle.ir.program import Block, Op, Value
from treadle.transforms.tiles.buffers import buffer_of, within

_OF_EACH_THREAD = frozenset({Code.LANE, Code.ATOMIC, Code.PRINT})


class Divergence:
    def __init__(self, body: Block) -> None:
        self.varying: set[Value] = set()
        self.shared: set[Op] = set()
        """Operations that are the same for all the threads, and so are done once."""
        self.in_step: set[Op] = set()
        """Branches and loops that the block goes through together, stopping between the parts inside."""
        self.masked: set[Op] = set()
        """Those of them in which some threads may sit idle."""
        self.inputs_of = cache(lambda op: free_values(Block(ops=[op])))
        self._codes_in = cache(lambda op: {inner.code for inner in within(op)})
        self._visit(body, divergent=False)

    def _visit(self, block: Block, divergent: bool) -> None:
        for op in block.ops:
            if op.code in MEETINGS:
                continue
            codes = self._codes_in(op)
            meets = not codes.isdisjoint(MEETINGS)
            alike = self.varying.isdisjoint(self.inputs_of(op)) and codes.isdisjoint(_OF_EACH_THREAD)
            for kind in (self.shared, self.in_step):
                kind.discard(op)
            if alike and not meets and (not divergent or op.code in PURE or op.code is Code.SCRATCH):
                self.shared.update(within(op))
                continue
            if op.code in (Code.IF, Code.LOOP):
                masked = self._visit_inside(op, divergent, agrees=Code.EACH in codes)
                if masked:
                    self.masked.add(op)
                if meets or (not masked and any(map(self._is_seen_by_all, within(op)))):
                    self.in_step.add(op)
                    continue
            self.varying.update(op.results)

    def _is_seen_by_all(self, op: Op) -> bool:
        return op.code in WRITES and (op in self.shared or buffer_of(op) is not None)

    def _visit_inside(self, op: Op, divergent: bool, agrees: bool) -> bool:
        """Gives whether threads may part ways. Where they must agree, that is checked when the kernel runs."""
        body = op.blocks[0]
        condition = op.args[0] if op.code is Code.IF else body.yields[0]
        flows: Sequence[Sequence[Value]] = (
            list(zip(op.results, *(block.yields for block in op.blocks), strict=True))
            if op.code is Code.IF
            else [
                *zip(body.params, op.args, body.yields[1:], strict=True),
                *zip(op.results, body.params, strict=True),
            ]
        )
        visited_with = -1
        while True:
            masked = divergent or (condition in self.varying and not agrees)
            self.varying.update(to for to, *sources in flows if masked or not self.varying.isdisjoint(sources))
            if visited_with == len(self.varying):
                return masked
            visited_with = len(self.varying)
            for block in op.blocks:
                self._visit(block, masked)
