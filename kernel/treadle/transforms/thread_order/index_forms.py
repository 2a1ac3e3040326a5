"""Indices as polynomials in the thread's index, loop counters and arguments, and whether two of them can meet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from treadle.ir.codes import PURE, Code
from treadle.ir.program import Block, Op, Value

MOST_TERMS = 16
MOST_TRIALS = 64
UNBOUNDED = 2**31

THREAD, COUNTER, FIELD, FIXED = "thread", "counter", "field", "fixed"
Symbol: TypeAlias = tuple[str, int]
"""A thread's index on an axis, a loop's pass, a scalar argument, or something unknown that every thread agrees on."""
Term: TypeAlias = tuple[Symbol, ...]
Polynomial: TypeAlias = frozenset[tuple[Term, int]]


def _polynomial(terms: Iterable[tuple[Term, int]]) -> Polynomial | None:
    total: dict[Term, int] = defaultdict(int)
    for term, factor in terms:
        total[tuple(sorted(term))] += factor
    is_small = len(total) <= MOST_TERMS and all(len(term) <= 4 and abs(total[term]) < 2**63 for term in total)
    return frozenset(item for item in total.items() if item[1]) if is_small else None


def _symbol(kind: str, number: int) -> Polynomial:
    return frozenset({(((kind, number),), 1)})


def _scaled(form: Polynomial, by: int) -> list[tuple[Term, int]]:
    return [(term, factor * by) for term, factor in form]


def _is_index(value: Value) -> bool:
    """Narrower integers wrap round within the range of an array."""
    return value.type._kind_ in "iu" and value.type._bits_ >= 32


def counter_of(loop: Op) -> tuple[int, int, Value] | None:
    """The slot, step and bound of a loop that counts upwards."""
    body = loop.blocks[0]
    tests = [body.yields[0].op]
    while tests:
        test = tests.pop()
        if test and test.code is Code.AND:
            tests += [each.op for each in test.args]
        elif test and test.code is Code.LT and (step := test.args[0].op) and step.code is Code.ADD:
            for slot, (param, following) in enumerate(zip(body.params, body.yields[1:], strict=True)):
                if following is test.args[0] and step.args[0] is param and (step.args[1].constant or 0) > 0:
                    return (slot, int(step.args[1].constant or 0), test.args[1]) if _is_index(param) else None
    return None


class IndexForms:
    """The form of each integer in a block that has one."""

    def __init__(self, unchanging: Container[Value] = ()) -> None:
        self.counters: list[tuple[int, Polynomial | None]] = []
        """For each loop, its step and how far its bound is from its start."""
        self._unchanging = unchanging
        self._forms: dict[Value, Polynomial | None] = {}
        self._agreed: set[Value] = set()

    @classmethod
    def of_threads(cls, body: Block, unchanging: Container[Value]) -> IndexForms:
        """`unchanging` has the addresses of the arrays that nothing writes."""
        forms = cls(unchanging)
        forms._agreed.update(body.params)
        forms._forms = {param: _symbol(FIELD, at) for at, param in enumerate(body.params) if _is_index(param)}
        forms._visit(body)
        return forms

    @classmethod
    def of_lanes(cls, each: Op, outside: Iterable[Value]) -> IndexForms:
        """The last index of an `each` stands for the thread."""
        forms, (*rows, lane) = cls(), each.blocks[0].params
        for value in (*outside, *rows):
            forms._agree(value)
        forms._forms[lane] = _symbol(THREAD, 0)
        forms._visit(each.blocks[0])
        return forms

    def __getitem__(self, value: Value) -> Polynomial | None:
        if value.constant is not None and _is_index(value):
            return _polynomial([((), int(value.constant))])
        return self._forms.get(value)

    def _agree(self, value: Value) -> None:
        self._agreed.add(value)
        if _is_index(value) and self[value] is None:
            self._forms[value] = _symbol(FIXED, len(self._agreed))

    def _count(self, param: Value, first: Polynomial | None, step: int, bound: Polynomial | None) -> None:
        if first is not None:
            self._forms[param] = _polynomial([*first, *_scaled(_symbol(COUNTER, len(self.counters)), step)])
            self.counters.append((step, None if bound is None else _polynomial([*bound, *_scaled(first, -1)])))

    def _visit(self, block: Block) -> None:
        for op in block.ops:
            if op.code is Code.TID:
                self._forms[op.results[0]] = _symbol(THREAD, op.axis)
            elif op.code is Code.LOOP and (counter := counter_of(op)):
                slot, step, bound = counter
                self._count(op.blocks[0].params[slot], self[op.args[slot]], step, self[bound])
            elif op.code is Code.EACH:
                for param, count in zip(op.blocks[0].params, op.args, strict=False):
                    self._count(param, frozenset(), 1, self[count])
            elif op.code in PURE or (op.code is Code.LOAD and op.args[0] in self._unchanging):
                if op.code in PURE and _is_index(op.results[0]):
                    self._forms[op.results[0]] = self._result_of(op)
                if all(arg.constant is not None or arg in self._agreed for arg in op.args):
                    for result in op.results:
                        self._agree(result)
            for inner in op.blocks:
                self._visit(inner)

    def _result_of(self, op: Op) -> Polynomial | None:
        match op.code, [self[arg] for arg in op.args]:
            case Code.CAST, [form]:
                return form
            case Code.NEG, [frozenset() as form]:
                return _polynomial(_scaled(form, -1))
            case Code.ADD | Code.SUB, [frozenset() as one, frozenset() as other]:
                return _polynomial([*one, *_scaled(other, 1 if op.code is Code.ADD else -1)])
            case Code.MUL, [frozenset() as one, frozenset() as other]:
                return _polynomial((a + b, m * n) for a, m in one for b, n in other)
            case Code.SHL, [frozenset() as form, _] if op.args[1].constant in range(31):
                return _polynomial(_scaled(form, 1 << int(op.args[1].constant or 0)))
        return None


class Linear(NamedTuple):
    """An index in one launch: a constant, multiples of thread indices and counters, and what all threads agree on."""

    constant: int
    factors: Mapping[Symbol, int]
    unknown: Polynomial


def settled(form: Polynomial | None, fields: Sequence[int]) -> Linear | None:
    """None unless it is linear once the arguments are known."""
    if form is None:
        return None
    constant, factors, unknown = 0, defaultdict[Symbol, int](int), []
    for term, factor in form:
        rest = []
        for kind, number in term:
            if kind == FIELD:
                factor *= int(fields[number])
            else:
                rest.append((kind, number))
        if not rest:
            constant += factor
        elif all(kind == FIXED for kind, _ in rest):
            unknown.append((tuple(rest), factor))
        elif len(rest) == 1:
            factors[rest[0]] += factor
        else:
            return None
    return Linear(constant, {symbol: n for symbol, n in factors.items() if n}, _polynomial(unknown) or frozenset())


class _Unknown(NamedTuple):
    factor: int
    low: int
    high: int
    axis: int | None
    """If it is the distance between two threads, on which axis."""


def _solutions(unknowns: Sequence[_Unknown], target: int) -> list[set[int | None]] | None:
    """For each way to sum to `target`, the axes on which the threads differ. None if there are too many to try."""
    partial: list[tuple[int, set[int | None]]] = [(target, set())]
    for at, (factor, low, high, axis) in enumerate(unknowns):
        least = sum(each.factor * each.low for each in unknowns[at + 1 :])
        most = sum(each.factor * each.high for each in unknowns[at + 1 :])
        ranges = [
            range(max(low, -((most - left) // factor)), min(high, (left - least) // factor) + 1) for left, _ in partial
        ]
        if sum(map(len, ranges)) > MOST_TRIALS:
            return None
        tried = zip(partial, ranges, strict=True)
        partial = [(left - factor * n, moved | {axis} if n else moved) for (left, moved), each in tried for n in each]
    return [moved for left, moved in partial if left == 0]


def _may_wrap(form: Linear, counts: Mapping[Symbol, int]) -> bool:
    """Past 32 bits, indices that differ as numbers can be one. A loop with no known end is taken to stop before."""
    reaches = [factor * (counts[symbol] - 1) for symbol, factor in form.factors.items() if counts[symbol] != UNBOUNDED]
    low, high = (form.constant + sum(side(reach, 0) for reach in reaches) for side in (min, max))
    return low < -(2**31) or high >= 2**31


def axes_that_may_differ(
    one: Linear | None, other: Linear | None, counts: Mapping[Symbol, int], extent: int
) -> set[int] | None:
    """The launch's axes on which two threads can differ while these indices meet; None if they never meet.

    `counts` has how many values each thread index and counter takes.
    """
    axes = {number for (kind, number), count in counts.items() if kind == THREAD and count > 1}
    if one is None or other is None or one.unknown != other.unknown:
        return axes
    if _may_wrap(one, counts) or _may_wrap(other, counts):
        return axes
    shared = {axis for axis in axes if one.factors.get((THREAD, axis), 0) == other.factors.get((THREAD, axis))}
    reaches = {axis: counts[THREAD, axis] - 1 for axis in shared}
    unknowns = [_Unknown(abs(one.factors[THREAD, axis]), -reach, reach, axis) for axis, reach in reaches.items()]
    spans, may_be_negative = defaultdict[int, list[int]](lambda: [0, 0]), bool(one.unknown)
    for form, sign in ((one, 1), (other, -1)):
        may_be_negative |= form.constant + sum(min(n, 0) * (counts[each] - 1) for each, n in form.factors.items()) < 0
        for symbol, factor in form.factors.items():
            if symbol[0] != THREAD or symbol[1] not in shared:
                spans[abs(factor)][factor * sign > 0] += counts[symbol] - 1
    unknowns += [_Unknown(factor, -below, above, None) for factor, (below, above) in spans.items()]
    unknowns.sort(key=lambda each: -each.factor)
    ways: list[set[int | None]] = []
    for turn in (0, extent, -extent) if may_be_negative else (0,):  # A negative index counts from the end.
        found = _solutions(unknowns, other.constant - one.constant + turn)
        if found is None:
            return axes
        ways += found
    return {axis for axis in axes if axis not in shared or any(axis in moved for moved in ways)} if ways else None
