"""Recomputing a kernel's values without repeating its effects."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace

from treadle.ir import program as ir
from treadle.ir.builder import Builder
from treadle.ir.codes import MEMORY, PURE, WRITES, Code
from treadle.ir.program import Axis, Block, Op, Value
from treadle.transforms.gradients.bases import BASIS_OPERATIONS
from treadle.types.scalars import int32


class Replayer(ABC):
    """Copies operations into a new program. Nothing copied must run, so what the gradient does not need goes away."""

    def __init__(self) -> None:
        self.builder = Builder()
        self.values: dict[Value, Value] = {}
        self.pass_counts: dict[Op, Value] = {}
        self.reads: list[tuple[Op, Op]] = []
        """Each read from memory in the new program, with its original."""

    @abstractmethod
    def shadow_of(self, base: Value) -> Value:
        """The address of the gradient for an address of the original program; zero if it has none."""

    def new(self, value: Value) -> Value:
        return self.values[value] if value.constant is None else self.builder.constant(value.constant, value.type)

    def news(self, values: Sequence[Value]) -> list[Value]:
        return list(map(self.new, values))

    def new_axes(self, op: Op) -> list[Axis]:
        return [Axis(*self.news(axis)) for axis in ir.axes_of(op)]

    def when(
        self, condition: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]]
    ) -> Sequence[Value]:
        if condition.constant is not None:
            return then() if condition.constant else otherwise()
        blocks = Block(), Block()
        for block, side in zip(blocks, (then, otherwise), strict=True):
            with self.builder.inside(block):
                block.yields = list(side())
        return self.builder.branch(condition, *blocks)

    def repeat(
        self, initial: Sequence[Value], one_pass: Callable[[Sequence[Value]], Sequence[Value]]
    ) -> Sequence[Value]:
        """A loop that is known to end. `one_pass` gives whether to go again, then the next values."""
        body = Block([Value(value.type) for value in initial])
        with self.builder.inside(body):
            body.yields = list(one_pass(body.params))
        return self.builder.loop(initial, body, ends=True)

    def replay(self, block: Block, arguments: Sequence[Value] = (), effects: bool = False) -> list[Value]:
        """Copy a block, and give its yields. With `effects`, as for a custom gradient, writes are copied too."""
        self.values.update(zip(block.params, arguments, strict=True))
        for op in block.ops:
            self.builder.site = op.site
            self.values.update(zip(op.results, self.recompute(op, effects), strict=True))
        return self.news(block.yields)

    def recompute(self, op: Op, effects: bool) -> Sequence[Value]:
        builder = self.builder
        if op.code is Code.TID:
            return [builder.thread_index(op.axis)]
        if op.code is Code.CALL or op.code in BASIS_OPERATIONS:
            return builder.append(
                Op(op.code, self.news(op.args), op.site, op.detail), [each.type for each in op.results]
            )
        if op.code in PURE:
            return [builder.apply(op.code, *self.news(op.args), to=op.results[0].type)]
        if op.code in MEMORY:
            return self._memory(op, effects)
        match op.code:
            case Code.IF:
                then, otherwise = op.blocks
                return self.when(
                    self.new(op.args[0]),
                    lambda: self.replay(then, (), effects),
                    lambda: self.replay(otherwise, (), effects),
                )
            case Code.LOOP:
                return self._loop(op, effects)
            case Code.CUSTOM | Code.REPLAYED:
                return self.replay(op.blocks[0], (), effects)
            case Code.LEAST:  # A pass must be the same whichever other threads repeat it.
                return self.news(op.args)
            case Code.SHADOW:
                return [self.shadow_of(op.args[0])]
        if effects:
            builder.append(Op(op.code, self.news(op.args), op.site, op.detail))
        return ()

    def _loop(self, op: Op, effects: bool) -> Sequence[Value]:
        builder = self.builder

        def one_pass(params: Sequence[Value]) -> list[Value]:
            return [
                *self.replay(op.blocks[0], params[:-1], effects),
                builder.apply(Code.ADD, params[-1], builder.constant(1, int32)),
            ]

        *results, self.pass_counts[op] = self.repeat([*self.news(op.args), builder.constant(0, int32)], one_pass)
        return results

    def _memory(self, op: Op, effects: bool) -> Sequence[Value]:
        builder, base, kinds = self.builder, self.new(op.args[0]), [value.type for value in op.results]
        if effects:

            def access() -> Sequence[Value]:
                return builder.memory(
                    op.code, op.access, base, self.new_axes(op), self.news(ir.written_values(op)), kinds
                )

            # The gradient of an array that has none takes nothing, and reads as zero.
            present = builder.apply(Code.NE, base, builder.constant(0, base.type))
            is_shadow = op.args[0].op is not None and op.args[0].op.code is Code.SHADOW
            return self.when(
                present if is_shadow else builder.true, access, lambda: [builder.constant(0, kind) for kind in kinds]
            )
        if op.code in WRITES:
            builder.forget_memory()
        if op.code is Code.STORE:
            return ()
        code = Code.ADDRESS if op.code is Code.ADDRESS else Code.LOAD
        results = builder.memory(
            code, replace(op.access, optional=True, combine=None, no_alias=False), base, self.new_axes(op), (), kinds
        )
        if op.code is Code.ATOMIC:
            builder.forget_memory()
        assert results[0].op is not None
        self.reads.append((results[0].op, op))
        return results
