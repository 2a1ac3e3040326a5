"""Checks that a program is well formed, so that a fault of ours is an exception and never an abort inside LLVM."""

from __future__ import annotations

from collections.abc import Sequence
from types import NoneType, UnionType

from treadle.base.errors import CompileError
from treadle.ir import program as ir
from treadle.ir.codes import ARITHMETIC, COMPARISONS, MEMORY, Code
from treadle.types import scalars
from treadle.types.scalars import ScalarType, int32, int64, uint64

_DETAILS: dict[Code, type | UnionType] = {
    **dict.fromkeys(MEMORY, ir.Access),
    Code.TID: int,
    Code.CALL: ir.Program,
    Code.LOOP: bool | None,
    Code.CHECK: str,
    Code.PRINT: str,
    Code.SCRATCH: int,
    Code.EACH: ir.Product | None,
}


def verify(program: ir.Program) -> None:
    _verify_block(program.body, set())


def _verify_block(block: ir.Block, visible: set[ir.Value]) -> None:
    defined = list(block.params)
    visible.update(defined)
    for op in block.ops:
        if not _are_defined(op.args, visible) or not _is_well_typed(op):
            raise CompileError(f"internal error: a malformed '{op.code}' operation", op.site.span if op.site else None)
        for inner in op.blocks:
            _verify_block(inner, visible)
        defined += op.results
        visible.update(op.results)
    if not _are_defined(block.yields, visible):
        raise CompileError("internal error: a block yields a value that it cannot see")
    visible.difference_update(defined)


def _are_defined(values: Sequence[ir.Value], visible: set[ir.Value]) -> bool:
    return all(value.constant is not None or value in visible for value in values)


def _types(values: Sequence[ir.Value]) -> list[ScalarType]:
    return [value.type for value in values]


def _is_well_typed(op: ir.Op) -> bool:
    args, results, code = _types(op.args), _types(op.results), op.code
    if type(code) is not Code or not isinstance(op.detail, _DETAILS.get(code, NoneType)):
        return False
    if code in ARITHMETIC:
        return len({*args, *results}) == 1 and args[0]._kind_ in ARITHMETIC[code]
    if code in COMPARISONS:
        return args[0] is args[1] and results == [scalars.bool]
    if code in MEMORY:
        axes_fit = all(_types(axis) in ([int32, int32, int64], [int64, int32, int64]) for axis in ir.axes_of(op))
        moved = _types(ir.written_values(op)) if code is Code.STORE else results
        return args[0] is uint64 and axes_fit and len(moved) == len(op.access.offsets)
    match code:
        case Code.SELECT:
            return args == [scalars.bool, *results, *results]
        case Code.CAST:
            return len(args) == len(results) == 1 and args != results
        case Code.BITCAST:
            return args[0]._bits_ == results[0]._bits_ and scalars.bool not in (*args, *results)
        case Code.TID:
            return results == [int32]
        case Code.SCRATCH:
            return results == [uint64] and op.size > 0
        case Code.EACH:
            indices = _types(op.blocks[0].params)
            return not results and args[: len(indices)] == indices and set(indices) == {int32}
        case Code.CHECK:
            return args[0] is scalars.bool and all(kind is int64 for kind in args[1:])
        case Code.LEAST:
            return args == results == [int32]
        case Code.CALL:
            return (args, results) == (_types(op.callee.body.params), _types(op.callee.body.yields))
        case Code.PRINT:
            return all(kind is scalars.float64 or (kind._kind_ in "iu" and kind._bits_ >= 32) for kind in args)
        case Code.IF:
            return args == [scalars.bool] and all(_types(block.yields) == results for block in op.blocks)
        case Code.LOOP:
            body = op.blocks[0]
            return args == results == _types(body.params) and _types(body.yields) == [scalars.bool, *args]
    return False
