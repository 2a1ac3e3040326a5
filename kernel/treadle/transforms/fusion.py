"""Joining kernels that run over the same threads into one, in which the arrays between them are variables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from treadle.frontend.lowering import LoweredKernel, finish
from treadle.frontend.values import Array
from treadle.ir import program as ir
from treadle.ir.codes import MEMORY, PURE, Code
from treadle.ir.effects import is_own_element
from treadle.ir.program import Access, Block, Op, Program, Value
from treadle.types.layout import held_arrays, layout_of
from treadle.types.scalars import ScalarType, convert, int32

_JOINABLE = frozenset({*PURE, Code.LOAD, Code.STORE, Code.CHECK, Code.IF})

Element = dict[int, Value]
"""The scalars of a thread's own element of one array, by their byte offsets."""


class Joints(NamedTuple):
    """How a kernel's arrays, by their names, are joined to those of the kernels before it.

    Every array named here has the launch's shape, and all but those that are copied are point-wise.
    """

    fed: tuple[tuple[str, int, str], ...]
    """An array that it reads, and the earlier kernel and array that it is."""
    made: tuple[tuple[str, str | None], ...]
    """An array that it writes, and the one that this starts as a copy of. With none, it starts as zeros."""
    stored: tuple[str, ...]
    """Which of those it writes are wanted in memory."""


def point_wise_arrays(lowered: LoweredKernel) -> frozenset[str]:
    """The arrays of which each thread touches only its own element; none if the kernel cannot be joined to others.

    A loop would hide the gain, and an atomic's sum depends on how its launch is cut up.
    """
    program = lowered.program
    ops = list(ir.walk(program.body))
    if not program.rank or program.block_dim or lowered.ambient or any(op.code not in _JOINABLE for op in ops):
        return frozenset()
    if any(held_arrays(each.type.dtype) for each in lowered.arrays):
        return frozenset()
    other_uses = Counter(value for op in ops for value in op.args)
    other_uses.update(value for op in ops for block in op.blocks for value in block.yields)
    for op in ops:
        if op.code in MEMORY and is_own_element(op, program.rank) and op.access.axis_count == program.rank:
            other_uses.subtract([op.args[0], *(axis.stride for axis in ir.axes_of(op))])
    return frozenset(
        each.name
        for each in lowered.arrays
        if not any(other_uses[value] for value in (each.data, *each.strides) if value.constant is None)
    )


def join(kernels: Sequence[LoweredKernel], joints: Sequence[Joints]) -> LoweredKernel:
    """The parameters are those of each kernel in turn, and then the launch's shape."""
    rank = kernels[0].program.rank
    joiner = _Joiner(rank)
    arrays = [each for kernel, joint in zip(kernels, joints, strict=True) for each in joiner.add(kernel, joint)]
    joiner.body.params += joiner.shape
    return finish(Program("fused", joiner.body, rank), arrays, ())


class _Joiner:
    def __init__(self, rank: int) -> None:
        self.body = Block()
        self.shape = [Value(int32) for _ in range(rank)]
        self._indices = [self._append(self.body, Op(Code.TID, (), None, axis), [int32])[0] for axis in range(rank)]
        self._results: list[dict[str, Element]] = []
        self._new: dict[Value, Value] = {}

    def add(self, kernel: LoweredKernel, joints: Joints) -> list[Array]:
        self._new = {param: Value(param.type) for param in kernel.program.body.params}
        self.body.params += self._new.values()
        named = {each.name: each for each in kernel.arrays}
        elements = {named[name].data: self._results[at][source] for name, at, source in joints.fed}
        for name in (*(name for name, _, _ in joints.fed), *(name for name, _ in joints.made)):
            self._new.update(zip(named[name].shape, self.shape, strict=True))
        for name, original in joints.made:
            target = named[name]
            start = _zeros(target) if original is None else elements.get(named[original].data)
            elements[target.data] = start or self._load(named[original or name])
        self._copy(kernel.program.body, self.body, elements)
        self._results.append({name: elements[named[name].data] for name, _ in joints.made})
        for name in joints.stored:
            access, where = self._own_element(named[name])
            self.body.ops.append(Op(Code.STORE, [*where, *self._results[-1][name].values()], None, access))
        return [replace(each, data=self._new[each.data]) for each in kernel.arrays]

    def _own_element(self, array: Array) -> tuple[Access, list[Value]]:
        rank, offsets = len(self.shape), layout_of(array.type.dtype).offsets
        axes = zip(self._indices, self.shape, self._renamed(array.strides), strict=True)
        where = [self._new[array.data], *(value for axis in axes for value in axis)]
        return Access(array.name, rank, rank, offsets, whole=True), where

    def _load(self, array: Array) -> Element:
        access, where = self._own_element(array)
        load = Op(Code.LOAD, where, None, replace(access, optional=True))
        loaded = self._append(self.body, load, layout_of(array.type.dtype).scalars)
        return dict(zip(access.offsets, loaded, strict=True))

    def _renamed(self, values: Sequence[Value]) -> list[Value]:
        return [self._new[value] if value.constant is None else value for value in values]

    @staticmethod
    def _append(block: Block, op: Op, types: Sequence[ScalarType]) -> Sequence[Value]:
        op.results = [Value(kind, None, op) for kind in types]
        block.ops.append(op)
        return op.results

    def _copy(self, source: Block, target: Block, elements: dict[Value, Element]) -> None:
        for op in source.ops:
            results: Sequence[Value] = ()
            if op.code is Code.TID:
                results = [self._indices[op.axis]]
            elif op.code is Code.IF:
                results = self._copy_branch(op, target, elements)
            elif op.code is Code.LOAD and op.args[0] in elements:
                results = [elements[op.args[0]][offset] for offset in op.access.offsets]
            elif op.code is Code.STORE and op.args[0] in elements:
                written = zip(op.access.offsets, self._renamed(ir.written_values(op)), strict=True)
                elements[op.args[0]] = elements[op.args[0]] | dict(written)
            else:
                copied = replace(op, args=self._renamed(op.args))
                results = self._append(target, copied, [value.type for value in op.results])
            self._new.update(zip(op.results, results, strict=True))
        target.yields = self._renamed(source.yields)

    def _copy_branch(self, op: Op, target: Block, elements: dict[Value, Element]) -> Sequence[Value]:
        """Whatever either side stores to an element becomes one more result."""
        blocks, sides = [Block(), Block()], [dict(elements), dict(elements)]
        for source, block, side in zip(op.blocks, blocks, sides, strict=True):
            self._copy(source, block, side)
        changed = _differences(elements, sides)
        for block, side in zip(blocks, sides, strict=True):
            block.yields += [side[base][offset] for base, offset in changed]
        branch = Op(Code.IF, self._renamed(op.args), op.site, op.detail, blocks=blocks)
        results = self._append(target, branch, [value.type for value in blocks[0].yields])
        for (base, offset), merged in zip(changed, results[len(op.results) :], strict=True):
            elements[base] = elements[base] | {offset: merged}
        return results[: len(op.results)]


def _differences(before: Mapping[Value, Element], sides: Sequence[Mapping[Value, Element]]) -> list[tuple[Value, int]]:
    cells = [(base, offset) for base, element in before.items() for offset in element]
    return [(base, at) for base, at in cells if any(side[base][at] is not before[base][at] for side in sides)]


def _zeros(array: Array) -> Element:
    layout = layout_of(array.type.dtype)
    return {at: Value(kind, convert(0, kind)) for at, kind in zip(layout.offsets, layout.scalars, strict=True)}
