"""New tiles, scratch arrays, and the passage between tiles and each thread's own values."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from treadle.frontend.definitions import BUILTINS, Function, intrinsic, intrinsic_named
from treadle.frontend.scope import Scope
from treadle.frontend.tiles import operands, storage
from treadle.frontend.tiles.operands import is_absent, known_number, make, need_blocks
from treadle.frontend.tiles.storage import Scalars, Tile, aligned, compute, count_up, each
from treadle.frontend.tiles.views import checked_index
from treadle.frontend.values import Composite, Literal, Operand, Static, as_value, describe, flatten, type_of
from treadle.ir.codes import Code
from treadle.ir.program import Value
from treadle.types.annotations import canonical
from treadle.types.composites import shaped
from treadle.types.layout import layout_of
from treadle.types.patterns import TileType
from treadle.types.scalars import float32, float64, int32, uint32


def sizes_and_rest(
    scope: Scope, args: Sequence[Operand], shape: Operand, m: Operand, n: Operand
) -> tuple[tuple[int, ...], Sequence[Operand]]:
    """A shape, given today's way or as Warp 1.5's m and n, and the arguments after it."""
    count = next(
        (at for at, each in enumerate(args) if isinstance(each, Static) and not isinstance(each.thing, list)), len(args)
    )
    sizes = [each for each in (*args[:count], shape, m, n) if not is_absent(each)]
    if not 1 <= len(sizes) <= 2:
        scope.fail("this needs the shape of a tile", "write, for example, shape=(16, 16)")
    return operands.shape_of(scope, sizes[0] if len(sizes) == 1 else tuple(sizes)), args[count:]


def _filled(scope: Scope, value: Operand, dtype: Any, shape: Sequence[int]) -> Tile:
    tile = make(scope, dtype, shape)
    scalars = operands.scalars_of(scope, value, dtype)
    return storage.assign(scope.builder, tile, [], lambda: scalars)


def _constant_tile(name: str, number: int, doc: str) -> Function:
    @intrinsic_named(name, doc)
    def emit(
        scope: Scope,
        *args: Operand,
        shape: Operand = None,
        dtype: Operand = float,
        storage: Operand = "register",
        m: Operand = None,
        n: Operand = None,
    ) -> Operand:
        sizes, rest = sizes_and_rest(scope, args, shape, m, n)
        if len(rest) > 2:
            scope.fail(f"{name} takes a shape, a dtype and a storage", "write, for example, shape=(16, 16)")
        dtype, storage = [*rest, *(dtype, storage)[len(rest) :]][:2]
        operands.check_storage(scope, storage)
        kind = operands.dtype_of(scope, dtype)
        scalars = [scope.builder.constant(number, each) for each in layout_of(kind).scalars]
        return Static(_filled(scope, operands.element(kind, scalars), kind, sizes))

    return emit


tile_zeros = _constant_tile("tile_zeros", 0, "A tile of zeros.")
tile_ones = _constant_tile("tile_ones", 1, "A tile of ones.")
tile_empty = _constant_tile("tile_empty", 0, "A tile to be filled later. Until then it holds zeros.")


@intrinsic
def tile_full(
    scope: Scope, shape: Operand, value: Operand, dtype: Operand = None, storage: Operand = "register"
) -> Operand:
    """A tile with one value throughout."""
    operands.check_storage(scope, storage)
    kind = type_of(scope.settle(value)) if is_absent(dtype) else operands.dtype_of(scope, dtype)
    if not isinstance(kind, type) or isinstance(value, Static):
        scope.fail(f"a tile cannot hold {describe(value)}", "give a number, vector, matrix or struct")
    return Static(_filled(scope, operands.converted(scope, value, kind), kind, operands.shape_of(scope, shape)))


@intrinsic
def tile_arange(scope: Scope, *args: Operand, dtype: Operand = None, storage: Operand = "register") -> Operand:
    """A tile of the numbers from `start`, by default 0, up to `stop`, in steps of `step`, by default 1."""
    operands.check_storage(scope, storage)
    builder, numbers = scope.builder, list(map(known_number, args))
    if not 1 <= len(args) <= 3 or None in numbers or not all(map(math.isfinite, numbers)):
        scope.fail("tile_arange takes a stop, a start and a stop, or those and a step", "each must be a constant")
    start, stop, step = (0, numbers[0], 1) if len(args) == 1 else (*numbers, 1)[:3]
    count = math.ceil(min(max((stop - start) / step, 0), 2**31)) if step else 0
    kind = float32 if is_absent(dtype) else operands.dtype_of(scope, dtype)
    if getattr(kind, "_shape_", None) != () or kind._kind_ == "b" or not count:
        scope.fail("tile_arange needs a type of number, and a range that is not empty", "check the step's sign")
    tile, wide = make(scope, kind, [count]), float64 if kind._kind_ == "f" else kind
    with each(builder, tile.shape) as (at,):
        moved = builder.apply(Code.MUL, builder.cast(at, wide), builder.constant(step, wide))
        tile.store(builder, [at], [builder.cast(builder.apply(Code.ADD, builder.constant(start, wide), moved), kind)])
    return Static(tile)


def _random_tile(name: str, draw: str, what: str) -> Function:
    @intrinsic_named(name, f"A tile of random {what}, as from `{draw}`. The state `rng` is not advanced.")
    def emit(
        scope: Scope,
        shape: Operand,
        rng: Operand,
        min: Operand = None,
        max: Operand = None,
        storage: Operand = "register",
    ) -> Operand:
        builder, sizes = scope.builder, operands.shape_of(scope, shape)
        operands.check_storage(scope, storage if is_absent(min) or not isinstance(min, Static) else min)
        bounds = [bound for bound in (min, max) if not isinstance(bound, Static)]
        states = operands.tile_of(scope, scope.call_builtin("tile", scope.expect(rng, uint32, "rng")))
        tile = make(scope, int32 if draw == "randi" else float32, [math.prod(sizes)])

        def one_draw(at: Value, state: Scalars) -> Scalars:
            tile.store(builder, [at], [scope.call_scalar_builtin(draw, state[0], *bounds)])
            return [scope.call_scalar_builtin("randu", state[0])]

        # Each thread draws every so many elements from a sequence of its own, which gives Warp's numbers.
        with each(builder, [states.size]) as (lane,):
            seed = compute(builder, Code.ADD, builder.cast(states.load(builder, [lane])[0], int32), lane)
            count_up(builder, lane, tile.size, [scope.call_scalar_builtin("rand_init", seed)], one_draw, states.size)
        return Static(tile.reshaped(sizes))

    return emit


tile_randi = _random_tile("tile_randi", "randi", "integers")
tile_randf = _random_tile("tile_randf", "randf", "floats")


class _TileMaker(Function):
    """In an annotation, `tile[float, 8, 4]` and `tile(dtype=float, shape=(8, 4))` name a type of tile."""

    _makes_ = TileType

    def __call__(self, dtype: Any = Any, shape: Any = None, storage: str = "register") -> TileType:
        sizes = None if shape is None or shape is Any else shape if isinstance(shape, tuple | list) else [shape]
        return TileType(
            canonical(dtype), tuple(int(x) if hasattr(x, "__index__") else None for x in sizes) if sizes else None
        )

    def __getitem__(self, parts: Any) -> TileType:
        dtype, *sizes = parts if isinstance(parts, tuple) else [parts]
        return self(dtype, sizes[0] if len(sizes) == 1 else sizes or None)


BUILTINS["tile"] = _TileMaker("tile")


@intrinsic
def tile(scope: Scope, x: Operand, preserve_type: Operand = False) -> Operand:
    """A tile of each thread's `x`, along its last axis. A vector or matrix adds its axes, unless `preserve_type`."""
    kernel, builder, value = need_blocks(scope), scope.builder, scope.settle(x)
    if not isinstance(type_of(value), type) or isinstance(value, Static):
        scope.fail(f"a tile cannot hold {describe(value)}", "give a number, vector, matrix or struct")
    split = isinstance(value, Composite) and not known_number(preserve_type)
    dtype, outer = (value.type._scalar_, value.type._shape_) if split else (value.type, ())
    result, scalars = make(scope, dtype, [*outer, kernel.block_dim]), flatten(builder, value)
    if kernel.thread_count.constant is None:
        result = replace(storage.clear(builder, result), filled=kernel.thread_count)
    rows = result.reshaped([math.prod(outer), kernel.block_dim])
    for row, part in enumerate([[x] for x in scalars] if split else [scalars]):
        rows.store(builder, [row, kernel.lane], part)
    return Static(result)


@intrinsic
def untile(scope: Scope, a: Operand) -> Operand:
    """This thread's part of a tile whose last axis is the size of the block."""
    kernel, builder, tile = need_blocks(scope), scope.builder, operands.tile_of(scope, a)
    *outer, last = tile.shape
    if last != kernel.block_dim:
        scope.fail(f"{tile} does not end in the block's size, {kernel.block_dim}", "launch with that block_dim")
    if math.prod(outer) == 1:
        return operands.element(tile.dtype, tile.load(builder, [0] * len(outer) + [kernel.lane]))
    if len(outer) > 2 or getattr(tile.dtype, "_shape_", None) != () or hasattr(tile.dtype, "_members_"):
        scope.fail(f"{tile} does not give each thread a number, vector or matrix", "use wp.tile_reshape")
    scope.spend(math.prod(outer))
    cells = [[at] if len(outer) == 1 else divmod(at, outer[1]) for at in range(math.prod(outer))]
    return Composite(shaped(tuple(outer), tile.dtype), [tile.load(builder, [*at, kernel.lane])[0] for at in cells])


@intrinsic
def tile_from_thread(
    scope: Scope, shape: Operand, value: Operand, thread_idx: Operand, storage: Operand = "register"
) -> Operand:
    """A tile that holds throughout the `value` of one thread of the block."""
    operands.check_storage(scope, storage)
    values = operands.tile_of(scope, scope.call_builtin("tile", value, scope.builder.true))
    chosen = values.load(scope.builder, [checked_index(scope, thread_idx, values.size)])
    return Static(_filled(scope, operands.element(values.dtype, chosen), values.dtype, operands.shape_of(scope, shape)))


@intrinsic
def block_dim(scope: Scope) -> Operand:
    """How many threads a block has. It is known when the kernel is compiled."""
    return scope.builder.constant(need_blocks(scope).block_dim, int32)


@intrinsic
def thread_in_block(scope: Scope) -> Operand:
    """This thread's number in its block, from 0."""
    return as_value(need_blocks(scope).lane)


@intrinsic
def block_barrier(scope: Scope) -> None:
    """Wait for the block's other threads, and then see all that they have written."""
    need_blocks(scope)
    storage.barrier(scope.builder)


@intrinsic
def scratch_array(scope: Scope, shape: Operand, dtype: Operand = float, per_thread: Operand = False) -> Operand:
    """A tile of zeros in the block's scratch memory. With `per_thread`, each thread has one of its own."""
    kernel, builder = need_blocks(scope), scope.builder
    sizes, kind = operands.shape_of(scope, shape), operands.dtype_of(scope, dtype)
    if not scope.known_integer(per_thread, "per_thread"):
        return Static(storage.clear(builder, make(scope, kind, sizes)))
    # Threads are the last axis, so that neighbours use neighbouring memory.
    whole = storage.clear(builder, make(scope, kind, [*sizes, kernel.block_dim]))
    return Static(
        replace(whole, shape=sizes, strides=whole.strides[:-1], offset=compute(builder, Code.ADD, 0, kernel.lane))
    )


@intrinsic
def scratch_size(scope: Scope, shape: Operand, dtype: Operand = float) -> Operand:
    """The bytes of scratch memory that an array takes, with its alignment."""
    return Literal(
        aligned(math.prod(operands.shape_of(scope, shape)) * layout_of(operands.dtype_of(scope, dtype)).size)
    )
