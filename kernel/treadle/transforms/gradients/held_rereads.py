"""Refusing a gradient that needs what a launch may have written earlier, in a volume or an array that a struct holds.

Which array such a load reads is known only when it runs, so the adjoint then looks its address up among those that
the launch changed.
"""

from __future__ import annotations

from collections.abc import Sequence, Set

from treadle.frontend.values import Array
from treadle.ir import program as ir
from treadle.ir.builder import Builder
from treadle.ir.codes import Code
from treadle.ir.effects import origins_of
from treadle.ir.program import Access, Axis, Block, Op, Program, Value
from treadle.transforms.gradients.analysis import earlier_writes, is_held
from treadle.types.scalars import int32, uint64


def guard_held_rereads(
    adjoint: Block,
    reads: Sequence[tuple[Op, Op]],
    program: Program,
    also_held: Set[Value],
    table: Array,
    threads_meet: bool,
) -> None:
    """`reads` are the adjoint's loads, each with its original. `also_held` are arguments that are such arrays too.

    A row of the table whose ends are reversed is memory that the launch changed.
    """
    writes_before = earlier_writes(program)

    def is_doubted(load: Op) -> bool:
        sides = origins_of(load.args[0]), writes_before.get(load, set())
        held = [any(map(is_held, side)) for side in sides]
        if threads_meet and held[0]:
            return True
        return any(held) and all(each or not side.isdisjoint(also_held) for each, side in zip(held, sides, strict=True))

    doubted = {load for load, original in reads if original.access.region != "structure" and is_doubted(original)}
    for block in [adjoint, *(inner for op in ir.walk(adjoint) for inner in op.blocks)]:
        block.ops = [each for op in block.ops for each in (*(_guard(op, table) if op in doubted else ()), op)]


def _guard(load: Op, table: Array) -> list[Op]:
    builder, address, row = Builder(), load.args[0], Value(int32)
    builder.site, apply, body = load.site, builder.apply, Block([row])
    with builder.inside(body):
        axis = Axis(row, table.shape[0], table.strides[0])
        end, start = builder.memory(Code.LOAD, Access(table.name, 1, 1, (0, 8)), table.data, [axis], (), [uint64] * 2)
        builder.check(
            apply(Code.OR, apply(Code.LT, address, start), apply(Code.LE, end, address)),
            "the gradient needs this value, which the kernel may have written earlier; "
            "read it before the first write, or write to a second array or volume",
        )
        following = apply(Code.ADD, row, builder.constant(1, int32))
        body.yields = [apply(Code.LT, following, table.shape[0]), following]
    builder.loop([builder.constant(0, int32)], body)
    return builder.block.ops
