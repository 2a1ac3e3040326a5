"""Lets a gradient see what a thread wrote to its own element, as in `v[i] += a` followed by a use of `v[i]`.

The backward pass recomputes values without writing. So each such element is followed through the kernel as a pair:
whether it has been written, and with what. A load takes that value if it has, and else what memory held at the start.
"""

from __future__ import annotations

from collections import defaultdict

from treadle.ir import program as ir
from treadle.ir.codes import ARITHMETIC, MEMORY, Code
from treadle.ir.effects import is_own_element, make_plain, origins_of
from treadle.ir.program import Block, Op, Program, Value
from treadle.types import scalars

Cell = tuple[Value, int]
"""An array's address, and a byte in the thread's element."""
State = dict[Cell, tuple[Value, Value]]


def follow_own_elements(program: Program) -> set[Value]:
    """Rewrite the program, and give the arrays whose loads now want the values from before the launch."""
    accesses: dict[Value, list[Op]] = defaultdict(list)
    wrapped = {
        each
        for op in ir.walk(program.body)
        if op.code in (Code.CUSTOM, Code.REPLAYED)
        for each in ir.walk(Block(ops=[op]))
    }
    for op in ir.walk(program.body):
        for origin in origins_of(op.args[0]) if op.code in MEMORY else ():
            accesses[origin].append(op)

    def is_simple(op: Op) -> bool:
        own = program.rank > 0 and is_own_element(op, program.rank) and op.access.axis_count == program.rank
        return own and op not in wrapped and op.access.combine in (None, *ARITHMETIC)

    followed = {
        base for base, ops in accesses.items() if {Code.LOAD} < {op.code for op in ops} and all(map(is_simple, ops))
    }
    make_plain(program.body, {op for base in followed for op in accesses[base] if op.code is Code.ATOMIC})
    unwritten = Value(scalars.bool, False)
    cells = _stored_cells(program.body, followed)
    _follow(program.body, {cell: (unwritten, Value(kind, scalars.convert(0, kind))) for cell, kind in cells.items()})
    return followed


def _stored_cells(block: Block, bases: set[Value]) -> dict[Cell, scalars.ScalarType]:
    stores = [op for op in ir.walk(block) if op.code is Code.STORE and op.args[0] in bases]
    return {
        (op.args[0], at): value.type
        for op in stores
        for at, value in zip(op.access.offsets, ir.written_values(op), strict=True)
    }


def _follow(block: Block, state: State) -> None:
    ops = []
    for op in block.ops:
        ops.append(op)
        if op.code is Code.LOAD:
            ops += _prefer_written(op, state)
        elif op.code is Code.STORE:
            for at, value in zip(op.access.offsets, ir.written_values(op), strict=True):
                if (op.args[0], at) in state:
                    state[op.args[0], at] = Value(scalars.bool, True), value
        elif op.code in (Code.IF, Code.LOOP):
            _follow_inside(op, state)
    block.ops = ops


def _prefer_written(load: Op, state: State) -> list[Op]:
    selects, results = [], list(load.results)
    for slot, (at, result) in enumerate(zip(load.access.offsets, load.results, strict=True)):
        written = state.get((load.args[0], at))
        if written is not None and written[0].constant is not False:
            results[slot] = Value(result.type, None, load)
            result.op = Op(Code.SELECT, (*written, results[slot]), load.site, results=[result])
            selects.append(result.op)
    load.results = results
    return selects


def _follow_inside(op: Op, state: State) -> None:
    changed = list(_stored_cells(Block(ops=[op]), {base for base, _ in state}))

    def fresh() -> State:
        return {cell: (Value(scalars.bool, None, op), Value(state[cell][1].type, None, op)) for cell in changed}

    def flat(pairs: State) -> list[Value]:
        return [value for cell in changed for value in pairs[cell]]

    for block in op.blocks:
        inner = dict(state)
        if op.code is Code.LOOP:
            inner |= fresh()
            op.args, block.params = [*op.args, *flat(state)], [*block.params, *flat(inner)]
        _follow(block, inner)
        block.yields = [*block.yields, *flat(inner)]
    state |= fresh()
    op.results = [*op.results, *flat(state)]
