"""Building a block's operations again on other values, so that they fold and are reused as if they were new."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from treadle.ir import program as ir
from treadle.ir.builder import Builder, bounded_nesting
from treadle.ir.codes import MEMORY, PURE, Code
from treadle.ir.passes import optimise
from treadle.ir.program import Block, Op, Program, Value
from treadle.ir.source import Site

SPLICEABLE = frozenset({*PURE, *MEMORY, Code.IF, Code.LOOP, Code.CHECK, Code.PRINT, Code.LEAST})
_APPLIED = PURE - {Code.TID, Code.CALL}


class Splicer(dict[Value, Value]):
    """It maps each old value to the new one. An operation that has no site is given the builder's present one."""

    def __init__(self, builder: Builder, *, expands_calls: bool = False) -> None:
        self._builder, self._site, self._expands_calls = builder, builder.site, expands_calls

    def __missing__(self, constant: Value) -> Value:
        made = self[constant] = self._builder.constant(constant.constant, constant.type)
        return made

    def splice(self, block: Block) -> list[Value]:
        """Gives what the block yields."""
        builder, site, new = self._builder, self._site, self.__getitem__
        for op in block.ops:
            builder.site = op.site or site
            if op.code in _APPLIED:
                (result,) = op.results
                self[result] = builder.apply(op.code, *map(new, op.args), to=result.type)
            else:
                self.update(zip(op.results, self._results(op, tuple(map(new, op.args)), builder.site), strict=True))
        builder.site = site
        return list(map(new, block.yields))

    def _inner(self, block: Block) -> Block:
        made = Block([Value(param.type) for param in block.params])
        self.update(zip(block.params, made.params, strict=True))
        with self._builder.inside(made):
            made.yields = self.splice(block)
        return made

    def _results(self, op: Op, args: Sequence[Value], site: Site | None) -> Sequence[Value]:
        builder, kinds = self._builder, [each.type for each in op.results]
        if op.code in MEMORY:
            where = Op(op.code, args, None, op.detail)
            return builder.memory(op.code, op.access, args[0], ir.axes_of(where), ir.written_values(where), kinds)
        if op.code is Code.CHECK:
            builder.check(args[0], op.text, *args[1:])
            return ()
        if op.code is Code.IF and args[0].constant is not None:
            return self.splice(op.blocks[0 if args[0].constant else 1])
        if self._expands_calls and ir.is_outlined(op):
            callee = Splicer(builder, expands_calls=True)
            callee.update(zip(op.callee.body.params, args, strict=True))
            return callee.splice(op.callee.body)
        blocks = list(map(self._inner, op.blocks))
        builder.site = site
        if op.code is Code.IF:
            return builder.branch(args[0], *blocks)
        if op.code is Code.LOOP:
            return builder.loop(args, blocks[0], op.ends)
        return builder.append(Op(op.code, args, site, op.detail), kinds)


def with_calls_expanded(program: Program) -> Program:
    """The program as if nothing had been outlined, with the same parameters."""
    if not any(map(ir.is_outlined, ir.walk(program.body))):
        return program
    builder = Builder(reuses_loads=False)
    splicer, body = Splicer(builder, expands_calls=True), builder.block
    body.params = list(program.body.params)
    splicer.update(zip(body.params, body.params, strict=True))
    with bounded_nesting(builder):
        splicer.splice(program.body)
        optimise(expanded := replace(program, body=body))
    return expanded
