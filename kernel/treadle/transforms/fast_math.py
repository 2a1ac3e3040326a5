"""The `fast_math` option: products are fused into sums, and divisions share reciprocals.

It is done to the IR and not left to LLVM, so the bits are still the same for every lane width, thread count and device.
Only operators and plain algebra are touched. Other builtins count on each rounding: a ray could slip between faces.
"""

from __future__ import annotations

import ast
from collections import Counter

from treadle.ir import program as ir
from treadle.ir.codes import ARITHMETIC, Code
from treadle.ir.passes import hoist_from_loops, remove_dead_code
from treadle.ir.program import Block, Op, Program, Value
from treadle.types.scalars import float32, float64

_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.MatMult)
_ALGEBRA = frozenset(
    {"add", "sub", "mul", "div", "cw_mul", "cw_div", "lerp", "dot", "ddot", "cross", "outer", "length", "length_sq"}
    | {"normalize", "determinant", "inverse", "quat_rotate", "quat_rotate_inv", "transform_point", "transform_vector"}
)


def loosen(program: Program) -> None:
    body = program.body
    _share_reciprocals(body, set(body.params))
    blocks = [body, *(inner for op in ir.walk(body) for inner in op.blocks)]
    uses = Counter(value for block in blocks for op in block.ops for value in op.args)
    uses.update(value for block in blocks for value in block.yields)
    for block in blocks:
        block.ops = [each for op in block.ops for each in _fused(op, uses)]
    remove_dead_code(body)
    hoist_from_loops(body)


def _may_change(op: Op, *codes: Code) -> bool:
    """A builtin's operations have the site of the user's call."""
    if op.code not in codes or op.site is None or op.results[0].type not in (float32, float64):
        return False
    node = op.site.node
    if isinstance(node, ast.Call):
        return getattr(node.func, "attr", getattr(node.func, "id", None)) in _ALGEBRA
    return isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, _OPERATORS)


def _new(code: Code, args: tuple[Value, ...], like: Op) -> Op:
    op = Op(code, args, like.site)
    op.results = [Value(like.results[0].type, None, op)]
    return op


def _share_reciprocals(block: Block, steady: set[Value]) -> None:
    """Of a divisor that serves several divisions, or that is `steady`: the same for the whole launch."""
    divisions = Counter(op.args[1] for op in block.ops if _may_change(op, Code.DIV))
    reciprocals: dict[Value, Value] = {}
    ops = []
    for op in block.ops:
        for inner in op.blocks:
            _share_reciprocals(inner, steady)
        if op.code in ARITHMETIC and all(arg in steady or arg.constant is not None for arg in op.args):
            steady.update(op.results)
        elif _may_change(op, Code.DIV):
            number, divisor = op.args
            if divisions[divisor] > 1 or divisor in steady or divisor.constant is not None:
                if divisor not in reciprocals:
                    ops.append(_new(Code.DIV, (Value(divisor.type, 1.0), divisor), op))
                    reciprocals[divisor] = ops[-1].results[0]
                op.code, op.args = Code.MUL, (number, reciprocals[divisor])
        ops.append(op)
    block.ops = ops


def _fused(op: Op, uses: Counter[Value]) -> list[Op]:
    for at in (1, 0) if _may_change(op, Code.ADD, Code.SUB) else ():
        product, other = op.args[at].op, op.args[1 - at]
        if product is None or product.code is not Code.MUL or uses[op.args[at]] > 1:
            continue
        args, negations = [*product.args, other], []
        if op.code is Code.SUB:
            subtracted = 0 if at else 2
            negations = [_new(Code.NEG, (args[subtracted],), op)]
            args[subtracted] = negations[0].results[0]
        op.code, op.args = Code.FMA, args
        return [*negations, op]
    return [op]
