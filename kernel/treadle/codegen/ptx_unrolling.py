"""Short counted loops on a GPU, several passes at a time.

One test shows that a group of passes all run, and that the counter stays inside the arrays that it indexes. The group
then has no branches of its own, so its loads can wait for memory together. The ordinary loop takes the last passes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from treadle.codegen.emitter import Emitter
from treadle.ir import program as ir
from treadle.ir.codes import Code
from treadle.ir.program import Block, Op, Value
from treadle.types.scalars import int32

PASSES = 4
MOST_UNROLLED_COST = 80


class Counting(NamedTuple):
    """A loop goes round while `counter + 1 < bound`."""

    counter: Value
    bound: Value


def counting_of(loop: Op) -> Counting | None:
    """None unless the loop is worth unrolling."""
    body, test = loop.blocks[0], loop.blocks[0].yields[0].op
    is_simple = all(op.code is Code.IF or not op.blocks for op in ir.walk(body))
    if not is_simple or ir.cost(body) > MOST_UNROLLED_COST or test is None or test.code is not Code.LT:
        return None
    following, bound = test.args
    step = following.op
    if bound.type is not int32 or bound in _changing(body) or step is None or step.code is not Code.ADD:
        return None
    counter, by = step.args
    counts = by.constant == 1 and (counter, following) in zip(body.params, body.yields[1:], strict=True)
    return Counting(counter, bound) if counts else None


def unroll(emitter: Emitter, loop: Op, counting: Counting) -> Op:
    """Emit the groups of passes. Gives the loop that does the rest."""
    text, body = emitter.text, loop.blocks[0]
    unchecked, extents = _without_checks(body, counting.counter)
    top, group, done = text.label("groups"), text.label("group"), text.label("grouped")
    firsts, before = list(map(emitter.scalar, loop.args)), text.jump(top)
    text.begin(top)
    phis = [text.open_phi() for _ in body.params]
    carried = [name for name, *_ in phis]
    rest = [Value(param.type) for param in body.params]
    emitter.scalars.update(zip(rest, carried, strict=True))
    text.fork(_group_fits(emitter, carried[body.params.index(counting.counter)], counting.bound, extents), group, done)
    text.begin(group)
    for _ in range(PASSES):
        emitter.scalars.update(zip(body.params, carried, strict=True))
        emitter.block(unchecked)
        carried = list(map(emitter.scalar, body.yields[1:]))
    emitter.spend(PASSES * ir.cost(body))
    end = text.jump(top)
    for param, phi, first, last in zip(body.params, phis, firsts, carried, strict=True):
        text.close_phi(phi, emitter.type_of(param), (first, before), (last, end))
    text.begin(done)
    return replace(loop, args=rest)


def _changing(body: Block) -> set[Value]:
    return {*body.params, *(value for op in ir.walk(body) for value in op.results)}


def _without_checks(body: Block, counter: Value) -> tuple[Block, list[Value]]:
    """The body with no check on loads at the counter, and the extents that the counter must then be within."""
    changing, ops, extents = _changing(body), [], []
    for op in body.ops:
        axes = ir.axes_of(op) if op.code is Code.LOAD and not op.access.in_range else []
        if len(axes) == 1 and axes[0].position is counter and axes[0].extent not in changing:
            extents.append(axes[0].extent)
            op = replace(op, detail=replace(op.access, in_range=True))
        ops.append(op)
    return replace(body, ops=ops), extents


def _group_fits(emitter: Emitter, counter: str, bound: Value, extents: Sequence[Value]) -> str:
    """A loop runs at least once, so one pass must be left over."""
    let = emitter.text.let
    end = let(f"add i64 {let(f'sext i32 {counter} to i64')}, {PASSES}")
    fits = let(f"icmp sge i32 {counter}, 0")
    for limit in dict.fromkeys((bound, *extents)):
        below = let(f"icmp slt i64 {end}, {let(f'sext i32 {emitter.scalar(limit)} to i64')}")
        fits = let(f"and i1 {fits}, {below}")
    return fits
