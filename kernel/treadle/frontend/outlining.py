"""Builtins that are large and seldom run are called, not expanded, which keeps them out of every compile."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from treadle.frontend.definitions import Definition
from treadle.frontend.statements import Statements
from treadle.frontend.values import Operand, flatten, rebuild
from treadle.ir import program as ir
from treadle.ir.builder import Builder
from treadle.ir.codes import Code
from treadle.ir.passes import optimise
from treadle.ir.program import Op, Program, Value
from treadle.ir.verifier import verify

OUTLINED = frozenset({"_reduce_far", "_far_exp"})
"""Each takes scalars, touches no memory, cannot fault, and soon ends."""


@cache
def _subroutine(definition: Definition, kinds: tuple[Any, ...]) -> tuple[Program, Operand]:
    builder = Builder()
    body = builder.block
    body.params = list(map(Value, kinds))
    result = Statements(builder, None).inline(definition, body.params)[0]
    body.yields = list(flatten(builder, result))
    for block in [body, *(inner for op in ir.walk(body) for inner in op.blocks)]:
        block.ops = [op for op in block.ops if op.code is not Code.CHECK]
    program = Program(definition.name + "".join(f".{kind.__name__}" for kind in kinds), body)
    optimise(program)
    verify(program)
    return program, result


class FrontEnd(Statements):
    def inline(self, definition: Definition, operands: Sequence[Operand]) -> tuple[Operand, Mapping[str, Operand]]:
        args = flatten(self.builder, tuple(operands)) if definition.in_library and definition.name in OUTLINED else ()
        if all(arg.constant is not None for arg in args):
            return super().inline(definition, operands)
        kinds: tuple[Any, ...] = tuple(arg.type for arg in args)
        program, like = _subroutine(definition, kinds)
        call = Op(Code.CALL, args, self.builder.site, program)
        return rebuild(like, iter(self.builder.append(call, [value.type for value in program.body.yields]))), {}
