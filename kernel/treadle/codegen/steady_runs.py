"""Runs of whole vectors in which nothing unusual can happen.

Most indices are the thread's own plus something that is the same along the row, perhaps clamped or wrapped. One scalar
test then shows, for a whole run, that no clamp bites and that every such index is in range. A short kernel is emitted a
second time for those runs, with no masks and without those checks. Edges and tails take the general code.
"""

from __future__ import annotations

from dataclasses import replace

from treadle.codegen.lanes import Lanes
from treadle.ir import program as ir
from treadle.ir.codes import MEMORY, PURE, Code
from treadle.ir.program import Block, Op, Value
from treadle.types.scalars import int32, int64, integer_range


class SteadyRun:
    def __init__(self, block: Block, lane_axis: int) -> None:
        self._changing = {value for op in ir.walk(block) for value in op.results}
        self.rising: set[Value] = set()
        """Values that are one more for each thread of a run."""
        self.setup: list[Op] = []
        """The operations that give those, and the values that are fixed along a row."""
        self.accesses: list[Op] = []
        for op in ir.walk(block):
            if op.code in MEMORY and self._is_predictable(op):
                self.accesses.append(op)
            elif (op.code is Code.TID and op.axis == lane_axis) or self._keeps_rising(op):
                self.rising.add(op.results[0])
                self.setup.append(op)
            elif op.code in PURE and op.code is not Code.CALL and all(map(self._is_fixed, op.args)):
                self._changing.discard(op.results[0])
                self.setup.append(op)
        self.edges = [
            op for op in self.setup if op.code in (Code.MIN, Code.MAX, Code.REM) and op.results[0] in self.rising
        ]
        streams = any(axis.position in self.rising for op in self.accesses for axis in ir.axes_of(op))
        simple = all(op.code is Code.IF or not op.blocks for op in ir.walk(block))
        self.is_worthwhile = streams and simple

    def _is_fixed(self, value: Value) -> bool:
        return value not in self._changing

    def _keeps_rising(self, op: Op) -> bool:
        if op.code not in (Code.ADD, Code.SUB, Code.MIN, Code.MAX, Code.REM) or op.results[0].type is not int32:
            return False
        orders = [op.args] if op.code in (Code.SUB, Code.REM) else [op.args, op.args[::-1]]
        return any(one in self.rising and self._is_fixed(other) for one, other in orders)

    def _is_predictable(self, op: Op) -> bool:
        axes = ir.axes_of(op)
        layout = [op.args[0], *(value for axis in axes for value in (axis.extent, axis.stride))]
        return all(map(self._is_fixed, layout)) and all(
            axis.position in self.rising or (self._is_fixed(axis.position) and (axis.position.constant or 0) >= 0)
            for axis in axes
        )

    def holds(self, lanes: Lanes, length: str) -> str:
        """Whether a run of this many threads is steady, once `setup` has been computed for its first."""
        let, tests = lanes.text.let, {}

        def first(value: Value) -> str:
            return lanes.narrow.cast(lanes.scalar(value), value.type, int64)

        def last(value: Value) -> str:
            return (
                let(f"add i64 {first(value)}, {let(f'sub i64 {length}, 1')}") if value in self.rising else first(value)
            )

        def in_range(index: Value, extent: Value) -> None:
            if (index, extent) not in tests:
                above = let(f"icmp sge i64 {first(index)}, 0")
                tests[index, extent] = let(f"and i1 {above}, {let(f'icmp slt i64 {last(index)}, {first(extent)}')}")

        for op in self.edges:
            index, bound = op.args if op.args[0] in self.rising else op.args[::-1]
            in_range(index, Value(int32, integer_range(int32)[1]))
            if op.code is Code.REM:
                in_range(op.results[0], bound)
            else:
                low, high = (last(index), first(bound)) if op.code is Code.MIN else (first(bound), first(index))
                tests[op.results[0], index] = let(f"icmp sle i64 {low}, {high}")
        for op in self.accesses:
            for axis in ir.axes_of(op):
                in_range(axis.position, axis.extent)
        result = "true"
        for test in tests.values():
            result = let(f"and i1 {result}, {test}")
        return result

    def rewritten(self, block: Block, index: Value, distances: dict[Op, Value]) -> Block:
        """The block for steady runs, where each clamp or wrap is the thread's `index` plus its distance from that."""
        ops = []
        for op in block.ops:
            if op in distances:
                op = replace(op, code=Code.ADD, args=(index, distances[op]))
            elif op in self.accesses:
                op = replace(op, detail=replace(op.access, in_range=True))
            elif op.blocks:
                op = replace(op, blocks=[self.rewritten(inner, index, distances) for inner in op.blocks])
            ops.append(op)
        return Block(block.params, ops, block.yields)
