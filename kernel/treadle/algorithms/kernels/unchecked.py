"""Elements of a plain 1-D array or `_row` with no index check, for sorts, where checks are most of the work.

Only for an index that is in range whatever the user's data, in a launch that is a column, such as `(count, 1)`.
On the CPU that gives each thread scalar code of its own, with no idle lanes.
"""

from dataclasses import replace

from treadle.frontend.definitions import intrinsic
from treadle.frontend.scope import Scope
from treadle.frontend.values import Array, Operand, assemble, flatten
from treadle.ir.codes import Code
from treadle.ir.program import Access, Axis, Value
from treadle.types.layout import layout_of
from treadle.types.scalars import uint64


def _element(scope: Scope, values: Array, index: Operand) -> tuple[Access, Value, list[Axis]]:
    assert not values.leading
    access = Access(values.name, 1, 1, layout_of(values.type.dtype).offsets, whole=True, in_range=True)
    return access, values.data, [Axis(scope.settle(index), values.shape[0], values.strides[0])]


@intrinsic
def _row(scope: Scope, values: Array) -> Operand:
    """A row such as `a[i]` as an array of its own, so that a loop does not find its start again in each pass."""
    access = Access(values.name, len(values.leading), len(values.leading) + 1, (0,))
    start = scope.builder.memory(Code.ADDRESS, access, values.data, values.leading, (), (uint64,))[0]
    return replace(values, data=start, leading=())


@intrinsic
def _peek(scope: Scope, values: Array, index: Operand) -> Operand:
    kind = values.type.dtype
    found = scope.builder.memory(Code.LOAD, *_element(scope, values, index), (), layout_of(kind).scalars)
    return assemble(kind, iter(found))


@intrinsic
def _poke(scope: Scope, values: Array, index: Operand, value: Operand) -> None:
    scope.builder.memory(Code.STORE, *_element(scope, values, index), flatten(scope.builder, value))
