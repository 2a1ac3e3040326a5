"""What the reverse pass needs to know of a program before it starts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from treadle.ir import program as ir
from treadle.ir.codes import COMPARISONS, MEMORY, WRITES, Code
from treadle.ir.effects import origins_of
from treadle.ir.passes import free_values, sources_of
from treadle.ir.program import Block, Op, Program, Value

FLAT = frozenset({Code.FLOOR, Code.CEIL, Code.TRUNC, Code.RINT, *COMPARISONS})
"""Operations whose derivative is zero wherever it exists."""


def is_float(value: Value) -> bool:
    return value.type._kind_ == "f"


def values_of(block: Block) -> list[Value]:
    """Every value that is made inside a block."""
    return [x for op in ir.walk(block) for x in (*op.results, *(op.blocks[0].params if op.code is Code.LOOP else ()))]


def dependents(
    values: Iterable[Value], seeds: Iterable[Value], sources: Callable[[Value], Iterable[Value]]
) -> set[Value]:
    """The seeds, and those of `values` that they flow into."""
    users = defaultdict(list)
    for value in values:
        for source in sources(value):
            users[source].append(value)
    found, pending = set(), list(seeds)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += users[value]
    return found


def is_held(base: Value) -> bool:
    """Whether an array's address was read from memory."""
    return base.op is not None and base.op.code is Code.LOAD


def active_values(program: Program, has_gradient: Callable[[Value], bool], given: Iterable[Value] = ()) -> set[Value]:
    """The values that depend on an array which has a gradient, or on the floats among those `given`.

    Integers count only as the bits of such a float.
    """
    seeds = list(filter(is_float, given))
    for op in ir.walk(program.body):
        reads_gradient = op.code in (Code.LOAD, Code.ATOMIC) and has_gradient(op.args[0])
        if reads_gradient or (
            op.code is Code.CUSTOM and any(inner.code is Code.SHADOW for inner in ir.walk(op.blocks[1]))
        ):
            seeds += filter(is_float, op.results)

    def sources(value: Value) -> Sequence[Value]:
        assert value.op is not None
        code = value.op.code
        stops = code in MEMORY or code in FLAT or (code in (Code.CAST, Code.CUSTOM) and not is_float(value))
        return () if stops else sources_of(value)

    return dependents(values_of(program.body), seeds, sources)


def earlier_writes(program: Program) -> dict[Op, set[Value]]:
    """For each read, the arrays that the same thread may have written by then."""
    found: dict[Op, set[Value]] = {}

    def written_in(block: Block) -> set[Value]:
        return {each for op in ir.walk(block) if op.code in WRITES for each in origins_of(op.args[0])}

    def visit(block: Block, written: set[Value]) -> None:
        for op in block.ops:
            if op.code is Code.LOAD:
                found[op] = written
            elif op.code is Code.LOOP:
                written = written | written_in(op.blocks[0])
            for inner in {Code.CUSTOM: op.blocks[:1], Code.REPLAYED: op.blocks[1:]}.get(op.code, op.blocks):
                visit(inner, written)
            if op.code is not Code.LOOP and (op.blocks or op.code in WRITES):
                written = written | written_in(Block(ops=[op]))

    visit(program.body, set())
    return found


_MIXED = object()


def only_sums(loop: Op, active: set[Value]) -> bool:
    """Whether a loop only adds terms to the active values that it carries, so that its passes can go in any order."""
    body = loop.blocks[0]
    carries: dict[Value, object] = {param: param for param in body.params if param in active}
    """For each value, the one parameter that it holds once over; or _MIXED; or nothing if it depends on none."""

    def common(values: Sequence[Value]) -> object:
        held = {carries.get(value) for value in values}
        return held.pop() if len(held) == 1 else _MIXED

    def visit(block: Block) -> bool:
        for op in block.ops:
            held = [carries.get(arg) for arg in op.args]
            if op.code in WRITES:
                if any(held) or (op.access.combine is not Code.ADD and any(map(is_float, ir.written_values(op)))):
                    return False
                continue
            if op.code is Code.LOOP:
                carries.update(zip(op.blocks[0].params, held, strict=True))
            if not all(map(visit, op.blocks[:1] if op.code is Code.CUSTOM else op.blocks)):
                return False
            for value in op.results:
                if value not in active:
                    continue
                if op.code in (Code.IF, Code.LOOP, Code.SELECT):
                    carries[value] = common(op.args[1:] if op.code is Code.SELECT else sources_of(value))
                elif (op.code is Code.ADD and not all(held)) or (op.code is Code.SUB and not held[1]):
                    carries[value] = held[0] or held[1]
                elif any(held) or op.code is Code.REPLAYED:
                    carries[value] = _MIXED
            if op.code is Code.LOOP and any(carries.get(value) is _MIXED for value in op.results):
                return False
        return True

    slots = zip(body.params, body.yields[1:], strict=True)
    return visit(body) and all(carries.get(following) is param for param, following in slots if param in active)


def counter_steps(loop: Op) -> dict[int, Value]:
    """The slots of a loop that are integers moving by a fixed step, with that step."""
    body, steps = loop.blocks[0], {}
    outside = set(free_values(body))
    for slot, (param, following) in enumerate(zip(body.params, body.yields[1:], strict=True)):
        op = following.op
        if op is None or op.code is not Code.ADD or op.args[0] is not param or is_float(param):
            continue
        if op.args[1].constant is not None or op.args[1] in outside:
            steps[slot] = op.args[1]
    return steps
