"""Tiles to and from arrays. Offsets count elements, except in Warp 1.5's spelling, where they count tiles."""

from collections.abc import Callable, Sequence
from typing import Any

from treadle.frontend.definitions import intrinsic
from treadle.frontend.places import Element, index_array
from treadle.frontend.scope import Scope
from treadle.frontend.tiles import operands, storage
from treadle.frontend.tiles.operands import (
    as_tuple,
    index_of,
    is_absent,
    known_number,
    make,
    need_blocks,
    tile_in,
    tile_of,
)
from treadle.frontend.tiles.storage import Tile, compute, each, integer
from treadle.frontend.tiles.transfer import Overlap, array_of, with_rank
from treadle.frontend.values import Array, Operand, Static
from treadle.ir.codes import Code
from treadle.ir.program import Value


def _given(*options: Operand) -> list[Operand]:
    return [each for each in options if not is_absent(each)]


def offsets_of(scope: Scope, offset: Operand, rank: int) -> list[Value]:
    if is_absent(offset):
        return [integer(scope.builder, 0)] * rank
    return [index_of(scope, each) for each in as_tuple(offset)]


def _in_elements(scope: Scope, array: Array, indices: Sequence[Operand], shape: Sequence[int]) -> list[Value]:
    builder, sizes = scope.builder, [1, *shape][-len(indices) :]
    if len(indices) == 1 and len(shape) == 2:
        sizes = [shape[0] * shape[1]]
    offsets = [compute(builder, Code.MUL, index_of(scope, at), size) for at, size in zip(indices, sizes, strict=False)]
    return [compute(builder, Code.ADD, *offsets)] if len(offsets) == 2 and len(array.shape) == 1 else offsets


@intrinsic
def tile_load(
    scope: Scope,
    a: Operand,
    *args: Operand,
    shape: Operand = None,
    offset: Operand = None,
    storage: Operand = "register",
    bounds_check: Operand = True,
    aligned: Operand = False,
    i: Operand = None,
    j: Operand = None,
    m: Operand = None,
    n: Operand = None,
) -> Operand:
    """A tile of `shape` from an array, starting at `offset`. What lies outside the array reads as zero."""
    array, numbers = array_of(scope, a), [each for each in args if not isinstance(getattr(each, "thing", 0), str)]
    operands.check_storage(scope, next((each for each in args if isinstance(getattr(each, "thing", 0), str)), storage))
    older = _given(i, j, m, n) or len(numbers) == 4
    if older or (len(numbers) == 2 and not isinstance(numbers[0], tuple | Static) and not known_number(numbers[0])):
        numbers = [*numbers, *_given(i, j, m, n)]
        if len(numbers) not in (2, 4):
            scope.fail("tile_load takes i and n, or i, j, m and n", "or write shape= and offset=")
        sizes = operands.shape_of(scope, tuple(numbers[len(numbers) // 2 :]))
        offsets = _in_elements(scope, array, numbers[: len(numbers) // 2], sizes)
    else:
        shape, offset, *extra = (*numbers, *(shape, offset)[len(numbers) :])
        if is_absent(shape) or extra[2:]:
            scope.fail("tile_load takes an array, a shape and an offset", "write, for example, shape=(16, 16)")
        sizes, offsets = operands.shape_of(scope, shape), offsets_of(scope, offset, len(array.shape))
    tile = make(scope, array.type.dtype, sizes)
    view = with_rank(scope, tile, len(array.shape))
    Overlap(scope, array, view.shape, offsets).load(view)
    return Static(tile)


def _destination(
    scope: Scope, a: Operand, args: Sequence[Operand], t: Operand, offset: Operand, older: Sequence[Operand]
) -> tuple[Overlap, Tile, tuple[int, ...]]:
    array, at = array_of(scope, a), next((at for at, each in enumerate(args) if tile_in(each)), len(args))
    tile, indices = tile_of(scope, (*args, t)[at], "what is stored"), [*args[:at], *_given(*older)]
    if len(indices) > 2:
        scope.fail("this takes an array, a tile and an offset", "write, for example, offset=(i, j)")
    view = with_rank(scope, tile, len(array.shape))
    if indices:
        offsets = _in_elements(scope, array, indices, tile.shape)
    else:
        offsets = offsets_of(scope, (*args[at + 1 :], offset)[0], len(array.shape))
    return Overlap(scope, array, view.shape, offsets), view, tile.shape


@intrinsic
def tile_store(
    scope: Scope,
    a: Operand,
    *args: Operand,
    t: Operand = None,
    offset: Operand = None,
    bounds_check: Operand = True,
    aligned: Operand = False,
    i: Operand = None,
    j: Operand = None,
) -> None:
    """Store the tile `t` in an array, starting at `offset`. What lies outside the array is left out."""
    overlap, view, _ = _destination(scope, a, args, t, offset, (i, j))
    overlap.store(view, keeps_gradient=bool(_given(i, j) or (args and not tile_in(args[0]))))


def _check_addable(scope: Scope, tile: Tile) -> None:
    if not hasattr(tile.dtype, "_scalar_") or tile.dtype._scalar_._kind_ == "b":
        scope.fail(f"{tile} cannot be added", "use numbers, vectors or matrices")


@intrinsic
def tile_atomic_add(
    scope: Scope,
    a: Operand,
    *args: Operand,
    t: Operand = None,
    offset: Operand = None,
    bounds_check: Operand = True,
    x: Operand = None,
    y: Operand = None,
) -> Operand:
    """Add the tile `t` to an array atomically, starting at `offset`, and give a tile of the old values."""
    overlap, view, shape = _destination(scope, a, args, t, offset, (x, y))
    _check_addable(scope, view)
    olds = make(scope, view.dtype, view.shape)
    overlap.add(view, olds)
    return Static(olds.reshaped(shape))


def _indexed(
    scope: Scope,
    array: Array,
    indices: Operand,
    shape: Sequence[int],
    offset: Operand,
    along: Operand,
    inside: Callable[[Sequence[Value], Any], None],
    outside: Callable[[Sequence[Value]], None] = lambda at: None,
) -> None:
    """Visit a tile's elements, whose places along one axis of the array come from a tile of indices."""
    need_blocks(scope)
    builder, picks = scope.builder, with_rank(scope, tile_of(scope, indices, "indices"), 1)
    axis, offsets = (
        operands.axis_of(scope, scope.known_integer(along, "axis"), len(shape)),
        offsets_of(scope, offset, len(shape)),
    )
    if not len(shape) == len(offsets) == len(array.shape) or picks.size != shape[axis]:
        scope.fail(
            f"the shape {shape} does not fit {array.name} and {picks}", "give an index for each place on the axis"
        )
    with each(builder, shape) as at:
        pick = index_of(scope, operands.element(picks.dtype, picks.load(builder, [at[axis]])))
        where = [
            compute(builder, Code.ADD, x, pick if n == axis else y)
            for n, (x, y) in enumerate(zip(offsets, at, strict=True))
        ]
        fits = builder.true
        for index, extent in zip(where, array.shape, strict=True):
            within = compute(
                builder, Code.AND, compute(builder, Code.LE, 0, index), compute(builder, Code.LT, index, extent)
            )
            fits = compute(builder, Code.AND, fits, within)
        storage.when(builder, fits, lambda: inside(at, index_array(scope, array, where)), lambda: outside(at))


def _keep_in(scope: Scope, tile: Tile) -> Callable[[Sequence[Value], Operand], None]:
    return lambda at, value: tile.store(scope.builder, at, operands.scalars_of(scope, value, tile.dtype))


def _element_of(scope: Scope, tile: Tile, at: Sequence[Value]) -> Operand:
    return operands.element(tile.dtype, tile.load(scope.builder, at))


@intrinsic
def tile_load_indexed(
    scope: Scope,
    a: Operand,
    indices: Operand,
    shape: Operand,
    offset: Operand = None,
    axis: Operand = 0,
    storage: Operand = "register",
) -> Operand:
    """Like `tile_load`, but along `axis` it reads the places that the tile `indices` lists."""
    operands.check_storage(scope, storage)
    array = array_of(scope, a)
    tile = tile_of(scope, scope.call_builtin("tile_zeros", shape, Static(array.type.dtype)))
    _indexed(scope, array, indices, tile.shape, offset, axis, lambda at, x: _keep_in(scope, tile)(at, x.read()))
    return Static(tile)


@intrinsic
def tile_store_indexed(
    scope: Scope, a: Operand, indices: Operand, t: Operand, offset: Operand = None, axis: Operand = 0
) -> None:
    """Like `tile_store`, but along `axis` it writes the places that the tile `indices` lists."""
    tile = tile_of(scope, t)
    _indexed(
        scope,
        array_of(scope, a),
        indices,
        tile.shape,
        offset,
        axis,
        lambda at, x: x.write(_element_of(scope, tile, at)),
    )


@intrinsic
def tile_atomic_add_indexed(
    scope: Scope, a: Operand, indices: Operand, t: Operand, offset: Operand = None, axis: Operand = 0
) -> Operand:
    """Like `tile_atomic_add`, but along `axis` it adds at the places that the tile `indices` lists."""
    tile = tile_of(scope, t)
    olds = storage.clear(scope.builder, make(scope, tile.dtype, tile.shape))

    def add(at: Sequence[Value], place: Element) -> None:
        _keep_in(scope, olds)(at, place.update(Code.ADD, _element_of(scope, tile, at)))

    _indexed(scope, array_of(scope, a), indices, tile.shape, offset, axis, add)
    return Static(olds)
