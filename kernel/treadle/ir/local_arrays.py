"""Turns the arrays that a thread makes for itself into plain values, before any other pass sees the program.

Each has a made-up address, so its views work as any array's do. An index that is only known when the kernel runs
chooses among the elements that it may reach.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NoReturn

from treadle.base.errors import CompileError
from treadle.ir import program as ir
from treadle.ir.builder import Builder
from treadle.ir.codes import MEMORY, PURE, WRITES, Code
from treadle.ir.passes import sources_of
from treadle.ir.program import Block, Op, Value
from treadle.types.scalars import ScalarType, int32, uint64

_FIRST_ADDRESS = 1 << 62
"""No memory lies here. The low 32 bits are a byte's place among all the local arrays."""

Cells = dict[int, Value]
"""What lies at each such place."""


def promote_local_arrays(body: Block) -> None:
    arrays = [op for op in ir.walk(body) if op.code is Code.LOCAL]
    if arrays:
        promoter = _Promoter(arrays)
        promoter.survey(body)
        promoter.rewrite(body, promoter.zeros)


def _refuse(op: Op, problem: str) -> NoReturn:
    raise CompileError(f"a local array {problem}", op.site and op.site.span, "use a vector, or pass an array in")


class _Promoter:
    def __init__(self, arrays: Sequence[Op]) -> None:
        self.builder, self.renamed = Builder(), dict[Value, Value]()
        self.starts: dict[Op, int] = {}
        self.kinds: dict[Op, dict[int, ScalarType]] = {}
        start = 0
        for op in arrays:
            scalars, offsets, size = op.local
            self.starts[op], self.kinds[op] = (
                start,
                {start + at: kind for at, kind in zip(offsets, scalars, strict=True)},
            )
            start += size
        self.zeros = {at: self.builder.constant(0, kind) for op in arrays for at, kind in self.kinds[op].items()}
        self.reached: dict[Op, list[Op]] = {}

    def arrays_at(self, address: Value) -> tuple[list[Op], bool]:
        """The local arrays that a value may point into, and whether it may point to memory as well."""
        found, elsewhere, seen, pending = [], False, set(), [address]
        while pending:
            value = pending.pop()
            if value in seen or value.constant is not None or value.type is not uint64:
                continue
            seen.add(value)
            if value.op is None or value.op.code in (Code.LOAD, Code.SCRATCH):
                elsewhere = True
            elif value.op.code is Code.LOCAL:
                found.append(value.op)
            else:
                pending += sources_of(value)
        return sorted(found, key=self.starts.__getitem__), elsewhere

    def survey(self, body: Block) -> None:
        """Find what each access reaches, while the program is still whole."""
        for op in ir.walk(body):
            if op.code in WRITES and any(self.arrays_at(each)[0] for each in ir.written_values(op)):
                _refuse(op, "cannot be stored in another array")
            if op.code in (Code.CUSTOM, Code.REPLAYED):
                if any(self.arrays_at(each)[0] for each in (*op.args, *op.blocks[0].yields)):
                    _refuse(op, "cannot pass to or from a function that has its own gradient or replay")
            elif op.code in MEMORY:
                arrays, elsewhere = self.arrays_at(op.args[0])
                if arrays and elsewhere:
                    _refuse(op, "cannot share a variable with an array that is passed in")
                if arrays:
                    self.reached[op] = arrays

    def news(self, values: Sequence[Value]) -> list[Value]:
        return [self.renamed.get(value, value) for value in values]

    def written_in(self, op: Op) -> list[int]:
        arrays = {
            array
            for inner in ir.walk(Block(ops=[op]))
            for array in ([inner] if inner.code is Code.LOCAL else self.reached.get(inner, ()))
            if inner.code is Code.LOCAL or inner.code in WRITES
        }
        return sorted(at for array in arrays for at in self.kinds[array])

    def rewrite(self, block: Block, cells: Cells) -> Cells:
        cells, ops, block.ops = dict(cells), block.ops, []
        with self.builder.inside(block):
            for op in ops:
                self.builder.site = op.site
                self.renamed.update(zip(op.results, self.operation(op, cells), strict=True))
        block.yields = self.news(block.yields)
        return cells

    def operation(self, op: Op, cells: Cells) -> Sequence[Value]:
        builder, args = self.builder, self.news(op.args)
        if op.code is Code.LOCAL:
            cells.update({at: self.zeros[at] for at in self.kinds[op]})
            return [builder.constant(_FIRST_ADDRESS + self.starts[op], uint64)]
        if op.code in PURE and op.code is not Code.CALL and args != list(op.args):
            return [builder.apply(op.code, *args, to=op.results[0].type)]
        op.args = args
        if op in self.reached:
            return self.access(op, cells)
        results, changing = op.results, self.written_in(op) if op.blocks else []
        if op.code is Code.LOOP:
            (body,) = op.blocks
            params = [Value(cells[at].type, None, op) for at in changing]
            op.args, body.params = [*args, *(cells[at] for at in changing)], [*body.params, *params]
            last = self.rewrite(body, cells | dict(zip(changing, params, strict=True)))
            body.yields += [last[at] for at in changing]
        elif op.code is Code.IF:
            sides = [self.rewrite(side, cells) for side in op.blocks]
            changing = [at for at in changing if sides[0][at] is not sides[1][at] or sides[0][at] is not cells[at]]
            for block, side in zip(op.blocks, sides, strict=True):
                block.yields += [side[at] for at in changing]
        else:
            own = {at for inner in ir.walk(Block(ops=[op])) for at in self.kinds.get(inner, ())} if changing else ()
            if any(at not in own for at in changing):
                _refuse(op, "cannot be changed by a tile operation")
            changing = []
            for block in op.blocks:
                self.rewrite(block, cells)
        cells.update({at: Value(cells[at].type, None, op) for at in changing})
        op.results = [*results, *(cells[at] for at in changing)]
        builder.block.ops.append(op)
        return results

    def place_of(self, op: Op) -> tuple[Value, int, int]:
        """The element's place; one that it may have; and a step between those that it may have, or 0."""
        builder, apply = self.builder, self.builder.apply
        place = builder.cast(op.args[0], int32)
        some, step = (0, 1) if place.constant is None else (int(place.constant), 0)
        for index, extent, stride in ir.axes_of(op):
            zero, size = builder.constant(0, index.type), builder.cast(extent, index.type)
            wrapped = apply(Code.SELECT, apply(Code.LT, index, zero), apply(Code.ADD, index, size), index)
            inside = apply(Code.AND, apply(Code.LE, zero, wrapped), apply(Code.LT, wrapped, size))
            message = "index {} is out of range for a local array, which has {} elements on that axis"
            builder.check(inside, message, index, extent)
            moved = apply(Code.MUL, builder.cast(wrapped, int32), builder.cast(stride, int32))
            place = apply(Code.ADD, place, moved)
            if moved.constant is None:
                step = math.gcd(step, int(stride.constant or 1))
            else:
                some += int(moved.constant)
        return place, some, step

    def access(self, op: Op, cells: Cells) -> Sequence[Value]:
        builder, apply = self.builder, self.builder.apply
        place, some, step = self.place_of(op)
        if op.code is Code.ADDRESS:
            return [apply(Code.ADD, builder.constant(_FIRST_ADDRESS, uint64), builder.cast(place, uint64))]
        given, count, olds = ir.written_values(op), len(op.access.offsets), []
        for number, offset in enumerate(op.access.offsets):
            kind = (op.results or given)[number].type
            fitting = [at for array in self.reached[op] for at, each in self.kinds[array].items() if each is kind]
            if not fitting:
                _refuse(op, "cannot be read as another type of number")
            choices = {
                at: apply(Code.EQ, place, builder.constant(at - offset, int32))
                for at in fitting
                if ((at - offset - some) % step if step else at - offset - some) == 0
            }
            old = builder.constant(0, kind)
            for at, chosen in choices.items() if op.results else ():
                old = apply(Code.SELECT, chosen, cells[at], old)
            olds.append(old)
            if given:
                new = self.combined(op, old, given[number::count])
                cells.update({at: apply(Code.SELECT, chosen, new, cells[at]) for at, chosen in choices.items()})
        return olds[: len(op.results)]

    def combined(self, op: Op, old: Value, given: Sequence[Value]) -> Value:
        apply = self.builder.apply
        if op.code is Code.STORE or op.combine is Code.EXCHANGE:
            return given[0]
        if op.combine is Code.SWAP_IF:
            return apply(Code.SELECT, apply(Code.EQ, old, given[0]), given[1], old)
        return apply(op.combine, old, given[0])
