"""Rewrites that make a program smaller or faster and leave its meaning alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from treadle.ir import program as ir
from treadle.ir.codes import ARITHMETIC, MEMORY, PURE, WRITES, Code
from treadle.ir.program import Block, Op, Program, Value

CHEAPER_THAN_A_BRANCH = 24
_WITHOUT_EFFECT = frozenset({Code.IF, Code.EACH, Code.SCRATCH, Code.LANE})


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
            if op.code is Code.LOOP:
                params, following = op.blocks[0].params, op.blocks[0].yields[1:]
                for first, param, after, result in zip(op.args, params, following, op.results, strict=True):
                    if resolve(after) in (resolve(param), resolve(first)):
                        same_as[param] = same_as[result] = first
            elif op.code in (Code.IF, Code.SELECT):
                sides = [inner.yields for inner in op.blocks] or [[op.args[1]], [op.args[2]]]
                for result, one, other in zip(op.results, *sides, strict=True):
                    if resolve(one) is resolve(other):
                        same_as[result] = one

    find(body)
    _replace_uses(body, {value: resolve(value) for value in same_as})


def _replace_uses(body: Block, replacements: dict[Value, Value]) -> None:
    if replacements:
        for op in ir.walk(body):
            op.args = [replacements.get(value, value) for value in op.args]
            for inner in op.blocks:
                inner.yields = [replacements.get(value, value) for value in inner.yields]
        body.yields = [replacements.get(value, value) for value in body.yields]


def _writes(op: Op) -> bool:
    return any(each.code in WRITES for each in ir.walk(Block(ops=[op])))


def reuse_loads(body: Block) -> None:
    """Drop a load that repeats an earlier one. The builder cannot, inside a loop that it has not finished."""
    replacements: dict[Value, Value] = {}

    def visit(block: Block, known: dict[object, Op]) -> None:
        kept = []
        for op in block.ops:
            if op.code is Code.LOAD:
                key = (*(replacements.get(arg, arg) for arg in op.args), op.access, *(each.type for each in op.results))
                if known.setdefault(key, op) is not op:
                    replacements.update(zip(op.results, known[key].results, strict=True))
                    continue
            kept.append(op)
            writes = op.code not in PURE and _writes(op)
            for inner in op.blocks:
                visit(inner, {} if writes and op.code is not Code.IF else dict(known))
            if writes:
                known.clear()
        block.ops = kept

    visit(body, {})
    _replace_uses(body, replacements)


def sources_of(value: Value) -> Sequence[Value]:
    """The values that flow straight into this one."""
    op = value.op
    if op is None:
        return ()
    if op.code in (Code.IF, Code.REPLAYED):
        return [block.yields[op.results.index(value)] for block in op.blocks]
    if op.code is Code.LOOP:
        body = op.blocks[0]
        slot = body.params.index(value) if value in body.params else op.results.index(value)
        return op.args[slot], body.yields[slot + 1], body.params[slot]
    return op.args


def must_run(op: Op) -> bool:
    """Whether an operation may itself fault, write or run for ever."""
    if op.code in MEMORY:
        return not op.access.optional
    return op.code not in PURE and op.code not in _WITHOUT_EFFECT and not (op.code is Code.LOOP and op.ends)


def controls_of(op: Op) -> Sequence[Value]:
    """What an operation needs if it runs at all."""
    if op.code is Code.LOOP:
        return op.blocks[0].yields[:1]
    return op.args if op.code is Code.IF else [*op.args, *(value for block in op.blocks for value in block.yields)]


def remove_dead_code(body: Block) -> None:
    live: set[Value] = set()
    effects: set[Op] = set()
    pending = list(body.yields)

    def find_effects(block: Block) -> bool:
        count = len(effects)
        for op in block.ops:
            inner_effects = [find_effects(inner) for inner in op.blocks]
            if any(inner_effects) or must_run(op):
                effects.add(op)
                pending.extend(controls_of(op))
        return len(effects) > count

    find_effects(body)
    while pending:
        value = pending.pop()
        if value.op is not None and value not in live:
            live.add(value)
            pending += sources_of(value)
            if value.op.blocks:
                pending += controls_of(value.op)

    def sweep(block: Block) -> None:
        block.ops = [op for op in block.ops if op in effects or not live.isdisjoint(op.results)]
        for op in block.ops:
            if op.code in (Code.IF, Code.LOOP):
                _keep_slots(op, [value in live for value in (op.blocks[0].params or op.results)])
            for inner in op.blocks:
                sweep(inner)

    sweep(body)


def _keep_slots(op: Op, wanted: list[bool]) -> None:
    def kept(values: Sequence[Value]) -> list[Value]:
        return [value for value, keep in zip(values, wanted, strict=True) if keep]

    op.results = kept(op.results)
    if op.code is Code.LOOP:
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
            op.code is not Code.IF
            or any(each.code not in PURE for each in both.ops)
            or ir.cost(both) > CHEAPER_THAN_A_BRANCH
        ):
            ops.append(op)
            continue
        ops += both.ops
        for result, *sides in zip(op.results, *(inner.yields for inner in op.blocks), strict=True):
            result.op = Op(Code.SELECT, (op.args[0], *sides), op.site, results=[result])
            ops.append(result.op)
    block.ops = ops


def free_values(block: Block) -> list[Value]:
    """The values from outside that a block uses."""
    defined, used = set(block.params), list(block.yields)
    for op in ir.walk(block):
        defined.update(op.results, *(inner.params for inner in op.blocks))
        used += [*op.args, *(value for inner in op.blocks for value in inner.yields)]
    return [value for value in dict.fromkeys(used) if value not in defined and value.constant is None]


def _searches(op: Op) -> bool:
    """Whether it calls code that loops or loads, and so must stay behind the checks before it."""
    return ir.is_outlined(op) and op.callee.loops_or_loads


def _inputs_if_pure(op: Op) -> Sequence[Value] | None:
    if op.code is not Code.IF:
        return op.args if op.code in PURE and not _searches(op) else None
    alone = Block(ops=[op])
    is_pure = all(each.blocks or (each.code in PURE and not _searches(each)) for each in ir.walk(alone))
    return free_values(alone) if is_pure else None


def split_by_dependence(program: Program) -> list[Block]:
    """The body as what is the same for the whole launch, what is the same along its last axis, and the rest."""
    parts, level_of = [Block(), Block(), Block()], dict.fromkeys(program.body.params, 0)
    for op in program.body.ops:
        inputs = _inputs_if_pure(op)
        if op.code is Code.TID:
            level = 2 if op.axis == program.rank - 1 else 1
        elif inputs is None or any(each.code is Code.TID for block in op.blocks for each in ir.walk(block)):
            level = 2
        else:
            level = max((level_of.get(value, 0) for value in inputs), default=0)
        level_of.update(dict.fromkeys(op.results, level))
        parts[level].ops.append(op)
    return parts


def _is_unaffected(load: Op, targets: set[Value]) -> bool:
    apart = load.access.no_alias and load.args[0] not in targets
    return not targets or (apart and all(base.op is None for base in (load.args[0], *targets)))


def _take_arithmetic_on_arguments(op: Op, found: set[Value]) -> Iterator[Op]:
    """Out of a branch: what is the same for the whole launch, and so cheap to keep even if no pass wants it."""
    for block in op.blocks if op.code is Code.IF else ():
        staying = []
        for each in block.ops:
            if each.code in ARITHMETIC and all(arg.op is None or arg in found for arg in each.args):
                found.update(each.results)
                yield each
            else:
                staying.append(each)
                yield from _take_arithmetic_on_arguments(each, found)
        block.ops = staying


def hoist_from_loops(block: Block) -> None:
    """Move out what every pass would repeat. A loop runs at least once, so no fault is added."""
    ops = []
    for op in block.ops:
        for inner in op.blocks:
            hoist_from_loops(inner)
        if op.code is Code.LOOP:
            body = op.blocks[0]
            targets = {each.args[0] for each in ir.walk(body) if each.code in WRITES}
            changing, staying = set(body.params), []
            for each in body.ops:
                inputs = (
                    each.args if each.code is Code.LOAD and _is_unaffected(each, targets) else _inputs_if_pure(each)
                )
                if inputs is not None and changing.isdisjoint(inputs):
                    ops.append(each)
                else:
                    ops += _take_arithmetic_on_arguments(each, set())
                    staying.append(each)
                    changing.update(each.results)
            body.ops = staying
        ops.append(op)
    block.ops = ops


PASSES: tuple[Callable[[Block], None], ...] = (
    forward_unchanged_values,
    remove_dead_code,
    flatten_small_branches,
    reuse_loads,
    hoist_from_loops,
)
"""What every program goes through, in order. The builder has already folded constants and reused results."""


def optimise(program: Program) -> None:
    for rewrite in PASSES:
        rewrite(program.body)
