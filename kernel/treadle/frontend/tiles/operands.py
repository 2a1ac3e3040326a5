"""The operands of tile operations: reading them from a call, and applying kernel code to their elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from treadle.frontend.definitions import BUILTINS, Function
from treadle.frontend.lowering import NeedsBlocks
from treadle.frontend.scope import Scope
from treadle.frontend.tiles import storage
from treadle.frontend.tiles.storage import Scalars, Tile
from treadle.frontend.values import Composite, Literal, Operand, Record, Static, assemble, describe, flatten, type_of
from treadle.ir.program import Block, Value
from treadle.types.annotations import canonical
from treadle.types.layout import held_arrays, layout_of
from treadle.types.patterns import is_generic
from treadle.types.scalars import int32

MOST_TILE_AXES = 8
MOST_TILE_BYTES = 2**28


def need_blocks(scope: Scope) -> Any:
    """The kernel's own scope, which knows the block."""
    if hasattr(scope.root, "block_dim"):
        return scope.root
    if not getattr(scope.root, "is_kernel", False):
        scope.fail("this works only in a launched kernel", "launch one with wp.launch_tiled")
    raise NeedsBlocks


def tile_in(operand: object) -> Tile | None:
    return operand.thing if isinstance(operand, Static) and isinstance(operand.thing, Tile) else None


def is_absent(operand: Operand) -> bool:
    return isinstance(operand, Static) and operand.thing is None


def tile_of(scope: Scope, operand: Operand, what: str = "this argument") -> Tile:
    tile = tile_in(operand)
    if tile is None:
        scope.fail(f"{what} must be a tile, not {describe(operand)}", "make one with wp.tile_load or wp.tile_zeros")
    return tile


def writable(scope: Scope, tile: Tile) -> Tile:
    if tile.repeats_elements:
        scope.fail("a broadcast tile cannot be changed", "change the tile that it was made from")
    return tile


def as_tuple(operand: Operand) -> Sequence[Operand]:
    if isinstance(operand, Static) and isinstance(operand.thing, list):
        return [Literal(each) if isinstance(each, int) else Static(each) for each in operand.thing]
    return operand if isinstance(operand, tuple) else operand.items if isinstance(operand, Composite) else [operand]


def known_integers(scope: Scope, operand: Operand, what: str) -> tuple[int, ...]:
    return tuple(scope.known_integer(each, what) for each in as_tuple(operand))


def known_number(operand: Operand) -> Any:
    return operand.number if isinstance(operand, Literal) else getattr(operand, "constant", None)


def shape_of(scope: Scope, operand: Operand) -> tuple[int, ...]:
    shape = known_integers(scope, operand, "a tile's size")
    if not 1 <= len(shape) <= MOST_TILE_AXES or min(shape) < 1:
        scope.fail(f"a tile cannot have the shape {shape}", f"give 1 to {MOST_TILE_AXES} sizes of at least 1")
    if math.prod(shape) > MOST_TILE_BYTES:
        scope.fail(f"a tile of shape {shape} is too large", "use smaller tiles, and more blocks")
    return shape


def axis_of(scope: Scope, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        scope.fail(f"there is no axis {axis} among {rank}", "axes start at 0")
    return axis % rank


def dtype_of(scope: Scope, operand: Operand) -> Any:
    try:
        kind = canonical(operand.thing if isinstance(operand, Static) else None)
    except TypeError:
        kind = None
    if not isinstance(kind, type) or is_generic(kind):
        scope.fail(f"dtype must be a type, not {describe(operand)}", "write, for example, dtype=float")
    return kind


def check_storage(scope: Scope, operand: Operand) -> None:
    if getattr(operand, "thing", None) not in ("register", "shared"):
        scope.fail('storage is "register" or "shared"', "either allows every operation")


def index_of(scope: Scope, operand: Operand) -> Value:
    index: Value = scope.expect(operand, int32, "an index or offset in a tile operation")  # type: ignore[assignment]
    return index


def function_of(scope: Scope, operand: Operand) -> Function:
    thing: Any = getattr(operand, "thing", None)
    if getattr(thing, "__module__", None) in ("builtins", "math") or isinstance(thing, str):
        thing = BUILTINS.get(thing if isinstance(thing, str) else thing.__name__)
    if not isinstance(thing, Function):
        scope.fail(f"expected a function, not {describe(operand)}", "give a builtin such as wp.add, or a @wp.func")
    return thing


def make(scope: Scope, dtype: Any, shape: Sequence[int]) -> Tile:
    """A tile that must be filled before it is read."""
    need_blocks(scope)
    if held_arrays(dtype) or not layout_of(dtype).size:
        scope.fail(f"a tile cannot hold {dtype.__name__}", "use numbers, vectors, matrices, or structs of those")
    if math.prod(shape) * layout_of(dtype).size > MOST_TILE_BYTES:
        scope.fail(f"a tile of shape {tuple(shape)} is too large", "use smaller tiles, and more blocks")
    return storage.new_tile(scope.builder, dtype, shape)


def element(dtype: Any, scalars: Scalars) -> Operand:
    return assemble(dtype, iter(scalars))


def scalars_of(scope: Scope, operand: Operand, dtype: Any, what: str = "an element of this tile") -> Scalars:
    return flatten(scope.builder, scope.expect(operand, dtype, what))


def result_type(scope: Scope, formula: Callable[..., Operand], dtypes: Sequence[Any]) -> Any:
    """The type of what a formula gives for elements of these types."""
    trial = Block([Value(int32)])
    with scope.builder.inside(trial):
        result = scope.settle(formula(*(element(kind, list(map(Value, layout_of(kind).scalars))) for kind in dtypes)))
    if not isinstance(result, Value | Composite | Record):
        scope.fail(f"a tile cannot hold {describe(result)}", "the function must return one number, vector or struct")
    return type_of(result)


def broadcast(scope: Scope, tile: Tile, shape: Sequence[int]) -> Tile:
    """By NumPy's rule, except that leading axes of size 1 may also be dropped."""
    if tile.shape == tuple(shape):
        return tile
    own = [(1, 0)] * len(shape) + list(zip(tile.shape, tile.strides, strict=True))
    dropped, kept = own[: -len(shape)], own[-len(shape) :]
    if any(size != 1 for size, _ in dropped) or any(x not in (1, y) for (x, _), y in zip(kept, shape, strict=True)):
        scope.fail(f"{tile} cannot be stretched to the shape {tuple(shape)}", "only an axis of size 1 can be repeated")
    strides = tuple(0 if size == 1 else stride for size, stride in kept)
    return replace(tile, shape=tuple(shape), strides=strides, filled=None)


def mapped(
    scope: Scope, formula: Callable[..., Operand], operands: Sequence[Operand], into: Tile | None = None
) -> Tile:
    """A formula of each element. Operands that are not tiles are the same for all."""
    builder, tiles = scope.builder, [tile for each in operands if (tile := tile_in(each))]

    def of_elements(*elements: Operand) -> Operand:
        remaining = iter(elements)
        return formula(*(next(remaining) if tile_in(each) else each for each in operands))

    shape = into.shape if into else max((tile.shape for tile in tiles), key=len)
    if any(tile.size != math.prod(shape) or tile.shape != shape[-len(tile.shape) :] for tile in tiles if not into):
        scope.fail(f"{' and '.join(map(repr, tiles))} differ in shape", "use wp.tile_broadcast or wp.tile_reshape")
    dtypes = [tile.dtype for tile in tiles]
    target = into or replace(make(scope, result_type(scope, of_elements, dtypes), shape), filled=tiles[0].filled)
    sources = [storage.apart_from(builder, target, broadcast(scope, tile, shape)) for tile in tiles]

    def of_scalars(*columns: Scalars) -> Scalars:
        return scalars_of(scope, of_elements(*map(element, dtypes, columns)), target.dtype)

    return storage.assign(builder, target, sources, of_scalars)


def converted(scope: Scope, operand: Operand, dtype: Any) -> Operand:
    """A number, or each component of a vector or matrix, as another type."""
    settled: Operand = scope.settle(operand, dtype)
    if type_of(settled) is dtype:
        return settled
    operand = settled
    if not isinstance(operand, Value | Composite) or getattr(dtype, "_shape_", None) != operand.type._shape_:
        scope.fail(f"{describe(operand)} cannot be converted to {dtype.__name__}", "convert between types of one shape")
    return element(dtype, [scope.builder.cast(each, dtype._scalar_) for each in flatten(scope.builder, operand)])
