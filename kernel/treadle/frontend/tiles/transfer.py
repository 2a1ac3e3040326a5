"""Moving a tile to or from an array, of which only a part may lie under it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from treadle.frontend.places import READ_ONLY_HINT
from treadle.frontend.scope import Scope
from treadle.frontend.tiles import storage
from treadle.frontend.tiles.storage import Scalars, Tile, compute
from treadle.frontend.values import Array, Gathered, Operand, describe
from treadle.ir.codes import Code
from treadle.ir.program import Access, Axis, Value
from treadle.types.layout import layout_of


def array_of(scope: Scope, operand: Operand) -> Array:
    if not isinstance(operand, Array) or isinstance(operand, Gathered) or not operand.shape:
        scope.fail(f"tiles move to and from plain arrays, not {describe(operand)}", "give the array first")
    return operand


def with_rank(scope: Scope, tile: Tile, rank: int) -> Tile:
    """The same elements, with axes of size 1 added in front or taken away."""
    axes = [(1, 0)] * (rank - len(tile.shape)) + list(zip(tile.shape, tile.strides, strict=True))
    while len(axes) > rank:
        spare = next((axis for axis in axes if axis[0] == 1), None)
        if spare is None:
            scope.fail(f"{tile} does not fit {rank} dimension{'s' * (rank > 1)}", "use wp.tile_reshape")
        axes.remove(spare)
    return replace(tile, shape=tuple(size for size, _ in axes), strides=tuple(stride for _, stride in axes))


class Overlap:
    """The elements that a tile at an offset has in common with an array. They need no checks of their own."""

    def __init__(self, scope: Scope, array: Array, shape: Sequence[int], offsets: Sequence[Value]) -> None:
        builder = self.builder = scope.builder
        if len(offsets) != len(shape):
            scope.fail(f"{array.name} needs {len(shape)} offsets, not {len(offsets)}", "give one for each axis")
        self.scope, self.array = scope, array
        self.leading = [self._checked(axis) for axis in array.leading]
        self.in_tile, self.in_array, self.counts = list[Value](), list[Value](), list[Value]()
        self.is_whole = present = builder.true
        for axis in self.leading:
            present = compute(builder, Code.AND, present, self._is_inside(axis))
        for size, offset, extent in zip(shape, offsets, array.shape, strict=True):
            skipped = compute(
                builder, Code.NEG, compute(builder, Code.MIN, compute(builder, Code.MAX, offset, -size), 0)
            )
            first = compute(builder, Code.MIN, compute(builder, Code.MAX, offset, 0), extent)
            count = compute(
                builder, Code.MIN, compute(builder, Code.SUB, size, skipped), compute(builder, Code.SUB, extent, first)
            )
            self.in_tile.append(skipped)
            self.in_array.append(first)
            self.counts.append(compute(builder, Code.SELECT, present, count, 0))
            self.is_whole = compute(builder, Code.AND, self.is_whole, compute(builder, Code.EQ, self.counts[-1], size))
        self.shape = shape

    def _is_inside(self, axis: Axis) -> Value:
        apply, position = self.builder.apply, axis.position
        from_zero = apply(Code.LE, self.builder.constant(0, position.type), position)
        return apply(Code.AND, from_zero, apply(Code.LT, position, self.builder.cast(axis.extent, position.type)))

    def _checked(self, axis: Axis) -> Axis:
        builder, apply, index = self.builder, self.builder.apply, axis.position
        negative = apply(Code.LT, index, builder.constant(0, index.type))
        wrapped = apply(Code.SELECT, negative, apply(Code.ADD, index, builder.cast(axis.extent, index.type)), index)
        message = f"index {{}} is out of range for {self.array.name}, which has {{}} elements on that axis"
        builder.check(self._is_inside(axis._replace(position=wrapped)), message, index, axis.extent)
        return axis._replace(position=wrapped)

    def _move(self, tile: Tile, code: Code, olds: Tile | None = None, keeps_gradient: bool = False) -> None:
        builder, array, layout = self.builder, self.array, layout_of(tile.dtype)
        if tile.dtype is not array.type.dtype:
            self.scope.fail(f"{array.name} is {describe(array)}, which does not take {tile}", "use wp.tile_astype")
        if code is not Code.LOAD and array.read_only:
            self.scope.fail(f"{array.name} is read-only", READ_ONLY_HINT)
        rank, combine = len(self.leading) + len(array.shape), Code.ADD if code is Code.ATOMIC else None
        access = Access(
            array.name, rank, rank, layout.offsets, True, combine, optional=code is Code.LOAD, in_range=True
        )
        access = replace(access, keeps_gradient=keeps_gradient)
        # An axis of size 1 takes no loop, so that a column is shared among the lanes as a row is.
        counts = [1 if size == 1 else count for size, count in zip(self.shape, self.counts, strict=True)]
        any_left = builder.true
        for size, count in zip(self.shape, self.counts, strict=True):
            any_left = (
                compute(builder, Code.AND, any_left, compute(builder, Code.LT, 0, count)) if size == 1 else any_left
            )

        def elements() -> None:
            with storage.each(builder, counts) as indices:
                inner, outer = (
                    [compute(builder, Code.ADD, start, at) for start, at in zip(x, indices, strict=True)]
                    for x in (self.in_tile, self.in_array)
                )
                axes = [*self.leading, *map(Axis, outer, array.shape, array.strides)]
                values: Scalars = () if code is Code.LOAD else tile.load(builder, inner)
                found = builder.memory(
                    code, access, array.data, axes, values, () if code is Code.STORE else layout.scalars
                )
                if target := tile if code is Code.LOAD else olds:
                    target.store(builder, inner, found)

        storage.when(builder, any_left, elements)

    def _clear_unless_whole(self, tile: Tile) -> None:
        def clear() -> None:
            storage.clear(self.builder, tile)

        storage.when(self.builder, self.builder.negate(self.is_whole), clear)

    def load(self, tile: Tile) -> None:
        self._clear_unless_whole(tile)
        self._move(tile, Code.LOAD)

    def store(self, tile: Tile, keeps_gradient: bool) -> None:
        self._move(tile, Code.STORE, keeps_gradient=keeps_gradient)

    def add(self, tile: Tile, olds: Tile) -> None:
        self._clear_unless_whole(olds)
        self._move(tile, Code.ATOMIC, olds)
