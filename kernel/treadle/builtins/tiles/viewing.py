"""Parts and rearrangements of a tile. A view shares its elements with the tile that it comes from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from treadle.builtins.tiles.making import sizes_and_rest
from treadle.builtins.tiles.moving import offsets_of
from treadle.frontend.definitions import intrinsic
from treadle.frontend.places import Element
from treadle.frontend.scope import Scope
from treadle.frontend.tiles import operands, storage, views
from treadle.frontend.tiles.operands import as_tuple, is_absent, tile_in, tile_of, writable
from treadle.frontend.tiles.storage import Tile
from treadle.frontend.tiles.transfer import with_rank
from treadle.frontend.values import Literal, Operand, Static
from treadle.ir.codes import Code
from treadle.ir.program import Value


def _window(scope: Scope, tile: Tile, offsets: Sequence[Value], shape: Sequence[int]) -> Tile:
    if not len(offsets) == len(shape) == len(tile.shape):
        scope.fail(f"a part of {tile} needs an offset and a size for each axis", "write, for example, offset=(i, 0)")
    return views.window(scope, tile, offsets, shape)


@intrinsic
def tile_view(
    scope: Scope,
    t: Operand,
    *args: Operand,
    offset: Operand = None,
    shape: Operand = None,
    i: Operand = None,
    j: Operand = None,
    m: Operand = None,
    n: Operand = None,
) -> Operand:
    """The part of `shape` that starts at `offset`. With no shape, the offset picks along the first axes."""
    tile, named = tile_of(scope, t), (i, j, m, n)
    is_pair = len(args) == 2 and len(tile.shape) == 2 and not any(isinstance(x, tuple | Static) for x in args)
    if is_pair or len(args) > 2 or not all(map(is_absent, named)):
        tile = with_rank(scope, tile, 2)
        defaults = map(Literal, (0, 0, 1, tile.shape[1]))
        parts = [y if is_absent(x) else x for x, y in zip((*args, *named[len(args) :]), defaults, strict=False)]
        offset, shape = tuple(parts[:2]), tuple(parts[2:])
    else:
        offset, shape = [*args, *(offset, shape)[len(args) :]][:2]
    if not is_absent(shape):
        return Static(_window(scope, tile, offsets_of(scope, offset, len(tile.shape)), operands.shape_of(scope, shape)))
    keys = [] if is_absent(offset) else as_tuple(offset)
    if len(keys) >= len(tile.shape):
        scope.fail(f"this offset leaves no axis of {tile}", "give a shape, or read the element by indexing")
    return views.subscript(scope, tile, keys).read()


@intrinsic
def tile_assign(
    scope: Scope,
    dst: Operand,
    *args: Operand,
    src: Operand = None,
    offset: Operand = None,
    i: Operand = None,
    j: Operand = None,
) -> None:
    """Copy the tile `src` into `dst`, starting at `offset`."""
    target = writable(scope, tile_of(scope, dst))
    at = next((at for at, each in enumerate(args) if tile_in(each)), len(args))
    source, older = tile_of(scope, (*args, src)[at], "src"), [x for x in (*args[:at], i, j) if not is_absent(x)]
    if older:
        target, offset = with_rank(scope, target, len(older)), tuple(older)
    else:
        offset = (*args[at + 1 :], offset)[0]
    source = with_rank(scope, source, len(target.shape))
    part = _window(scope, target, offsets_of(scope, offset, len(target.shape)), source.shape)
    operands.mapped(scope, lambda each: each, [Static(source)], part)


def _element(scope: Scope, a: Operand, indices: Sequence[Operand]) -> Element:
    place = views.subscript(scope, tile_of(scope, a), indices)
    if not isinstance(place, Element):
        scope.fail(f"{tile_of(scope, a)} needs an index for each axis", "use wp.tile_view for a part")
    return place


@intrinsic
def tile_extract(scope: Scope, a: Operand, *indices: Operand) -> Operand:
    """`a[indices]`: one element of a tile. Each thread may read a different one."""
    return _element(scope, a, indices).read()


def _scatter(scope: Scope, a: Operand, args: Sequence[Operand], change: Callable[[Element, Operand], object]) -> None:
    if len(args) < 3:
        scope.fail("this takes a tile, its indices, a value and whether there is one", "give an index for each axis")
    scope.only_if(scope.truth(args[-1]), lambda: change(_element(scope, a, args[:-2]), args[-2]))


@intrinsic
def tile_scatter_add(scope: Scope, a: Operand, *indices_value_has_value: Operand, atomic: Operand = True) -> None:
    """Each thread that has a value adds it to an element of a tile."""
    _scatter(scope, a, indices_value_has_value, lambda place, value: place.update(Code.ADD, value))


@intrinsic
def tile_scatter_masked(scope: Scope, a: Operand, *indices_value_has_value: Operand) -> None:
    """Each thread that has a value stores it in an element of a tile."""
    _scatter(scope, a, indices_value_has_value, lambda place, value: place.write(value))


@intrinsic
def tile_transpose(scope: Scope, a: Operand) -> Operand:
    """A view with the two axes swapped."""
    return Static(with_rank(scope, tile_of(scope, a), 2).permuted([1, 0]))


@intrinsic
def tile_broadcast(
    scope: Scope, a: Operand, *args: Operand, shape: Operand = None, m: Operand = None, n: Operand = None
) -> Operand:
    """A read-only view that repeats a tile to fill `shape`, by NumPy's rule."""
    return Static(operands.broadcast(scope, tile_of(scope, a), sizes_and_rest(scope, args, shape, m, n)[0]))


@intrinsic
def tile_reshape(scope: Scope, t: Operand, shape: Operand) -> Operand:
    """The same elements in another shape, of which one size may be -1. It is a view if they lie in order."""
    tile, given = tile_of(scope, t), operands.known_integers(scope, shape, "a tile's size")
    known = math.prod(size for size in given if size != -1)
    sizes = [tile.size // max(known, 1) if size == -1 and given.count(-1) == 1 else size for size in given]
    if math.prod(operands.shape_of(scope, tuple(map(Literal, sizes)))) != tile.size:
        scope.fail(f"{tile} cannot take the shape {tuple(sizes)}", "keep the number of elements")
    dense = tile if tile.is_dense else storage.duplicate(scope.builder, tile)
    return Static(replace(dense.reshaped(sizes), filled=None))


@intrinsic
def tile_squeeze(scope: Scope, t: Operand, axis: Operand = None) -> Operand:
    """A view without the axes of size 1, or without those of them that `axis` names."""
    tile = tile_of(scope, t)
    rank = len(tile.shape)
    if is_absent(axis):
        dropped = [at for at in range(rank) if tile.shape[at] == 1]
    else:
        dropped = [operands.axis_of(scope, at, rank) for at in operands.known_integers(scope, axis, "an axis")]
    if any(tile.shape[at] != 1 for at in dropped):
        scope.fail(f"only an axis of size 1 can be dropped from {tile}", "leave axis out to drop all such")
    return Static(tile.permuted([at for at in range(rank) if at not in dropped] or [0]))
