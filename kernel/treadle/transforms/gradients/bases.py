"""Reads a gradient as it would be had a decomposition chosen other vectors.

Where two singular values or eigenvalues are equal, any basis of their plane will do, and the adjoints for one basis do
not settle the matrix's gradient. The rest is in the values' adjoints for a basis that is turned by 45 degrees. So what
lies between the vectors and those adjoints is worked out again for each numbered basis, as these operations ask:

- `basis(x, turned)` gives `x`, which is `turned` in the basis of that number.
- `in_basis(x)` gives `x` as it is in the basis of that number, or zero if the vectors have no effect on it.
- `basis_free(x)` gives `x`, which is the same in every basis.
- `stores_vectors()` says whether the kernel writes vectors to memory on their own, where no other basis can follow.
- `values_read_later()` says whether it also writes something of the values, which a later step may read.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from treadle.ir import program as ir
from treadle.ir.codes import MEMORY, PURE, WRITES, Code
from treadle.ir.passes import sources_of
from treadle.ir.program import Block, Op, Program, Value
from treadle.transforms.gradients.analysis import FLAT, dependents, values_of
from treadle.types import scalars

BASIS_OPERATIONS = frozenset({Code.BASIS, Code.IN_BASIS, Code.BASIS_FREE, Code.STORES_VECTORS, Code.VALUES_READ_LATER})
_TRUE = Value(scalars.bool, True)


def work_out_bases(adjoint: Block, forward: Program, *, values_read_later: bool) -> list[Op]:
    """Replace the operations above, in the adjoint of `forward`, by plain ones.

    Gives the stores of `forward` that `values_read_later` is about.
    """
    markers = [op for op in ir.walk(adjoint) if op.code in BASIS_OPERATIONS]
    if not markers:
        return []
    numbers = sorted({op.basis for op in markers if op.code is Code.IN_BASIS})
    turned = {number: _values_to_turn(adjoint, markers, number) for number in numbers}
    for number, values in turned.items():
        _add_turned(adjoint, values, number)
    stores_vectors, stores_of_values = _loose_factors(forward)
    answers = {"stores_vectors": stores_vectors, "values_read_later": values_read_later}
    for op in markers:
        given = op.args[0] if op.args else Value(scalars.bool, answers[op.code])
        if op.code is Code.IN_BASIS:
            given = turned[op.basis].get(given, Value(given.type, 0.0))
        op.code, op.args, op.detail = Code.SELECT, (_TRUE, given, given), None
    return stores_of_values


def _values_to_turn(adjoint: Block, markers: Sequence[Op], number: int) -> dict[Value, Value]:
    """A new value for each one that both changes in this basis and leads to what is read in it."""

    def sources(value: Value) -> Sequence[Value]:
        op = value.op
        if op is not None and op.code is Code.BASIS:
            return () if op.basis == number else op.args[:1]
        return sources_of(value) if op is not None and op.code in (*PURE, Code.IF, Code.LOOP) else ()

    own = [op for op in markers if op.detail == number]
    changing = dependents(values_of(adjoint), [op.results[0] for op in own if op.code is Code.BASIS], sources)
    turned: dict[Value, Value] = {}
    pending = [op.args[0] for op in own if op.code is Code.IN_BASIS]
    while pending:
        value = pending.pop()
        if value in changing and value not in turned:
            turned[value] = Value(value.type, None, value.op)
            pending += sources(value)
    return turned


def _add_turned(block: Block, turned: dict[Value, Value], number: int) -> None:
    """Branches and loops go the same way in every basis, and carry the turned values beside their own."""

    def of(values: Sequence[Value]) -> list[Value]:
        return [turned.get(value, value) for value in values]

    def widened(values: Sequence[Value], slots: Sequence[int]) -> list[Value]:
        return [*values, *of([values[at] for at in slots])]

    ops = []
    for op in block.ops:
        ops.append(op)
        for inner in op.blocks:
            _add_turned(inner, turned, number)
        made = op.blocks[0].params if op.code is Code.LOOP else op.results
        slots = [at for at, value in enumerate(made) if value in turned]
        if not slots:
            continue
        results = [turned.get(value) or Value(value.type, None, op) for value in op.results]
        if op.code is Code.LOOP:
            body = op.blocks[0]
            op.args, body.params = widened(op.args, slots), widened(body.params, slots)
            body.yields = [body.yields[0], *widened(body.yields[1:], slots)]
        elif op.code is Code.IF:
            for side in op.blocks:
                side.yields = widened(side.yields, slots)
        if op.blocks:
            op.results = [*op.results, *(results[at] for at in slots)]
            continue
        copy = replace(op, args=of(op.args), results=results)
        if op.code is Code.BASIS:
            given = op.args[1] if op.basis == number else copy.args[0]
            copy = Op(Code.SELECT, (_TRUE, given, given), op.site, results=results)
        for value in results:
            value.op = copy
        ops.append(copy)
    block.ops = ops


class _Factors(NamedTuple):
    """The results of one decomposition, with the vectors row by row."""

    left: list[Value]
    values: list[Value]
    right: list[Value]


def _decompositions(program: Program) -> Iterator[_Factors]:
    for op in (op for op in ir.walk(program.body) if op.code is Code.CUSTOM):
        is_vector = [value.op is not None and value.op.code is Code.BASIS for value in op.blocks[0].yields]
        if any(is_vector):
            left, values, right = found = _Factors([], [], [])
            for at, result in enumerate(op.results):
                (values if not is_vector[at] else left if all(is_vector[:at]) else right).append(result)
            yield found


def _loose_factors(program: Program) -> tuple[bool, list[Op]]:
    """Whether something stored depends on the choice of vectors and, if so, the stores that depend on the values.

    That shows where it comes from the left or right vectors alone, or from only some of their columns, or where it
    changes sign with them, as `U * diag(s)` does.
    """
    decompositions, everything = list(_decompositions(program)), values_of(program.body)
    left, values, right = ([x for each in decompositions for x in each[at]] for at in range(3))
    factors = {*left, *values, *right}

    def sources(value: Value) -> Sequence[Value]:
        return () if value in factors or value.op is None or value.op.code in FLAT | MEMORY else sources_of(value)

    of_left, of_values, of_right = (dependents(everything, group, sources) for group in (left, values, right))
    loose = {*left, *right}
    _find_odd(program.body, loose, factors)
    loose |= (of_left ^ of_right) - of_values
    for each in decompositions:
        vectors, size = each.left + each.right, len(each.values)
        of_columns = [dependents(everything, vectors[column::size], sources) for column in range(size)]
        loose |= set.union(*of_columns) - set.intersection(*of_columns)
        picked = [value for value in everything if _picks_a_column(value, of_columns)]
        # A loop may sum over all the columns that its passes pick.
        loose |= dependents(everything, picked, lambda x: () if x.op and x.op.code is Code.LOOP else sources(x))
    stores = [op for op in ir.walk(program.body) if op.code in WRITES]
    if all(loose.isdisjoint(ir.written_values(op)) for op in stores):
        return False, []
    return True, [op for op in stores if not of_values.isdisjoint(ir.written_values(op))]


def _picks_a_column(value: Value, of_columns: Sequence[set[Value]]) -> bool:
    """As `U[:, k]` does, where `k` is not known until the kernel runs."""
    if value.op is None or value.op.code not in (Code.SELECT, Code.IF):
        return False
    sides = {tuple(side in column for column in of_columns) for side in sources_of(value)[-2:]}
    return len(sides) == 2 and all(map(any, sides))


def _find_odd(block: Block, odd: set[Value], factors: set[Value]) -> None:
    """Add to `odd` the values that are of odd degree in it."""
    for op in block.ops:
        if op.code in FLAT | MEMORY or not factors.isdisjoint(op.results):
            continue
        if op.code is Code.LOOP:
            _find_odd_in_loop(op, odd, factors)
        elif op.code is not Code.CUSTOM:
            for inner in op.blocks:
                _find_odd(inner, odd, factors)
        for result in op.results:
            terms = [source in odd for source in sources_of(result)]
            if op.code in (Code.MUL, Code.DIV, Code.FMA):
                terms[:2] = [terms[0] != terms[1]]
            (odd.add if any(terms) else odd.discard)(result)


def _find_odd_in_loop(loop: Op, odd: set[Value], factors: set[Value]) -> None:
    body, carried = loop.blocks[0], None
    while carried != (carried := {param for param in body.params if not odd.isdisjoint(sources_of(param))}):
        odd.update(carried)
        _find_odd(body, odd, factors)
