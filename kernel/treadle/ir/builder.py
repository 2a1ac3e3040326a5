"""Appends operations to a block, folding constants and reusing results that are already there."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from treadle.base.errors import CompileError
from treadle.ir.codes import ARITHMETIC, COMPARISONS, WRITES, Code
from treadle.ir.folding import fold
from treadle.ir.program import Access, Axis, Block, Op, Value
from treadle.ir.source import Site
from treadle.types import scalars
from treadle.types.scalars import ScalarType, convert, int64

MOST_OPERATIONS = 200_000


class Builder:
    def __init__(self, *, reuses_loads: bool = True) -> None:
        self._reuses_loads = reuses_loads
        self.has_unseen_writes = False
        """Memory was forgotten at a point that no operation marks."""
        self.block = self.outermost = Block()
        self.site: Site | None = None
        self.operation_count = 0
        self.sees_tree_shape = False
        self._constants: dict[tuple[Any, ...], Value] = {}
        self._known: dict[tuple[Any, ...], Sequence[Value]] = {}
        self._writes = 0
        self._writes_to: Counter[Value | None] = Counter()
        """By the parameter that holds the array's address, with None for any other."""
        self.true = self.constant(True, scalars.bool)
        self.false = self.constant(False, scalars.bool)

    def constant(self, number: Any, kind: ScalarType) -> Value:
        is_plain = type(number) is int and kind._kind_ in "iu"  # Most are, and need no converting twice.
        if is_plain and (found := self._constants.get((kind, number, 1.0))):
            return found
        number = convert(number, kind)
        key = (kind, number, math.copysign(1.0, number)) if number == number else (kind,)
        if key not in self._constants:
            self._constants[key] = Value(kind, number)
        return self._constants[key]

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        outer, known_count = self.block, len(self._known)
        self.block = block
        if block.params:
            self._forget_loads()
        try:
            yield
        finally:
            self.block = outer
            while len(self._known) > known_count:
                self._known.popitem()

    def forget_memory(self) -> None:
        """Let no later load reuse an earlier one."""
        self.has_unseen_writes = True
        self._forget_loads()

    def _forget_loads(self) -> None:
        self._writes += 1
        self._writes_to[None] += 1

    def append(self, op: Op, result_types: Sequence[ScalarType] = ()) -> Sequence[Value]:
        self.operation_count += 1
        if self.operation_count > MOST_OPERATIONS:
            raise CompileError(
                f"this code expands to more than {MOST_OPERATIONS:,} operations",
                self.site.span if self.site else None,
                "every call is expanded in place; use a loop in place of repeated calls",
            )
        op.results = [Value(kind, None, op) for kind in result_types]
        self.block.ops.append(op)
        return op.results

    def apply(self, code: Code, *args: Value, to: ScalarType | None = None) -> Value:
        """A pure operation. `to` is the result type of a cast."""
        result = to or (scalars.bool if code in COMPARISONS else args[-1].type)
        numbers = [arg.constant for arg in args]
        if None not in numbers:
            return self.constant(fold(code, result, args[0].type, numbers), result)
        simpler = self._simplify(code, args, result)
        if simpler is not None:
            return simpler
        key = (code, args, result)
        if (known := self._known.get(key)) is None:
            known = self._known[key] = self.append(Op(code, args, self.site), (result,))
        return known[0]

    def _simplify(self, code: Code, args: Sequence[Value], result: ScalarType) -> Value | None:
        first, last = args[0], args[-1]
        if first.constant is None and last.constant is None and code in ARITHMETIC:
            return None
        if code is Code.SELECT:
            if first.constant is not None or args[1] is last:
                return args[1] if first.constant else last
            if result is scalars.bool and (args[1].constant is not None or last.constant is not None):
                if last.constant is not None:
                    return self.apply(
                        Code.OR if last.constant else Code.AND, self.negate(first) if last.constant else first, args[1]
                    )
                return self.apply(
                    Code.OR if args[1].constant else Code.AND, first if args[1].constant else self.negate(first), last
                )
        elif code in (Code.CAST, Code.BITCAST):
            return first if first.type is result else None
        elif result is scalars.bool and code in (Code.AND, Code.OR):
            for known, other in (args, args[::-1]):
                if known.constant is not None:
                    return other if known.constant == (code is Code.AND) else known
        elif code in (Code.MUL, Code.DIV) and last.constant == 1:
            return first
        elif code is Code.MUL and first.constant == 1:
            return last
        elif result._kind_ != "f":  # Adding zero to a float changes the sign of -0.
            if code in (Code.ADD, Code.SUB, Code.SHL, Code.SHR) and last.constant == 0:
                return first
            if code is Code.ADD and first.constant == 0:
                return last
        return None

    def cast(self, value: Value, to: ScalarType) -> Value:
        return value if value.type is to else self.apply(Code.CAST, value, to=to)

    def negate(self, condition: Value) -> Value:
        op = condition.op
        if op is not None and op.code is Code.XOR and op.args[1] is self.true:
            return op.args[0]
        return self.apply(Code.XOR, condition, self.true)

    def thread_index(self, axis: int) -> Value:
        key = (Code.TID, axis)
        if key not in self._known:
            self._known[key] = self.append(Op(Code.TID, (), self.site, axis), (scalars.int32,))
        return self._known[key][0]

    def define_thread_indices(self, indices: Sequence[Value]) -> None:
        self._known.update({(Code.TID, axis): [index] for axis, index in enumerate(indices)})

    def check(self, condition: Value, message: str, *shown: Value) -> None:
        key = (Code.CHECK, condition)
        if not condition.constant and key not in self._known:
            args = (condition, *(self.cast(value, int64) for value in shown))
            self._known[key] = self.append(Op(Code.CHECK, args, self.site, message))

    def memory(
        self,
        code: Code,
        access: Access,
        base: Value,
        axes: Sequence[Axis],
        values: Sequence[Value] = (),
        result_types: Sequence[ScalarType] = (),
    ) -> Sequence[Value]:
        op = Op(code, (base, *(value for axis in axes for value in axis), *values), self.site, access)
        where = op.args[: len(op.args) - len(values)]
        if code in WRITES:
            self._writes += 1
            self._writes_to[base if base.op is None else None] += 1
            results = self.append(op, result_types)
            if code is Code.STORE and base.op is None:  # A load that follows at once would only read this back.
                self._known[self._read_key(Code.LOAD, access, where, [value.type for value in values])] = values
            return results
        if not self._reuses_loads:
            return self.append(op, result_types)
        key = self._read_key(code, access, where, result_types)
        if key not in self._known:
            self._known[key] = self.append(op, result_types)
        return self._known[key]

    def _read_key(
        self, code: Code, access: Access, where: Sequence[Value], kinds: Sequence[ScalarType]
    ) -> tuple[Any, ...]:
        alone = access.no_alias and where[0].op is None
        version = (self._writes_to[where[0]], self._writes_to[None]) if alone else self._writes
        return code, where, access.offsets, tuple(kinds), version

    def branch(self, condition: Value, then: Block, otherwise: Block) -> Sequence[Value]:
        """The yields of whichever block runs. A value that both yield comes from outside, and is passed round."""
        pairs = list(zip(then.yields, otherwise.yields, strict=True))
        if not then.ops and not otherwise.ops:
            return [self.apply(Code.SELECT, condition, *pair) for pair in pairs]
        differing = list(dict.fromkeys(pair for pair in pairs if pair[0] is not pair[1]))
        then.yields, otherwise.yields = [pair[0] for pair in differing], [pair[1] for pair in differing]
        op = Op(Code.IF, (condition,), self.site, blocks=(then, otherwise))
        merged = dict(zip(differing, self.append(op, [value.type for value in then.yields]), strict=True))
        for pair in differing:
            if pair[0].type is scalars.bool and pair[0].constant is not None and pair[1].constant is not None:
                merged[pair] = self.apply(Code.SELECT, condition, *pair)
        return [merged.get(pair, pair[0]) for pair in pairs]

    def loop(self, initial: Sequence[Value], body: Block, ends: bool = False) -> Sequence[Value]:
        """A loop that surely `ends` is dropped if nothing needs it."""
        op = Op(Code.LOOP, initial, self.site, ends or None, blocks=(body,))
        for param in body.params:
            param.op = op
        return self.append(op, [value.type for value in initial])


@contextmanager
def bounded_nesting(builder: Builder) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        span = builder.site.span if builder.site else None
        raise CompileError("this code is nested too deeply", span, "split it into statements or loops") from None
