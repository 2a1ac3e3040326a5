"""`zeros` and `empty` inside a kernel, which make an array for one thread."""

import math

from treadle.frontend.definitions import Function, intrinsic_named, kernel_only
from treadle.frontend.scope import Scope
from treadle.frontend.tiles.operands import dtype_of, known_integers
from treadle.frontend.values import Array, Operand
from treadle.ir.codes import Code
from treadle.ir.program import Local, Op
from treadle.types.array_annotations import MOST_DIMENSIONS
from treadle.types.layout import held_arrays, layout_of
from treadle.types.patterns import ArrayType
from treadle.types.scalars import int32, int64, uint64

_MANUAL_SECTION = "Arrays"

_MOST_NUMBERS = 4096


def _maker(name: str, doc: str) -> Function:
    @kernel_only
    @intrinsic_named(name, doc)
    def emit(scope: Scope, shape: Operand, dtype: Operand = float) -> Operand:
        builder, sizes, kind = scope.builder, known_integers(scope, shape, "an array's size"), dtype_of(scope, dtype)
        layout, count = layout_of(kind), math.prod(sizes)
        if not 1 <= len(sizes) <= MOST_DIMENSIONS or min(sizes) < 1:
            scope.fail(f"a local array cannot have the shape {sizes}", f"give 1 to {MOST_DIMENSIONS} sizes from 1")
        if held_arrays(kind):
            scope.fail(f"a local array cannot hold {kind.__name__}", "use a type with no arrays in it")
        if count * max(len(layout.scalars), 1) > _MOST_NUMBERS:
            scope.fail(f"a local array holds at most {_MOST_NUMBERS} numbers", "pass in an array with a row per thread")
        scope.spend(count * len(layout.scalars))
        offsets = tuple(at * layout.size + offset for at in range(count) for offset in layout.offsets)
        cells = Local(layout.scalars * count, offsets, count * layout.size)
        (address,) = builder.append(Op(Code.LOCAL, (), builder.site, cells), [uint64])
        builder.forget_memory()
        strides = [builder.constant(layout.size * math.prod(sizes[at + 1 :]), int64) for at in range(len(sizes))]
        extents = [builder.constant(size, int32) for size in sizes]
        return Array(ArrayType(kind, len(sizes)), address, strides, extents, "a local array")

    return emit


_maker("zeros", "An array of zeros for this thread alone. Its shape is known when the kernel is compiled.")
_maker("empty", "The same as `zeros`.")
