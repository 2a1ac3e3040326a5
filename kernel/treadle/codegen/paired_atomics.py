"""Finding atomics that update `a[..., k]` and then `a[..., k + 1]`, as splatting does. One update can serve both."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from treadle.ir import program as ir
from treadle.ir.codes import PURE, Code
from treadle.ir.effects import MERGEABLE
from treadle.ir.program import Block, Op, Value

WORD_BYTES = 4


def neighbouring_atomics(block: Block, used: Collection[Value]) -> Iterator[tuple[Op, Op]]:
    """Pairs whose first may wait for its second, since nothing between them could see the difference."""
    waiting: dict[Value, Op] = {}
    for op in block.ops:
        if op.code in PURE:
            continue
        if op.code is not Code.ATOMIC or op.access.combine not in MERGEABLE or any(each in used for each in op.results):
            waiting.clear()
            continue
        if any(other.access.combine != op.access.combine for other in waiting.values()):
            waiting.clear()  # Two arrays may be one.
        first = waiting.pop(op.args[0], None)
        if first and _is_next_word(first, op):
            yield first, op
        else:
            waiting[op.args[0]] = op


def _is_next_word(first: Op, second: Op) -> bool:
    if first.access != second.access or len(first.results) != 1 or not first.access.axis_count:
        return False
    (*outer, last), (*other_outer, other_last) = ir.axes_of(first), ir.axes_of(second)
    (start, distance), (other_start, other_distance) = _split(last.position), _split(other_last.position)
    kind = first.results[0].type
    return (
        kind is second.results[0].type
        and kind._bits_ == 8 * WORD_BYTES
        and last.stride.constant == WORD_BYTES
        and (outer, last[1:]) == (other_outer, other_last[1:])
        and (start, distance + 1) == (other_start, other_distance)
    )


def _split(index: Value) -> tuple[Value, int]:
    """An index as another value plus a constant."""
    op = index.op
    if op is not None and op.code in (Code.ADD, Code.SUB):
        for start, step in (op.args, op.args[::-1]) if op.code is Code.ADD else (op.args,):
            if step.constant is not None:
                start, distance = _split(start)
                return start, distance + int(step.constant if op.code is Code.ADD else -step.constant)
    return index, 0
