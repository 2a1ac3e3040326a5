"""Elements of a plain 1-D array or row with no index check, for the loops of sorts, where checks are most of the work.

Only for an index that is in range whatever the user's data, in a launch that is a column, such as `(count, 1)`.
On the CPU that gives each thread scalar code of its own, with no idle lanes.
"""

from treadle.frontend.definitions import intrinsic
from treadle.frontend.scope import Scope
from treadle.frontend.values import Array, Operand, assemble, flatten
from treadle.ir.codes import Code
from treadle.ir.program import Access, Axis, Value
from treadle.types.layout import layout_of


def _element(scope: Scope, values: Array, index: Operand) -> tuple[Access, Value, list[Axis]]:
    axes = [*values.leading, Axis(scope.settle(index), values.shape[0], values.strides[0])]
    offsets = layout_of(values.type.dtype).offsets
    return Access(values.name, len(axes), len(axes), offsets, whole=True, in_range=True), values.data, axes


@intrinsic
def _peek(scope: Scope, values: Array, index: Operand) -> Operand:
    kind = values.type.dtype
    found = scope.builder.memory(Code.LOAD, *_element(scope, values, index), (), layout_of(kind).scalars)
    return assemble(kind, iter(found))


@intrinsic
def _poke(scope: Scope, values: Array, index: Operand, value: Operand) -> None:
    scope.builder.memory(Code.STORE, *_element(scope, values, index), flatten(scope.builder, value))
