"""Code for a kernel's first launches, which is quick to compile and has the tuned code's results to the bit.

It takes the tuned code's chunks, and runs a chunk's threads one after another: LLVM compiles scalars without tuning
over ten times as fast as it tunes vectors. Before each chunk it looks for the tuned code, and hands the rest to that.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from string import Template

from treadle.codegen.addresses import checked_address
from treadle.codegen.arithmetic import Arithmetic
from treadle.codegen.atomics import identity_of, reduce_vector, update_element
from treadle.codegen.cpu_entry import CpuEmitter
from treadle.codegen.lanes import CodeOptions
from treadle.codegen.llvm_text import constant_text, type_text
from treadle.codegen.subroutines import FINISHED, STOPPED
from treadle.codegen.uniformity import Spreads
from treadle.ir import program as ir
from treadle.ir.codes import ACCESSES, Code
from treadle.ir.effects import MERGEABLE, origins_of
from treadle.ir.program import Block, Op, Program, Value

TUNED_ENTRY = "tuned"
"""The symbol of a pointer, which is null until there is tuned code."""
FIRST_QUICK_FAULT = 2**32
"""One launch may run both kinds of code, so their fault sites have numbers apart."""

_ENTRY = Template(f"""
@{TUNED_ENTRY} = external global ptr
define i32 @kernel(ptr %arguments, i64 %begin, i64 %end, ptr %worker) #0 {{
entry:
  %length.at = getelementptr i64, ptr %arguments, i64 $last_axis
  %length = load i64, ptr %length.at
  %shorter = sub i64 %length, 1
  %whole = udiv i64 %shorter, $threads
  %row_chunks = add i64 %whole, 1
  br label %chunk
chunk:
  %at = phi i64 [%begin, %entry], [%next, %ran], [%next, %poll]
  %tuned = load volatile ptr, ptr @{TUNED_ENTRY}
  %is_tuned = icmp ne ptr %tuned, null
  br i1 %is_tuned, label %hand_over, label %run
hand_over:
  %outcome = call i32 %tuned(ptr %arguments, i64 %at, i64 %end, ptr %worker)
  ret i32 %outcome
run:
  %next = add i64 %at, 1
  %row = udiv i64 %at, %row_chunks
  %column = urem i64 %at, %row_chunks
  %row_start = mul i64 %row, %length
  %before = mul i64 %column, $threads
  %first = add i64 %row_start, %before
  %left = sub i64 %length, %before
  %is_last = icmp ult i64 %left, $threads
  %count = select i1 %is_last, i64 %left, i64 $threads
  %past = add i64 %first, %count
  %status = call i32 @quick(ptr %arguments, $range, ptr %worker)
  %is_fine = icmp eq i32 %status, {FINISHED}
  %has_more = icmp ult i64 %next, %end
  %goes_on = and i1 %is_fine, %has_more
  br i1 %goes_on, label %ran, label %leave
ran:
  %since_poll = urem i64 %next, $chunks_between_polls
  %polls = icmp eq i64 %since_poll, 0
  br i1 %polls, label %poll, label %chunk
poll:
  %ask = load ptr, ptr %worker
  %is_wanted = call i1 %ask(ptr %worker)
  br i1 %is_wanted, label %chunk, label %stop
stop:
  ret i32 {STOPPED}
leave:
  ret i32 %status
}}
""")


def quick_text(emitter: CpuEmitter, chunk_size: int, chunks_between_polls: int) -> str:
    """The emitter's code, behind an entry that takes chunks of this many threads."""
    emitter.first_fault, emitter.is_short = str(FIRST_QUICK_FAULT), False
    by_thread = emitter.chunk_size != chunk_size
    return emitter.emit("quick") + _ENTRY.substitute(
        last_axis=max(emitter.program.rank, 1) - 1,
        threads=chunk_size,
        range="i64 %first, i64 %past" if by_thread else "i64 %at, i64 %next",
        chunks_between_polls=chunks_between_polls,
    )


def _as_lanes_meet_them(block: Block, looped: bool = False) -> Iterator[tuple[Op, bool]]:
    """Each operation, and whether it is in a loop. Where lanes part, those that take the second block go first."""
    for op in block.ops:
        yield op, looped
        for inner in reversed(op.blocks):
            yield from _as_lanes_meet_them(inner, looped or op.code is Code.LOOP)


def totals_to_keep(program: Program, options: CodeOptions) -> Sequence[Op] | None:
    """The atomics whose floats a vector of threads merges before it stores them.

    None if lanes add floats in an order that one thread after another cannot follow.
    """
    if options.lanes == 1 or options.shared_atomics:
        return ()
    ops = list(ir.walk(program.body))
    merges = [op for op in ops if op.code is Code.ATOMIC and op.combine in MERGEABLE]
    merges = [op for op in merges if op.results[0].type._kind_ == "f"]
    if not merges:
        return ()
    used = {value for op in ops for values in (op.args, *(inner.yields for inner in op.blocks)) for value in values}
    unread = {op for op in merges if used.isdisjoint(op.results)}
    spreads, is_looped = Spreads(program, options.lanes), dict(_as_lanes_meet_them(program.body))
    by_array: dict[Value | None, list[Op]] = defaultdict(list)
    for op in is_looped:
        if op.code in ACCESSES:
            for origin in origins_of(op.args[0]):
                by_array[None if origin.op else origin].append(op)

    def is_total(op: Op) -> bool:
        return op.args[0].op is None and not any(spreads[value] for axis in ir.axes_of(op) for value in axis)

    totals: set[Op] = set()
    for array, accesses in by_array.items():
        is_mixed = not unread.issuperset(accesses) or len({op.combine for op in accesses}) > 1
        if unread.isdisjoint(accesses) or (is_mixed and array is not None):
            continue  # Such threads only share a vector if they keep apart.
        if is_mixed or any(is_looped[op] or op.args[0].op for op in accesses):
            return None
        if all(map(is_total, accesses)):
            totals.update(accesses)
        elif len(accesses) > 1:
            return None
    return [op for op in is_looped if op in totals]


class OneByOneEmitter(CpuEmitter):
    """Each call runs the threads of one chunk. Their parts of the `totals` are kept, and merged as lanes would be."""

    def __init__(self, program: Program, options: CodeOptions, totals: Sequence[Op]) -> None:
        super().__init__(program, replace(options, lanes=1))
        self._chunk = Arithmetic(self.text, options.lanes)
        self._totals = {op: f"total{at}" for at, op in enumerate(totals)}

    def _parts(self, op: Op) -> Iterator[tuple[Value, str, str]]:
        """Each number that an atomic is given, with the type and the place of the chunk's vector of those."""
        for at, value in enumerate(ir.written_values(op)):
            kind = type_text(value.type, self._chunk.width)
            yield value, kind, self.text.slot(f"{self._totals[op]}.{at}", kind, align=16)

    def start(self) -> None:
        super().start()
        for op, name in self._totals.items():
            self.text.do(f"store ptr null, ptr {self.text.slot(name, 'ptr')}")
            for value, kind, slot in self._parts(op):
                idle = constant_text(identity_of(op.combine, value.type), value.type, self._chunk.width)
                self.text.do(f"store {kind} {idle}, ptr {slot}, align 16")

    def operation(self, op: Op) -> None:
        if op not in self._totals:
            super().operation(op)
            return
        text = self.text
        text.do(f"store ptr {checked_address(self, op).pointer}, ptr %{self._totals[op]}")
        lane = text.let(f"and i32 {self.thread_indices[-1]}, {self._chunk.width - 1}")
        for value, _, slot in self._parts(op):
            place = text.let(f"getelementptr {self.type_of(value)}, ptr {slot}, i32 {lane}")
            text.do(f"store {self.type_of(value)} {self.scalar(value)}, ptr {place}")

    def leave(self, status: int) -> None:
        text = self.text
        for op, name in self._totals.items() if status == FINISHED else ():
            pointer, merge, merged = text.let(f"load ptr, ptr %{name}"), text.label("merge"), text.label("merged")
            text.fork(text.let(f"icmp ne ptr {pointer}, null"), merge, merged)
            text.begin(merge)
            parts = [
                reduce_vector(self._chunk, op.combine, value.type, text.let(f"load {kind}, ptr {slot}, align 16"))
                for value, kind, slot in self._parts(op)
            ]
            update_element(self, op, pointer, parts)
            text.jump(merged)
            text.begin(merged)
        super().leave(status)
