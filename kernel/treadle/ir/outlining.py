"""Cutting long stretches out of a function and calling them, so that each is compiled once for all kernels."""

from __future__ import annotations

import itertools
from collections import Counter

from treadle.ir import program as ir
from treadle.ir.codes import PURE, Code
from treadle.ir.passes import free_values, optimise
from treadle.ir.program import Block, Op, Program, Value
from treadle.ir.verifier import verify

LEAST_OUTLINED_COST = 400
"""Below this a call's own cost would show, and a kernel might have been given more lanes than a long one gets."""
_WITHOUT_EFFECT = frozenset({*PURE - {Code.TID}, Code.IF, Code.LOOP, Code.LEAST})


def _stands_alone(op: Op) -> bool:
    """Whether no analysis of a kernel's arrays needs to see it."""
    return all(
        each.code in _WITHOUT_EFFECT or (each.code is Code.LOAD and each.access.region == "structure")
        for each in ir.walk(Block(ops=[op]))
    )


def _uses_in(block: Block) -> Counter[Value]:
    uses = Counter(block.yields)
    for op in ir.walk(block):
        uses.update(itertools.chain(op.args, *(inner.yields for inner in op.blocks)))
    return uses


def outline(block: Block, name: str) -> bool:
    """Gives whether it found anything long enough."""
    ops, uses, has_found = [], _uses_in(block), False
    for stands_alone, group in itertools.groupby(block.ops, _stands_alone):
        stretch = Block(ops=list(group))
        if stands_alone and ir.cost(stretch) > LEAST_OUTLINED_COST:
            ops.append(_call_of(stretch, name, uses))
            has_found = True
        else:
            ops += stretch.ops
            has_found |= any([outline(inner, name) for op in stretch.ops for inner in op.blocks])  # noqa: C419
    block.ops = ops
    return has_found


def _call_of(stretch: Block, name: str, uses: Counter[Value]) -> Op:
    """The call takes over the stretch's results, so that what follows need not change."""
    own_uses, args = _uses_in(stretch), free_values(stretch)
    results = [value for op in stretch.ops for value in op.results if uses[value] > own_uses[value]]
    inside = {value: Value(value.type) for value in args} | {each: Value(each.type, None, each.op) for each in results}

    def renamed(values: list[Value]) -> list[Value]:
        return [inside.get(value, value) for value in values]

    for op in ir.walk(stretch):
        op.args, op.results = renamed(list(op.args)), renamed(list(op.results))
        for inner in op.blocks:
            inner.yields = renamed(inner.yields)
    callee = Program(name, Block(renamed(args), stretch.ops, renamed(results)))
    optimise(callee)
    verify(callee)
    callee.outlined_cost = max(ir.cost(callee.body), 1)
    callee.loops_or_loads = any(op.code not in PURE and op.code is not Code.IF for op in ir.walk(callee.body))
    call = Op(Code.CALL, args, None, callee, results)
    for result in results:
        result.op = call
    return call
