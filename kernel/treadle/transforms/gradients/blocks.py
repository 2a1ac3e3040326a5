"""The reverse sweep through the program of a block, whose tiles live in scratch memory and change in place.

Recomputing does write to scratch. Before a step overwrites a buffer that has been read, the buffer is copied, and the
sweep goes back to that copy. Every buffer of floats has a second for its gradient. Unread copies are dropped later.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from treadle.frontend.tiles import storage
from treadle.frontend.tiles.cooperating import Cooperating
from treadle.frontend.tiles.products import multiply, tiles_of, transposed
from treadle.frontend.tiles.storage import Tile
from treadle.ir import program as ir
from treadle.ir.builder import Builder
from treadle.ir.codes import MEMORY, WRITES, Code
from treadle.ir.program import Block, Op, Product, Program, Value
from treadle.transforms.gradients.analysis import is_float
from treadle.transforms.gradients.custom_rules import FrontEndWithRules
from treadle.transforms.gradients.reverse import Adjoints, Backwards, Reverser, adjoint_type
from treadle.transforms.tiles.buffers import reads_of, within, writes_of
from treadle.types.scalars import uint8, uint32


class CooperatingWithRules(FrontEndWithRules, Cooperating):
    plain = Cooperating


def _size(buffer: Value) -> int:
    assert buffer.op is not None
    return buffer.op.size


def _words(builder: Builder, buffer: Value) -> Tile:
    size = _size(buffer)
    return storage.view_of(builder, buffer, *((uint8, [size]) if size % 4 else (uint32, [size // 4])))


def _copy_of(builder: Builder, buffer: Value) -> Value:
    return storage.duplicate(builder, _words(builder, buffer)).buffer


def _from_outside(op: Op, buffers: Iterable[Value | None]) -> list[Value]:
    """Those of these buffers that an operation uses but does not make, in a steady order."""
    wanted = set(buffers) - {inner.results[0] for inner in within(op) if inner.code is Code.SCRATCH}
    return [*dict.fromkeys(x.args[0] for x in within(op) if x.code in MEMORY and x.args[0] in wanted)]


class BlockReverser(Reverser):
    in_one_element = False
    """Inside an `each` that is being reversed, nothing is written."""

    def find_active(self, program: Program) -> None:
        self.active_buffers: set[Value] = set()
        self.buffer_shadows: dict[Value, Value] = {}
        writes = [op for op in ir.walk(program.body) if op.code in WRITES and ir.is_scratch(op.args[0])]
        count = -1
        while count != len(self.active_buffers):
            count = len(self.active_buffers)
            super().find_active(program)
            self.active_buffers.update(
                op.args[0] for op in writes if any(is_float(x) and x in self.active for x in ir.written_values(op))
            )

    def has_gradient(self, base: Value) -> bool:
        return base in self.active_buffers if ir.is_scratch(base) else super().has_gradient(base)  # type: ignore[safe-super]

    def shadow_of(self, base: Value) -> Value:
        return self.buffer_shadows[base] if ir.is_scratch(base) else super().shadow_of(base)  # type: ignore[safe-super]

    def _each_like(self, op: Op) -> AbstractContextManager[list[Value]]:
        args, rank = self.news(op.args), len(op.blocks[0].params)
        return storage.each(self.builder, args[:rank], op.product, args[rank:])

    def recompute(self, op: Op, effects: bool) -> Sequence[Value]:
        builder = self.builder
        if op.code is Code.SCRATCH:
            return [storage.new_buffer(builder, op.size)]
        if op.code is Code.EACH:
            with self._each_like(op) as indices:
                self.replay(op.blocks[0], indices)
            return ()
        if op.code in MEMORY and ir.is_scratch(op.args[0]) and not self.in_one_element:
            access, kinds = replace(op.access, optional=op.code is Code.LOAD), [value.type for value in op.results]
            values = self.news(ir.written_values(op))
            return builder.memory(op.code, access, self.new(op.args[0]), self.new_axes(op), values, kinds)
        return super().recompute(op, effects)

    def reverse(self, block: Block, arguments: Sequence[Value], adjoints: Adjoints) -> list[Value]:
        if self.in_one_element:
            return super().reverse(block, arguments, adjoints)
        builder, read, earlier = self.builder, set[Value | None](), dict[Op, dict[Value, Value]]()
        self.values.update(zip(block.params, arguments, strict=True))
        for op in block.ops:
            builder.site = op.site
            read |= reads_of(op)
            earlier[op] = {x: _copy_of(builder, self.new(x)) for x in _from_outside(op, writes_of(op) & read)}
            self.values.update(zip(op.results, self.recompute(op, False), strict=True))
        yields, latest = self.news(block.yields), {x: self.new(x) for copies in earlier.values() for x in copies}
        unshadowed = {op.results[0] for op in block.ops if op.code is Code.SCRATCH} & self.active_buffers
        for op in reversed(block.ops):
            builder.site = op.site
            for buffer in _from_outside(op, unshadowed):
                unshadowed.remove(buffer)
                shadow = self.buffer_shadows[buffer] = storage.new_buffer(builder, _size(buffer))
                storage.clear(builder, _words(builder, shadow))
            writes_again = op.code in (Code.IF, Code.LOOP)
            self.values.update(
                {x: _copy_of(builder, copy) if writes_again else copy for x, copy in earlier[op].items()}
            )
            self.reverse_operation(op, adjoints)
            self.values.update(earlier[op])
        self.values.update(latest)
        return yields

    def reverse_operation(self, op: Op, adjoints: Adjoints) -> None:
        if op.code is not Code.EACH:
            super().reverse_operation(op, adjoints)
        elif self.writes_gradients(op):
            self._reverse_product(op, op.product) if op.product else self._reverse_each(op, adjoints)

    def _reverse_each(self, op: Op, adjoints: Adjoints) -> None:
        builder, outside = self.builder, self.tracked_inputs(op)
        totals = [storage.new_tile(builder, adjoint_type(value), [1]) for value in outside]
        for total in totals:
            total.store(builder, [0], [builder.constant(0, total.dtype)])
        inner: Adjoints = {}
        with self._each_like(op) as indices:
            self.in_one_element = True
            self.reverse(op.blocks[0], indices, inner)
            self.in_one_element = False
            for value, total in zip(outside, totals, strict=True):
                if value in inner:
                    total.add(builder, [0], [inner[value]])
        for value, total in zip(outside, totals, strict=True):
            self._add(adjoints, value, total.load(builder, [0])[0])

    def _reverse_product(self, op: Op, product: Product) -> None:
        builder = self.builder
        a, b, c = tiles = tiles_of(product, self.news(op.args))
        adj_a, adj_b, adj_c = (
            replace(tile, buffer=self.shadow_of(old.buffer)) if self.has_gradient(old.buffer) else None
            for tile, old in zip(tiles, tiles_of(product, op.args), strict=True)
        )
        assert adj_c is not None
        if adj_a:
            multiply(builder, adj_c, transposed(b), adj_a, product.alpha, 1)
        if adj_b:
            multiply(builder, transposed(a), adj_c, adj_b, product.alpha, 1)
        if not product.beta:
            storage.clear(builder, adj_c)
        elif product.beta != 1:
            beta = builder.constant(product.beta, c.dtype)
            storage.assign(builder, adj_c, [adj_c], lambda old: [builder.apply(Code.MUL, old[0], beta)])

    def walk_backwards(self, loop: Op) -> Backwards | None:
        if self.in_one_element or not writes_of(loop) - {None}:
            return super().walk_backwards(loop)
        return _BackwardsWithBuffers(self, loop)


class _BackwardsWithBuffers(Backwards):
    """The buffers that one pass leaves to the next are part of the state, and of each checkpoint."""

    def __init__(self, reverser: Reverser, loop: Op) -> None:
        super().__init__(reverser, loop)
        builder, carried = self.builder, reverser.news(_from_outside(loop, writes_of(loop) & reads_of(loop)))
        self.current = [_words(builder, buffer) for buffer in carried]
        self.first, self.checkpoint = ([storage.duplicate(builder, tile) for tile in self.current] for _ in range(2))

    def _copy(self, targets: Sequence[Tile], sources: Sequence[Tile]) -> None:
        for target, source in zip(targets, sources, strict=True):
            storage.copy(self.builder, target, source)

    def advance(self, state: Sequence[Value], passes: Value) -> Sequence[Value]:
        is_new_checkpoint = state is self.initial
        self._copy(self.current, self.first if is_new_checkpoint else self.checkpoint)
        state = super().advance(state, passes)
        if is_new_checkpoint:
            self._copy(self.checkpoint, self.current)
        return state
