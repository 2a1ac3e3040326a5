"""The reverse sweep: from the adjoints of what a block gives to those of what it uses.

Nothing is stored between the sweeps. A block's values are recomputed just before it is reversed. A loop that only
sums runs forwards; any other runs backwards, and reaches each pass from a checkpoint at most sqrt(n) passes before.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence, Set
from dataclasses import replace

from treadle.base.errors import CompileError
from treadle.ir import program as ir
from treadle.ir.codes import MEMORY, PURE, WRITES, Code
from treadle.ir.effects import origins_of
from treadle.ir.passes import free_values
from treadle.ir.program import Block, Op, Program, Value
from treadle.transforms.gradients.analysis import active_values, counter_steps, is_float, only_sums
from treadle.transforms.gradients.replay import Replayer
from treadle.types.scalars import HALF_TYPES, ScalarType, float32, int32

Adjoints = dict[Value, Value]
"""From a value of the original program to its adjoint in the new one. A missing one is zero."""


def adjoint_type(value: Value) -> ScalarType:
    """The steps of a derivative soon leave the range of a `float16`, even where its end does not."""
    return float32 if value.type in HALF_TYPES else value.type


class Reverser(Replayer):
    active: set[Value]
    retained: Set[Value] = frozenset()
    """The arrays whose gradients are left in place where they are stored to."""

    @abstractmethod
    def has_gradient(self, base: Value) -> bool:
        """Whether the array at an address of the original program may have a gradient."""

    def wide_shadow_of(self, base: Value) -> Value | None:
        """Where an array of 16-bit floats sums its gradient in 32 bits, with all distances doubled, if it does."""
        return None

    def find_active(self, program: Program) -> None:
        self.active = active_values(program, self.has_gradient)

    @abstractmethod
    def may_be_shared(self, store: Op) -> bool:
        """Whether several threads may store to the same element."""

    def _zero(self, like: Value) -> Value:
        return self.builder.constant(0, like.type)

    def _read(self, adjoints: Adjoints, values: Sequence[Value]) -> list[Value]:
        return [adjoints.get(value) or self.builder.constant(0, adjoint_type(value)) for value in values]

    def _read_rounded(self, adjoints: Adjoints, values: Sequence[Value]) -> list[Value]:
        """Each adjoint in the type of its value, as an array or a user's rule takes it."""
        return [self.builder.cast(x, value.type) for x, value in zip(self._read(adjoints, values), values, strict=True)]

    def _add(self, adjoints: Adjoints, value: Value, more: Value | None) -> None:
        if more is not None and more.constant != 0 and value in self.active and is_float(value):
            more = self.builder.cast(more, adjoint_type(value))
            adjoints[value] = self.builder.apply(Code.ADD, adjoints[value], more) if value in adjoints else more

    def _tracked(self, values: Sequence[Value]) -> list[Value]:
        return [value for value in dict.fromkeys(values) if value in self.active and is_float(value)]

    def tracked_inputs(self, op: Op) -> list[Value]:
        return self._tracked([value for block in op.blocks for value in free_values(block)])

    def reverse(self, block: Block, arguments: Sequence[Value], adjoints: Adjoints) -> list[Value]:
        """Recompute a block and run it backwards, adding to `adjoints`. Gives its yields."""
        yields = self.replay(block, arguments)
        for op in reversed(block.ops):
            self.builder.site = op.site
            self.reverse_operation(op, adjoints)
        return yields

    def reverse_operation(self, op: Op, adjoints: Adjoints) -> None:
        if op.code in MEMORY:
            if op.code is not Code.ADDRESS and self.has_gradient(op.args[0]):
                self._reverse_memory(op, adjoints)
        elif op.code in PURE:
            if op.results[0] in adjoints:
                for arg, share in zip(op.args, self._shares(op, adjoints[op.results[0]]), strict=True):
                    self._add(adjoints, arg, share)
        elif op.blocks and (not adjoints.keys().isdisjoint(op.results) or self.writes_gradients(op)):
            {Code.IF: self._reverse_if, Code.LOOP: self._reverse_loop, Code.CUSTOM: self._reverse_custom}.get(
                op.code, self._reverse_replayed
            )(op, adjoints)

    def writes_gradients(self, op: Op) -> bool:
        inner = ir.walk(Block(ops=[op]))
        return any(
            each.code is Code.SHADOW or (each.code in WRITES and self.has_gradient(each.args[0])) for each in inner
        )

    def _unless_zero(self, adjoint: Value, share: Value) -> Value:
        """A side that `where` did not choose may hold NaN or infinity, which must not come through."""
        zero = self._zero(share)
        return self.builder.apply(Code.SELECT, self.builder.apply(Code.EQ, adjoint, self._zero(adjoint)), zero, share)

    def _shares(self, op: Op, g: Value) -> Sequence[Value | None]:
        apply, zero = self.builder.apply, self._zero(g)
        *args, result = (self.builder.cast(self.new(x), adjoint_type(x)) for x in (*op.args, op.results[0]))
        if op.results[0].type in HALF_TYPES and op.code in (Code.DIV, Code.SQRT):
            result = apply(op.code, *args)

        def times(factor: Value) -> Value:
            product = apply(Code.MUL, g, factor)
            return product if factor.constant is not None else self._unless_zero(g, product)

        def either(condition: Value) -> list[Value]:
            return [apply(Code.SELECT, condition, g, zero), apply(Code.SELECT, condition, zero, g)]

        match op.code:
            case Code.ADD:
                return g, g
            case Code.SUB:
                return g, apply(Code.NEG, g)
            case Code.NEG:
                return [apply(Code.NEG, g)]
            case Code.MUL | Code.FMA:
                return [times(args[1]), times(args[0]), g][: len(args)]
            case Code.DIV:
                share = apply(Code.DIV, g, args[1])
                return self._unless_zero(g, share), self._unless_zero(
                    g, apply(Code.NEG, apply(Code.MUL, share, result))
                )
            case Code.SQRT:  # Zero at zero, which keeps the gradient of a length finite.
                share = apply(
                    Code.SELECT, apply(Code.EQ, result, zero), zero, apply(Code.DIV, g, apply(Code.ADD, result, result))
                )
                return [self._unless_zero(g, share)]
            case Code.ABS:
                return [apply(Code.SELECT, apply(Code.LT, args[0], zero), apply(Code.NEG, g), g)]
            case Code.MIN | Code.MAX:
                first = apply(Code.LT, *(args if op.code is Code.MIN else args[::-1]))
                return either(apply(Code.OR, first, apply(Code.NE, args[1], args[1])))
            case Code.SELECT:
                return [None, *either(args[0])]
            case Code.CAST if is_float(op.args[0]):
                return [g]
        raise CompileError(
            "this works on the bits of a float, so it has no gradient",
            op.site.span if op.site else None,
            "put it in a @wp.func, and give that a @wp.func_grad",
        )

    def _reverse_memory(self, op: Op, adjoints: Adjoints) -> None:
        builder, combine = self.builder, op.access.combine
        values = op.results if op.code is Code.LOAD else ir.written_values(op)[-len(op.access.offsets) :]
        slots = [
            at for at, value in enumerate(values) if is_float(value) and (op.code is not Code.LOAD or value in adjoints)
        ]
        if op.code is Code.ATOMIC and (combine is Code.SWAP_IF or not adjoints.keys().isdisjoint(op.results)) and slots:
            raise CompileError("what this atomic operation gives has no gradient", op.site.span if op.site else None)
        if not slots:
            return
        values, shadow = [values[at] for at in slots], self.shadow_of(op.args[0])
        offsets, kinds, axes = (
            tuple(op.access.offsets[at] for at in slots),
            [value.type for value in values],
            self.new_axes(op),
        )
        access = replace(op.access, offsets=offsets, whole=False, combine=None, no_alias=False, optional=False)
        zeros = list(map(self._zero, values))
        if op.code is Code.LOAD and (wide := self.wide_shadow_of(op.args[0])):
            doubled = [axis._replace(stride=builder.apply(Code.ADD, axis.stride, axis.stride)) for axis in axes]
            access = replace(access, offsets=tuple(2 * at for at in offsets), combine=Code.ADD)
            builder.memory(Code.ATOMIC, access, wide, doubled, self._read(adjoints, values), [float32] * len(values))
            return

        def move() -> Sequence[Value]:
            if op.code is Code.LOAD:
                builder.memory(
                    Code.ATOMIC,
                    replace(access, combine=Code.ADD),
                    shadow,
                    axes,
                    self._read_rounded(adjoints, values),
                    kinds,
                )
                return zeros
            if combine in (Code.MIN, Code.MAX):
                return [
                    self._claim_extreme(op, shadow, replace(access, offsets=(at,)), value)
                    for at, value in zip(offsets, values, strict=True)
                ]
            # What was there before has been overwritten, so it gets nothing.
            clears = combine is not Code.ADD and not origins_of(op.args[0]) <= self.retained
            if clears and self.may_be_shared(op):  # Of the threads that stored here, only one may take it.
                return builder.memory(Code.ATOMIC, replace(access, combine=Code.EXCHANGE), shadow, axes, zeros, kinds)
            taken = builder.memory(Code.LOAD, replace(access, optional=True), shadow, axes, (), kinds)
            if clears:
                builder.memory(Code.STORE, access, shadow, axes, zeros)
            return taken

        present = (
            builder.true
            if (shadow.op is None and shadow.constant is None) or ir.is_scratch(shadow)
            else builder.apply(Code.NE, shadow, self._zero(shadow))
        )
        for value, share in zip(values, self.when(present, move, lambda: zeros), strict=True):
            self._add(adjoints, value, share)

    def _claim_extreme(self, op: Op, shadow: Value, access: ir.Access, value: Value) -> Value:
        """The gradient of a minimum or maximum goes to one thread that offered the final value."""
        builder, axes, zero = self.builder, self.new_axes(op), self._zero(value)
        (final,) = builder.memory(Code.LOAD, access, self.new(op.args[0]), axes, (), [value.type])
        exchange = replace(access, combine=Code.EXCHANGE)
        won = builder.apply(Code.EQ, final, self.new(value))
        return self.when(
            won, lambda: builder.memory(Code.ATOMIC, exchange, shadow, axes, [zero], [value.type]), lambda: [zero]
        )[0]

    def _seed(self, inner: Adjoints, block: Block, op: Op, outer: Adjoints) -> None:
        for value, result in zip(block.yields, op.results, strict=True):
            self._add(inner, value, outer.get(result))

    def _reverse_if(self, op: Op, adjoints: Adjoints) -> None:
        outside = self.tracked_inputs(op)

        def side(block: Block) -> list[Value]:
            inner: Adjoints = {}
            self._seed(inner, block, op, adjoints)
            self.reverse(block, (), inner)
            return self._read(inner, outside)

        shares = self.when(self.new(op.args[0]), lambda: side(op.blocks[0]), lambda: side(op.blocks[1]))
        for value, share in zip(outside, shares, strict=True):
            self._add(adjoints, value, share)

    def _reverse_replayed(self, op: Op, adjoints: Adjoints) -> None:
        self._seed(adjoints, op.blocks[1], op, adjoints)
        self.reverse(op.blocks[1], (), adjoints)

    def _reverse_custom(self, op: Op, adjoints: Adjoints) -> None:
        incoming = self._read_rounded(adjoints, op.results)
        shares = self.replay(op.blocks[1], [*self.news(op.results), *incoming], effects=True)
        for arg, share in zip(op.args, shares, strict=True):
            if is_float(arg):
                self._add(adjoints, arg, self._unless_unused(incoming, share))

    def _unless_unused(self, incoming: Sequence[Value], share: Value) -> Value:
        """As `_unless_zero`. But at repeated values a decomposition can have a share while its adjoints are zero."""
        if len(incoming) < 2:
            return self._unless_zero(incoming[0], share) if incoming else share
        apply, felt = self.builder.apply, self.builder.false
        for each in filter(is_float, incoming):
            felt = apply(Code.OR, felt, apply(Code.NE, each, self._zero(each)))
        finite = apply(Code.LT, apply(Code.ABS, share), self.builder.constant(math.inf, share.type))
        return apply(Code.SELECT, apply(Code.OR, felt, finite), share, self._zero(share))

    def walk_backwards(self, loop: Op) -> Backwards | None:
        return None if only_sums(loop, self.active) else Backwards(self, loop)

    def _reverse_loop(self, op: Op, adjoints: Adjoints) -> None:
        body, initial = op.blocks[0], self.news(op.args)
        outside, seeds = self.tracked_inputs(op), self._read(adjoints, op.results)

        def reverse_pass(
            state: Sequence[Value], seeds: Sequence[Value], sums: Sequence[Value]
        ) -> tuple[list[Value], Adjoints]:
            inner = dict(zip(outside, sums, strict=True))
            for value, seed in zip(body.yields[1:], seeds, strict=True):
                self._add(inner, value, seed)
            return self.reverse(body, state, inner), inner

        def forwards(params: Sequence[Value]) -> list[Value]:
            yields, inner = reverse_pass(params[: len(initial)], seeds, params[len(initial) :])
            return yields + self._read(inner, outside)

        nothing = self._read({}, outside)
        walk = self.walk_backwards(op)
        if walk is None:
            shares = [*seeds, *self.repeat([*initial, *nothing], forwards)[len(initial) :]]
        else:

            def backwards(params: Sequence[Value]) -> list[Value]:
                cursor, carried = params[: len(walk.start)], params[len(walk.start) :]
                again, cursor, state = walk.step(cursor)
                inner = reverse_pass(state, carried[: len(seeds)], carried[len(seeds) :])[1]
                return [again, *cursor, *self._read(inner, [*body.params, *outside])]

            shares = list(self.repeat([*walk.start, *seeds, *nothing], backwards)[len(walk.start) :])
        for value, share in zip([*op.args, *outside], shares, strict=True):
            self._add(adjoints, value, share)


class Backwards:
    """Gives the state at the start of each pass of a loop, last pass first.

    Its cursor is how many passes are left, then the checkpoint: a pass's number and its state.
    """

    def __init__(self, replayer: Replayer, loop: Op) -> None:
        self.replayer, self.builder, self.body = replayer, replayer.builder, loop.blocks[0]
        builder, count = self.builder, replayer.pass_counts[loop]
        self.initial, self.steps = replayer.news(loop.args), counter_steps(loop)
        self.spacing = builder.cast(builder.apply(Code.SQRT, builder.cast(count, float32)), int32)
        self.zero, self.one = builder.constant(0, int32), builder.constant(1, int32)
        self.start = [count, count, *self.initial]

    def advance(self, state: Sequence[Value], passes: Value) -> Sequence[Value]:
        apply, replayer = self.builder.apply, self.replayer

        def one_pass(params: Sequence[Value]) -> list[Value]:
            left = apply(Code.SUB, params[0], self.one)
            return [apply(Code.LT, self.zero, left), left, *replayer.replay(self.body, params[1:])[1:]]

        return replayer.when(
            apply(Code.LT, self.zero, passes), lambda: replayer.repeat([passes, *state], one_pass)[1:], lambda: state
        )

    def step(self, cursor: Sequence[Value]) -> tuple[Value, list[Value], list[Value]]:
        builder, apply = self.builder, self.builder.apply
        number = apply(Code.SUB, cursor[0], self.one)

        def new_checkpoint() -> list[Value]:
            first = apply(Code.SUB, number, apply(Code.REM, number, self.spacing))
            return [first, *self.advance(self.initial, first)]

        first, *saved = self.replayer.when(apply(Code.LT, number, cursor[1]), new_checkpoint, lambda: cursor[1:])
        state = list(self.advance(saved, apply(Code.SUB, number, first)))
        for slot, step in self.steps.items():
            moved = apply(Code.MUL, builder.cast(number, step.type), self.replayer.new(step))
            state[slot] = apply(Code.ADD, self.initial[slot], moved)
        return apply(Code.LT, self.zero, number), [number, first, *saved], state
