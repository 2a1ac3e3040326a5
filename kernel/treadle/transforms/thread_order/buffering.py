"""A kernel in two halves: one for every core, and one that touches the shared arrays and so runs in order.

The first leaves what the second needs in a buffer, with a column for each value and a row for each thread.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from treadle.frontend.lowering import LoweredKernel
from treadle.ir import program as ir
from treadle.ir.builder import Builder, bounded_nesting
from treadle.ir.codes import Code
from treadle.ir.copying import Copier
from treadle.ir.passes import free_values
from treadle.ir.program import Access, Axis, Block, Op, Program, Value
from treadle.transforms.thread_order.sharing import accesses_by_array
from treadle.types.scalars import int32, int64, uint64


class Halves(NamedTuple):
    """Each takes the kernel's parameters, the launch's shape, the number of rows, and the address of each column."""

    early: Program
    late: Program
    column_bytes: tuple[int, ...]


def split_in_halves(lowered: LoweredKernel, shared: Iterable[int]) -> Halves:
    with bounded_nesting(Builder()):
        late = _Late(lowered, shared)
    columns = [
        value for value in late.inputs if value.op and value.op.code is not Code.TID and value not in late.values
    ]
    early, rest = (half(lowered.program, late, columns).build() for half in (_EarlyHalf, _LateHalf))
    return Halves(early, rest, tuple(max(value.type._bits_ // 8, 1) for value in columns))


class _Late:
    """What must wait for the threads before. A branch that need not is in both halves, and a loop is in one."""

    def __init__(self, lowered: LoweredKernel, shared: Iterable[int]) -> None:
        self.ops: set[Op] = set()
        self.branches: set[Op] = set()
        self.values: set[Value] = set()
        self.inputs: dict[Value, None] = {}
        accesses = accesses_by_array(lowered.arrays, lowered.program.body)
        self._written = [set(ops) for ops in accesses.values() if any(op.code is not Code.LOAD for op in ops)]
        self._waiting = {op for at in shared for op in accesses[at]}
        self._visit(lowered.program.body)

    def _need(self, values: Iterable[Value]) -> None:
        self.inputs.update(dict.fromkeys(values))

    def _visit(self, block: Block) -> bool:
        count = len(self.ops)
        for op in block.ops:
            if op.code is Code.IF and op.args[0] not in self.values:
                self._branch(op)
                continue
            inputs = free_values(alone := Block(ops=[op]))
            inside = set(ir.walk(alone))
            if not (self.values.isdisjoint(inputs) and self._waiting.isdisjoint(inside)):
                self.ops.add(op)
                self.values.update(op.results)
                self._need(inputs)
                # A thread's later accesses to its own elements must still follow this one.
                self._waiting.update(*(ops for ops in self._written if not ops.isdisjoint(inside)))
        return len(self.ops) > count

    def _branch(self, op: Op) -> None:
        has_late_ops = [self._visit(inner) for inner in op.blocks]
        slots = zip(op.results, *(inner.yields for inner in op.blocks), strict=True)
        late_slots = [slot for slot in slots if not self.values.isdisjoint(slot)]
        for result, *sides in late_slots:
            self.values.add(result)
            self._need(sides)
        if any(has_late_ops) or late_slots:
            self.branches.add(op)
            self._need(op.args)


class _Half(Copier):
    def __init__(self, program: Program, late: _Late, columns: list[Value]) -> None:
        super().__init__(program)
        self.late, self.rows = late, Value(int32)
        self.columns = {value: Value(uint64) for value in columns}
        self.extra_params = [self.rows, *self.columns.values()]

    def cell(self, value: Value) -> tuple[Access, Value, list[Axis]]:
        stride = self.builder.constant(max(value.type._bits_ // 8, 1), int64)
        access = Access("the buffered values", 1, 1, (0,), whole=True)
        return access, self.columns[value], [Axis(self.thread_number(), self.rows, stride)]


class _EarlyHalf(_Half):
    def operation(self, op: Op) -> None:
        self.left_out = self.late.values
        if op not in self.late.ops:
            super().operation(op)
            for value in filter(self.columns.__contains__, op.results):
                self.builder.memory(Code.STORE, *self.cell(value), [self.new[value]])


class _LateHalf(_Half):
    def __init__(self, program: Program, late: _Late, columns: list[Value]) -> None:
        super().__init__(program, late, columns)
        self.left_out = {value for op in late.branches for value in op.results} - late.values
        self._whole = {each for op in late.ops for each in ir.walk(Block(ops=[op]))}

    def operation(self, op: Op) -> None:
        if op in self._whole or op in self.late.branches or op.code is Code.TID:
            super().operation(op)
        for value in filter(self.columns.__contains__, op.results):
            (self.new[value],) = self.builder.memory(Code.LOAD, *self.cell(value), (), [value.type])
