"""From the code of one thread to the code of a whole block.

What all threads agree on is done once. The rest is gathered into regions, each an `each` over the block's threads,
which end wherever threads must meet. A thread's values pass from one region to the next through scratch memory.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from treadle.base.errors import CompileError
from treadle.frontend.tiles.storage import Tile, each, new_tile, when
from treadle.ir import program as ir
from treadle.ir.builder import Builder
from treadle.ir.codes import MEETINGS, PURE, Code
from treadle.ir.program import Block, Op, Value
from treadle.transforms.tiles.buffers import reads_of, within, writes_of
from treadle.transforms.tiles.divergence import Divergence
from treadle.types import scalars

LONGEST_RECOMPUTED = 12
"""A chain of integer operations on the thread's number is redone in each region, where it is seen to be linear."""
DISAGREEMENT = "the threads of a block must all reach this tile operation or none, and give it the same arguments"

Lookup = Callable[[Value], Value]
Moves = Sequence[tuple[Tile, Value]]


def _clone(op: Op, outer: Lookup, known: dict[Value, Value]) -> Op:
    def new(values: Iterable[Value]) -> list[Value]:
        return [value if value.constant is not None else known.get(value) or outer(value) for value in values]

    def define(values: Sequence[Value]) -> list[Value]:
        known.update({value: Value(value.type, None, copy if value.op else None) for value in values})
        return new(values)

    copy = Op(op.code, new(op.args), op.site, op.detail)
    copy.blocks = [
        Block(define(block.params), [_clone(inner, outer, known) for inner in block.ops], new(block.yields))
        for block in op.blocks
    ]
    copy.results = define(op.results)
    return copy


def _uses(ops: Iterable[Op]) -> Counter[Value]:
    return Counter(
        value
        for op in ops
        for inner in within(op)
        for values in (inner.args, *(block.yields for block in inner.blocks))
        for value in values
    )


def split_into_regions(body: Block, block_dim: int, count_threads: Callable[[Builder], Value]) -> Block:
    builder = Builder()
    builder.block.params = body.params
    splitter = _Splitter(builder, body, block_dim, count_threads(builder))
    splitter.run(body)
    return builder.block


class _Splitter:
    def __init__(self, builder: Builder, body: Block, block_dim: int, threads: Value) -> None:
        self.builder, self.block_dim, self.threads = builder, block_dim, threads
        self.facts, self.uses = Divergence(body), _uses(body.ops)
        self.common = {param: param for param in body.params}
        self.kept: dict[Value, Tile] = {}
        self.recomputed: dict[Value, int] = {}
        self.guard: Tile | None = None
        """Which threads take part, unless all do."""
        self.pending: list[Op] = []
        self.read: set[Value | None] = set()
        self.written: set[Value | None] = set()

    def run(self, block: Block, moves: Moves = ()) -> None:
        """Split a block, and then have each thread keep these values."""
        for op in block.ops:
            self.builder.site = op.site or self.builder.site
            if op.code in MEETINGS or op in self.facts.in_step:
                self._flush()
                if op.blocks:
                    {Code.EACH: self._each, Code.IF: self._if, Code.LOOP: self._loop}[op.code](op)
            elif op in self.facts.shared:
                if self._conflicts(op):
                    self._flush()
                self.builder.block.ops.append(_clone(op, self.common.__getitem__, self.common))
                self.builder.forget_memory()
            elif not self._can_recompute(op):
                self._gather(op)
        self._flush(moves)

    def _conflicts(self, op: Op) -> set[Value | None]:
        return set() if op.code in PURE else reads_of(op) & self.written | writes_of(op) & (self.read | self.written)

    def _can_recompute(self, op: Op) -> bool:
        if op.code is not Code.LANE and (
            op.code not in PURE or len(op.results) != 1 or op.results[0].type._kind_ == "f"
        ):
            return False
        lengths = [self.recomputed.get(arg, LONGEST_RECOMPUTED) for arg in op.args if arg in self.facts.varying]
        if max(lengths, default=0) < LONGEST_RECOMPUTED:
            self.recomputed[op.results[0]] = max(lengths, default=0) + 1
        return op.results[0] in self.recomputed

    def _gather(self, op: Op) -> None:
        if any(inner.code in MEETINGS for inner in within(op)):
            raise CompileError(
                "a function with its own gradient or replay cannot use tile operations", op.site and op.site.span
            )
        if self._conflicts(op) - {None}:
            self._flush()
        self.pending.append(op)
        self.read |= reads_of(op)
        self.written |= writes_of(op)

    def _column(self, kind: scalars.ScalarType) -> Tile:
        return new_tile(self.builder, kind, [self.block_dim])

    def _region(self, work: Callable[[Lookup, dict[Value, Value], Value], None], guarded: bool = True) -> None:
        builder, known = self.builder, dict[Value, Value]()

        def find(value: Value) -> Value:
            if value.constant is not None or value not in self.facts.varying:
                return self.common.get(value, value)
            if value in known:
                return known[value]
            if value not in self.recomputed:
                known[value] = self.kept[value].load(builder, [lane])[0]
            elif value.op is None or value.op.code is Code.LANE:
                known[value] = lane
            else:
                builder.block.ops.append(_clone(value.op, find, known))
            return known[value]

        with each(builder, [self.threads]) as (lane,):
            taking_part = self.guard.load(builder, [lane])[0] if self.guard and guarded else builder.true
            when(builder, taking_part, lambda: work(find, known, lane))

    def _flush(self, moves: Moves = ()) -> None:
        builder, ops, inside = self.builder, self.pending, _uses(self.pending)
        if not ops and not moves:
            return
        leaving = {
            value: self._column(value.type) for op in ops for value in op.results if inside[value] < self.uses[value]
        }

        def work(find: Lookup, known: dict[Value, Value], lane: Value) -> None:
            for op in ops:
                copy = _clone(op, find, known)
                builder.block.ops.append(copy)
            stores = [(column, find(value)) for column, value in (*moves, *zip(leaving.values(), leaving, strict=True))]
            for column, value in stores:
                column.store(builder, [lane], [value])

        self._region(work)
        self.kept.update(leaving)
        self.pending, self.read, self.written = [], set(), set()

    def _agreed(self, value: Value) -> Value:
        """A value that must be the same in every thread."""
        if value not in self.facts.varying:
            return self.common.get(value, value)
        column = self._column(value.type)
        self._flush([(column, value)])
        return self._first_of(column)

    def _first_of(self, column: Tile) -> Value:
        builder, apply = self.builder, self.builder.apply
        (first,) = column.load(builder, [0])
        with each(builder, [self.threads]) as (lane,):
            (own,) = column.load(builder, [lane])
            both_nan = apply(Code.AND, apply(Code.NE, own, own), apply(Code.NE, first, first))
            builder.check(apply(Code.OR, apply(Code.EQ, own, first), both_nan), DISAGREEMENT)
        return first

    def _each(self, op: Op) -> None:
        if any(inner.code in MEETINGS for inner in ir.walk(op.blocks[0])):
            raise CompileError("a function that is applied to each element cannot use tiles", op.site and op.site.span)
        agreed = {value: self._agreed(value) for value in self.facts.inputs_of(op)}
        self.builder.block.ops.append(_clone(op, agreed.__getitem__, {}))
        self.builder.forget_memory()

    def _slots(self, values: Sequence[Value]) -> tuple[dict[int, Tile], list[int]]:
        """A column for each of these values that varies, and the places of the others."""
        columns = {at: self._column(value.type) for at, value in enumerate(values) if value in self.facts.varying}
        self.kept.update({values[at]: column for at, column in columns.items()})
        return columns, [at for at in range(len(values)) if at not in columns]

    def _mask(self, condition: Value, wanted: bool = True) -> Tile:
        """The threads that take part now, and for which `condition` is as wanted."""
        builder, mask = self.builder, self._column(scalars.bool)

        def work(find: Lookup, known: dict[Value, Value], lane: Value) -> None:
            holds = find(condition) if wanted else builder.negate(find(condition))
            inside = self.guard.load(builder, [lane])[0] if self.guard else builder.true
            mask.store(builder, [lane], [builder.apply(Code.AND, inside, holds)])

        self._region(work, guarded=False)
        return mask

    def _if(self, op: Op) -> None:
        builder, outer = self.builder, self.guard
        columns, common = self._slots(op.results)

        def side(block: Block) -> list[Value]:
            self.run(block, [(column, block.yields[at]) for at, column in columns.items()])
            return [self._agreed(block.yields[at]) for at in common]

        if op in self.facts.masked:
            for block, self.guard in zip(op.blocks, [self._mask(op.args[0], x) for x in (True, False)], strict=True):
                side(block)
            self.guard = outer
            return
        results = when(builder, self._agreed(op.args[0]), lambda: side(op.blocks[0]), lambda: side(op.blocks[1]))
        self.common.update(zip((op.results[at] for at in common), results, strict=True))

    def _loop(self, op: Op) -> None:
        builder, outer, (body,) = self.builder, self.guard, op.blocks
        again, *following = body.yields
        columns, common = self._slots(body.params)
        self.kept.update({op.results[at]: column for at, column in columns.items()})
        self._flush([(column, op.args[at]) for at, column in columns.items()])
        masked, going = op in self.facts.masked, None
        if masked:
            going = self.guard = self._mask(builder.true)
        elif again in self.facts.varying:
            going = self._column(scalars.bool)
        new = Block([Value(body.params[at].type) for at in common])
        self.common.update(zip((body.params[at] for at in common), new.params, strict=True))
        with builder.inside(new):
            builder.forget_memory()
            moves = [(column, following[at]) for at, column in columns.items()]
            self.run(body, [*moves, (going, again)] if going else moves)
            more = self._agreed(again) if going is None else self._any(going) if masked else self._first_of(going)
            new.yields = [more, *(self._agreed(following[at]) for at in common)]
        self.guard = outer
        results = builder.loop([self._agreed(op.args[at]) for at in common], new, ends=op.ends)
        self.common.update(zip((op.results[at] for at in common), results, strict=True))

    def _any(self, mask: Tile) -> Value:
        builder, found = self.builder, new_tile(self.builder, scalars.bool, [1])
        found.store(builder, [0], [builder.false])
        with each(builder, [self.threads]) as (lane,):
            when(builder, mask.load(builder, [lane])[0], lambda: found.store(builder, [0], [builder.true]))
        return found.load(builder, [0])[0]
