"""Scattered loads without gathers: each lane's element is read as a row, and the rows are transposed.

A gather fetches one component at a time, and on many Intel processors microcode makes each cost about 50 cycles.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from treadle.codegen.lanes import Address, Lanes
from treadle.codegen.llvm_text import sequence_text, type_text
from treadle.ir.program import Op
from treadle.types.scalars import float32

ROW = 4
"""Words in a row: what processors shuffle cheaply."""


def loads_by_rows(lanes: Lanes, op: Op, address: Address) -> bool:
    """An idle lane reads element zero, which exists if the lanes share an array.

    Rows take longer to compile, so a long kernel uses them only for geometry's own data.
    """
    if op.access.in_range or not (op.access.small or lanes.is_short):
        return False
    words = all(result.type._bits_ == 32 for result in op.results)
    return words and lanes.width >= ROW and address.offsets is not None and not lanes.is_wide(op.args[0])


def load_by_rows(lanes: Lanes, op: Op, address: Address) -> list[str]:
    pointers, columns = _lane_pointers(lanes, address), []
    for start, count in _runs(op.access.offsets):
        columns += _columns(lanes, [lanes.text.offset(pointer, start) for pointer in pointers], count)
    return [
        lanes.wide.bitcast(column, float32, result.type) for column, result in zip(columns, op.results, strict=True)
    ]


def _runs(offsets: Sequence[int]) -> Iterator[tuple[int, int]]:
    start, count = offsets[0], 0
    for offset in offsets:
        if count == ROW or offset != start + 4 * count:
            yield start, count
            start, count = offset, 0
        count += 1
    yield start, count


def _lane_pointers(lanes: Lanes, address: Address) -> list[str]:
    """Through the stack, and volatile so that it stays so: loads are cheaper than extractions."""
    text, scalar = lanes.text, type_text(address.offset_type)
    offsets = lanes.wide.select(address.offset_type, lanes.mask, address.offsets or "", "zeroinitializer")
    vector = type_text(address.offset_type, lanes.width)
    slot = text.slot(f"offsets_{scalar}", vector, align=64)
    text.do(f"store volatile {vector} {offsets}, ptr {slot}, align 8")
    places = (text.offset(slot, lane * address.offset_type._bits_ // 8) for lane in range(lanes.width))
    each = [text.let(f"load volatile {scalar}, ptr {place}, align 4") for place in places]
    return [text.let(f"getelementptr i8, ptr {address.pointer}, {scalar} {offset}") for offset in each]


def _shuffle(lanes: Lanes, width: int, one: str, other: str, order: Sequence[int]) -> str:
    kind = f"<{width} x float>"
    return lanes.text.let(
        f"shufflevector {kind} {one}, {kind} {other}, <{len(order)} x i32> {sequence_text('i32', order)}"
    )


def _insert(lanes: Lanes, width: int, vector: str, pointer: str, at: int) -> str:
    word = lanes.text.let(f"load float, ptr {pointer}, align 4")
    return lanes.text.let(f"insertelement <{width} x float> {vector}, float {word}, i32 {at}")


def _row(lanes: Lanes, pointer: str, count: int) -> str:
    """It reads nothing past its `count` words, which may be the last of their page."""
    text = lanes.text
    if count == ROW:
        return text.let(f"load <4 x float>, ptr {pointer}, align 4")
    if count == 3 and lanes.options.masked_memory:
        where = ("ptr align 4", pointer), ("<4 x i1>", sequence_text("i1", (1, 1, 1, 0)))
        return text.call("<4 x float>", "llvm.masked.load.v4f32.p0", *where, ("<4 x float>", "zeroinitializer"))
    row = _shuffle(lanes, 2, text.let(f"load <2 x float>, ptr {pointer}, align 4"), "poison", (0, 1, 2, 3))
    return _insert(lanes, ROW, row, text.offset(pointer, 8), 2) if count == 3 else row


def _columns(lanes: Lanes, pointers: Sequence[str], count: int) -> list[str]:
    width = lanes.width
    if count == 1:
        column = "poison"
        for lane, pointer in enumerate(pointers):
            column = _insert(lanes, width, column, pointer, lane)
        return [column]
    stacked = []
    for first in range(ROW):
        parts, size = [_row(lanes, pointer, count) for pointer in pointers[first::ROW]], ROW
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts, size = [_shuffle(lanes, size, a, b, range(2 * size)) for a, b in pairs], 2 * size
        stacked += parts

    def within_rows(one: str, other: str, picks: Sequence[int]) -> str:
        order = [row + pick % ROW + width * (pick // ROW) for row in range(0, width, ROW) for pick in picks]
        return _shuffle(lanes, width, one, other, order)

    columns = []
    for half in range(0, count, 2):
        picks = (half, half + 4, half + 1, half + 5)
        low, high = within_rows(stacked[0], stacked[1], picks), within_rows(stacked[2], stacked[3], picks)
        columns += [within_rows(low, high, (0, 1, 4, 5)), within_rows(low, high, (2, 3, 6, 7))]
    return columns[:count]
