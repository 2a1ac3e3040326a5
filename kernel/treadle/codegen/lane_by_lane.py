"""Reaching memory one lane at a time, in a loop. It is far less code than what LLVM makes of a gather without one."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from treadle.codegen.lanes import Address, Lanes
from treadle.codegen.llvm_text import type_text
from treadle.codegen.scalar_memory import load_scalar, store_scalar, stored_type
from treadle.ir.program import Value
from treadle.types.scalars import ScalarType, int64

TURNS_AT_ONCE = 8


def take_turns(
    lanes: Lanes,
    address: Address,
    values: Sequence[Value],
    results: Sequence[Value],
    turn: Callable[[str, list[str]], Sequence[str]],
) -> list[str]:
    """Call `turn` with each active lane's pointer and `values`, in order. Gives the vectors of what it gave."""
    text, width = lanes.text, lanes.width

    def spill(name: str, scalar: ScalarType, vector: str) -> str:
        stored = stored_type(scalar)
        kind = type_text(stored, width)
        slot = text.slot(f"{name}_{type_text(stored)}", kind, align=64)
        text.do(f"store {kind} {lanes.wide.cast(vector, scalar, stored)}, ptr {slot}, align 8")
        return slot

    def cell(slot: str, scalar: ScalarType, lane: str) -> str:
        return text.let(f"getelementptr {type_text(stored_type(scalar))}, ptr {slot}, i64 {lane}")

    def element_of(lane: str) -> str:
        kind = type_text(address.offset_type)
        offset = text.let(f"load volatile {kind}, ptr {cell(offsets, address.offset_type, lane)}")
        return text.offset(address.pointer, lanes.narrow.cast(offset, address.offset_type, int64))

    def serve(*chosen: str) -> None:
        """Every address is read first, so that no load has to wait behind a store that has none yet."""
        for lane, pointer in zip(chosen, list(map(element_of, chosen)), strict=True):
            operands = [load_scalar(lanes, value.type, cell(slot, value.type, lane)) for value, slot in given]
            for (result, slot), number in zip(taken, turn(pointer, operands), strict=False):
                store_scalar(lanes, result.type, number, cell(slot, result.type, lane))

    offsets = spill("places", address.offset_type, address.offsets or "zeroinitializer")
    given = [(value, spill(f"given{at}", value.type, lanes.vector(value))) for at, value in enumerate(values)]
    taken = [(value, spill(f"taken{at}", value.type, "zeroinitializer")) for at, value in enumerate(results)]
    top, done = text.label("turn"), text.label("served")
    first = "0" if lanes.all_active else text.let(f"zext i{width} {lanes.bits(lanes.mask)} to i64")
    before = text.jump(top)
    text.begin(top)
    state = text.open_phi()  # The next lane if all are active, and else the bits of those that wait.
    if lanes.all_active:
        count = min(TURNS_AT_ONCE if max(len(values), len(results)) == 1 else 2, width)
        serve(*(text.let(f"add i64 {state[0]}, {at}") for at in range(count)))
        following, final = text.let(f"add i64 {state[0]}, {count}"), width
    else:
        serve(text.call("i64", "llvm.cttz.i64", ("i64", state[0]), ("i1", "true")))
        following, final = text.let(f"and i64 {state[0]}, {text.let(f'sub i64 {state[0]}, 1')}"), 0
    last = text.fork(text.let(f"icmp ne i64 {following}, {final}"), top, done)
    text.close_phi(state, "i64", (first, before), (following, last))
    text.begin(done)
    vectors = []
    for result, slot in taken:
        stored = stored_type(result.type)
        loaded = text.let(f"load {type_text(stored, width)}, ptr {slot}, align 8")
        vectors.append(lanes.wide.cast(loaded, stored, result.type))
    return vectors
