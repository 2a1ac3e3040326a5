"""A block on a GPU. Its threads all run what they have in common, and share out each `each`, in shared memory."""

from __future__ import annotations

from dataclasses import replace

from treadle.codegen.lanes import CodeOptions
from treadle.codegen.ptx_entry import PtxEmitter
from treadle.frontend.tiles.products import Blocking, with_blocked_products
from treadle.frontend.tiles.storage import ALIGNMENT
from treadle.ir import program as ir
from treadle.ir.codes import WRITES, Code
from treadle.ir.program import Block, Op, Product, Program, Value
from treadle.ir.splicing import with_calls_expanded
from treadle.transforms.tiles.buffers import place_buffers
from treadle.types.scalars import int32

_SHARED = f"@scratch = external addrspace(3) global [0 x i8], align {ALIGNMENT}"


def _loads_in_common(op: Op) -> bool:
    return op.code is Code.LOAD or (
        op.code is not Code.EACH and any(_loads_in_common(x) for b in op.blocks for x in b.ops)
    )


def _add_barriers(block: Block, may_be_reading: bool) -> None:
    """After all that writes, and before it if a thread may yet have to read what is common to all."""
    ops = []
    for op in block.ops:
        if op.code in WRITES:
            op = Op(Code.EACH, [Value(int32, 1)], op.site, blocks=[Block([Value(int32)], [op])])
        if op.code is Code.LOAD and ir.is_scratch(op.args[0]) and any(x.type._kind_ in "iu" for x in op.results):
            ops.append(
                Op(Code.UNLESS_STOPPED, (), None)
            )  # Its writer may have left, and it may be an address or a size.
        if op.code is Code.EACH:
            ops += [Op(Code.BARRIER, (), None)] * may_be_reading + [op, Op(Code.BARRIER, (), None)]
            may_be_reading = False
            continue
        may_be_reading |= _loads_in_common(op)
        for inner in op.blocks:
            _add_barriers(inner, may_be_reading)
        ops.append(op)
    block.ops = ops


def ptx_emitter(program: Program) -> PtxEmitter:
    program = with_calls_expanded(program)
    return (PtxBlockEmitter if program.block_dim else PtxEmitter)(program, CodeOptions(shared_atomics=True))


class PtxBlockEmitter(PtxEmitter):
    def __init__(self, program: Program, options: CodeOptions) -> None:
        def blocking(product: Product) -> Blocking:
            rows, columns = product.matrices[2].shape
            side = next(side for side in (4, 2, 1) if side == 1 or rows * columns >= side * side * program.block_dim)
            return Blocking(side, side)

        program = replace(program, body=with_blocked_products(program.body, blocking))
        self._offsets, self.scratch_bytes = place_buffers(program.body)
        _add_barriers(program.body, may_be_reading=False)
        super().__init__(program, options)
        self.attributes += f' "nvvm.maxntid"="{program.block_dim}"'  # So that the block's registers fit.

    def number_in_grid(self) -> str:
        return self._register("ctaid")

    def operation(self, op: Op) -> None:
        text = self.text
        if op.code is Code.SCRATCH:
            text.declare("scratch", _SHARED)
            start = text.offset(text.let("addrspacecast ptr addrspace(3) @scratch to ptr"), self._offsets[op])
            self.scalars[op.results[0]] = text.let(f"ptrtoint ptr {start} to i64")
        elif op.code is Code.BARRIER:  # Not the aligned kind, since a thread that has faulted is gone.
            text.call("void", "llvm.nvvm.barrier.cta.sync.all", ("i32", "0"))
        elif op.code is Code.UNLESS_STOPPED:
            word, going = (
                text.let(f"load volatile i32, ptr addrspace(1) {self._pointer('stop_word')}, align 4"),
                text.label("going"),
            )
            text.fork(text.let(f"icmp eq i32 {word}, 0"), going, "stop", likely=True)
            text.begin(going)
        elif op.code is Code.EACH:
            self._each(op)
        else:
            super().operation(op)

    def _each(self, op: Op) -> None:
        text, let, body = self.text, self.text.let, op.blocks[0]
        counts = [let(f"zext i32 {self.scalar(count)} to i64") for count in op.args[: len(body.params)]]
        total, first = counts[0], self._register("tid")
        for count in counts[1:]:
            total = let(f"mul i64 {total}, {count}")
        top, done = text.label("each"), text.label("all")
        before = text.fork(let(f"icmp ult i64 {first}, {total}"), top, done)
        text.begin(top)
        number = text.open_phi()
        rest = number[0]
        for param, count in zip(body.params[:0:-1], counts[:0:-1], strict=True):
            self.scalars[param] = let(f"trunc i64 {let(f'urem i64 {rest}, {count}')} to i32")
            rest = let(f"udiv i64 {rest}, {count}")
        self.scalars[body.params[0]] = let(f"trunc i64 {rest} to i32")
        self.block(body)
        self.spend(ir.cost(body))
        following = let(f"add i64 {number[0]}, {self.program.block_dim}")
        end = text.fork(let(f"icmp ult i64 {following}, {total}"), top, done)
        text.close_phi(number, "i64", (first, before), (following, end))
        text.begin(done)
