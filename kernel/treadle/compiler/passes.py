"""Rewrites that make a program smaller or faster and leave its meaning alone."""

from __future__ import annotations

from collections.abc import Sequence

from treadle.compiler import ir
from treadle.compiler.ir import Block, Op, Program, Value

CHEAPER_THAN_A_BRANCH = 24


def optimise(program: Program) -> None:
    forward_unchanged_values(program.body)
    remove_dead_code(program.body)
    flatten_small_branches(program.body)
    hoist_from_loops(program.body)


def forward_unchanged_values(body: Block) -> None:
    """Use a value directly where a loop or a branch only hands it on."""
    same_as: dict[Value, Value] = {}

    def resolve(value: Value) -> Value:
        while value in same_as:
            value = same_as[value]
        return value

    def find(block: Block) -> None:
        for op in block.ops:
            for inner in op.blocks:
                find(inner)
            if op.code == "loop":
                params, following = op.blocks[0].params, op.blocks[0].yields[1:]
                for first, param, after, result in zip(op.args, params, following, op.results, strict=True):
                    if resolve(after) in (resolve(param), resolve(first)):
                        same_as[param] = same_as[result] = first
            elif op.code in ("if", "select"):
                sides = [inner.yields for inner in op.blocks] or [[op.args[1]], [op.args[2]]]
                for result, one, other in zip(op.results, *sides, strict=True):
                    if resolve(one) is resolve(other):
                        same_as[result] = one

    find(body)
    if same_as:
        for op in ir.walk(body):
            op.args = [resolve(value) for value in op.args]
            for inner in op.blocks:
                inner.yields = [resolve(value) for value in inner.yields]
        body.yields = [resolve(value) for value in body.yields]


def sources_of(value: Value) -> Sequence[Value]:
    """The values that flow straight into this one."""
    op = value.op
    if op is None:
        return ()
    if op.code == "if":
        return [block.yields[op.results.index(value)] for block in op.blocks]
    if op.code == "loop":
        body = op.blocks[0]
        slot = body.params.index(value) if value in body.params else op.results.index(value)
        return op.args[slot], body.yields[slot + 1], body.params[slot]
    return op.args


def remove_dead_code(body: Block) -> None:
    """Anything that may fault, write or run for ever stays."""
    live: set[Value] = set()
    pending = list(body.yields)

    def find_effects(block: Block) -> bool:
        found = False
        for op in block.ops:
            inner_effects = [find_effects(inner) for inner in op.blocks]
            if op.code not in ir.PURE and (op.code != "if" or any(inner_effects)):
                effects.add(op)
                pending.extend(op.blocks[0].yields[:1] if op.code == "loop" else op.args)
                found = True
        return found

    effects: set[Op] = set()
    find_effects(body)
    while pending:
        value = pending.pop()
        if value.op is not None and value not in live:
            live.add(value)
            pending += sources_of(value)
            if value.op.code == "if":
                pending += value.op.args

    def sweep(block: Block) -> None:
        block.ops = [op for op in block.ops if op in effects or not live.isdisjoint(op.results)]
        for op in block.ops:
            if op.blocks:
                _keep_slots(op, [value in live for value in (op.blocks[0].params or op.results)])
            for inner in op.blocks:
                sweep(inner)

    sweep(body)


def _keep_slots(op: Op, wanted: list[bool]) -> None:
    def kept(values: Sequence[Value]) -> list[Value]:
        return [value for value, keep in zip(values, wanted, strict=True) if keep]

    op.results = kept(op.results)
    if op.code == "loop":
        body = op.blocks[0]
        op.args, body.params, body.yields = kept(op.args), kept(body.params), body.yields[:1] + kept(body.yields[1:])
    else:
        for block in op.blocks:
            block.yields = kept(block.yields)


def flatten_small_branches(block: Block) -> None:
    """Compute both sides and select, where that is cheap and has no effect."""
    ops = []
    for op in block.ops:
        for inner in op.blocks:
            flatten_small_branches(inner)
        both = Block(ops=[each for inner in op.blocks for each in inner.ops])
        if (
            op.code != "if"
            or any(each.code not in ir.PURE for each in both.ops)
            or ir.cost(both) > CHEAPER_THAN_A_BRANCH
        ):
            ops.append(op)
            continue
        ops += both.ops
        for result, *sides in zip(op.results, *(inner.yields for inner in op.blocks), strict=True):
            result.op = Op("select", (op.args[0], *sides), op.site, results=[result])
            ops.append(result.op)
    block.ops = ops


def hoist_from_loops(block: Block) -> None:
    """Move out what every pass would repeat. A loop runs at least once, so no fault is added."""
    ops = []
    for op in block.ops:
        for inner in op.blocks:
            hoist_from_loops(inner)
        if op.code == "loop":
            body = op.blocks[0]
            writes = any(each.code in ("store", "atomic") for each in ir.walk(body))
            changing, staying = set(body.params), []
            for each in body.ops:
                movable = each.code in ir.PURE or (each.code == "load" and not writes)
                if movable and changing.isdisjoint(each.args):
                    ops.append(each)
                else:
                    staying.append(each)
                    changing.update(each.results)
            body.ops = staying
        ops.append(op)
    block.ops = ops
