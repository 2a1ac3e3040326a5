"""The CUDA entry point: one thread to a lane, in a one-dimensional grid.

Its parameters are the address of a control record, the count of threads, the launch's size on each axis, and then
the program's own. The record holds a stop flag, which a fault claims by setting it, then the fault's numbers.
"""

from __future__ import annotations

from collections.abc import Sequence

from treadle.backend.emitter import Emitter
from treadle.backend.memory import store_scalar, stored_type
from treadle.backend.text import type_text
from treadle.compiler.ir import Op

FAULT_CLAIMED = 2


class PtxEmitter(Emitter):
    def record_fault(self, numbers: Sequence[str]) -> None:
        text = self.text
        outcome = text.let(f"cmpxchg ptr %control, i64 0, i64 {FAULT_CLAIMED} monotonic monotonic")
        first = text.label("first")
        text.fork(text.let(f"extractvalue {{i64, i1}} {outcome}, 1"), first, "stop")
        text.begin(first)
        for at, number in enumerate(numbers, 1):
            text.do(f"store i64 {number}, ptr {text.offset('%control', 8 * at)}")
        text.jump("stop")

    def may_continue(self) -> str:
        return self.text.let(f"icmp eq i64 {self.text.let('load volatile i64, ptr %control')}, 0")

    def print(self, op: Op) -> None:
        text = self.text
        packed, end = text.slot(text.label("printed"), f"[{len(op.args)} x i64]"), 0
        for value in op.args:
            size = value.type._bits_ // 8
            start = -(-end // size) * size
            end = start + size
            store_scalar(self, value.type, self.scalar(value), text.offset(packed, start))
        form = text.let(f"addrspacecast ptr addrspace(1) {text.string(op.detail, 'addrspace(1)')} to ptr")
        text.call("i32", "vprintf", ("ptr", form), ("ptr", packed))

    def _register(self, name: str) -> str:
        return self.text.let(f"zext i32 {self.text.call('i32', f'llvm.nvvm.read.ptx.sreg.{name}.x')} to i64")

    def emit(self) -> str:
        text, let, rank = self.text, self.text.let, max(self.program.rank, 1)
        declared = ["ptr %control", "i64 %threads", *(f"i64 %size{axis}" for axis in range(rank))]
        for at, param in enumerate(self.program.body.params):
            declared.append(f"{type_text(stored_type(param.type))} %argument{at}")
            self.scalars[param] = self.narrow.cast(f"%argument{at}", stored_type(param.type), param.type)
        self.reset_budget()
        block_start = let(f"mul i64 {self._register('ctaid')}, {self._register('ntid')}")
        rest = let(f"add i64 {block_start}, {self._register('tid')}")
        text.fork(let(f"icmp ult i64 {rest}, %threads"), "body", "stop")
        text.begin("body")
        indices: list[str] = []
        for axis in reversed(range(rank)):
            indices.insert(0, let(f"trunc i64 {let(f'urem i64 {rest}, %size{axis}')} to i32"))
            rest = let(f"udiv i64 {rest}, %size{axis}")
        self.thread_indices = indices
        self.block(self.program.body)
        text.jump("stop")
        text.begin("stop")
        text.do("ret void")
        return text.module(f"define ptx_kernel void @treadle_kernel({', '.join(declared)})", "")
