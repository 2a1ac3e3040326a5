"""Copying a program, for the passes that make a changed one and leave the original whole."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace

from treadle.ir.builder import Builder, bounded_nesting
from treadle.ir.codes import Code
from treadle.ir.passes import optimise
from treadle.ir.program import Block, Op, Program, Value
from treadle.ir.verifier import verify
from treadle.types.scalars import int32


class Copier:
    """The copy takes the original's parameters, then the launch's shape, then any in `extra_params`."""

    left_out: Container[Value] = ()
    """Values that the copy's branches and loops do not carry."""

    def __init__(self, program: Program) -> None:
        self.builder, self.original = Builder(), program
        self.shape = [Value(int32) for _ in range(max(program.rank, 1))]
        self.extra_params: list[Value] = []
        self.new: dict[Value, Value] = {}

    def build(self) -> Program:
        body = self.builder.block
        with bounded_nesting(self.builder):
            self.block(self.original.body)
            body.params = [*self.original.body.params, *self.shape, *self.extra_params]
            program = replace(self.original, body=body, rank=len(self.shape))
            optimise(program)
            verify(program)
        return program

    def thread_number(self) -> Value:
        """Its place in the launch, from 0."""
        builder = self.builder
        number = builder.thread_index(0)
        for axis, size in enumerate(self.shape[1:], 1):
            number = builder.apply(Code.ADD, builder.apply(Code.MUL, number, size), builder.thread_index(axis))
        return number

    def news(self, values: Sequence[Value]) -> list[Value]:
        return [self.new.get(value, value) for value in values]

    def block(self, block: Block) -> None:
        for op in block.ops:
            self.operation(op)

    def operation(self, op: Op) -> None:
        def carried(values: Sequence[Value]) -> list[Value]:
            """The last of these line up with the results."""
            others = len(values) - len(op.results)
            pairs = zip(values[others:], op.results, strict=True)
            return [*values[:others], *(value for value, result in pairs if result not in self.left_out)]

        is_loop = op.code is Code.LOOP
        copy = replace(
            op, args=self.news(carried(op.args) if is_loop else op.args), blocks=[Block() for _ in op.blocks]
        )
        for old, new in zip(op.blocks, copy.blocks, strict=True):
            params = carried(old.params) if is_loop else old.params
            new.params = [Value(param.type, None, copy) for param in params]
            self.new.update(zip(params, new.params, strict=True))
            with self.builder.inside(new):
                self.block(old)
            new.yields = self.news(carried(old.yields))
        results = carried(op.results) if op.blocks else op.results
        self.new.update(zip(results, self.builder.append(copy, [each.type for each in results]), strict=True))
