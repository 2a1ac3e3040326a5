"""From statements, and whole functions, to IR."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from treadle.base.errors import CompileError
from treadle.frontend.constants import ConstantEvaluator
from treadle.frontend.definitions import Definition
from treadle.frontend.expressions import BINARY_OPERATORS, Expressions
from treadle.frontend.places import Element, Place, Variable
from treadle.frontend.references import BORROWED, borrow, referent
from treadle.frontend.scope import EXIT_FLAGS, LEFT_LOOP, LEFT_PASS, RESULT, Conflict, Scope
from treadle.frontend.values import (
    NOTHING,
    Array,
    Literal,
    Operand,
    Range,
    Record,
    Static,
    describe,
    is_static,
    type_of,
)
from treadle.ir.builder import MOST_OPERATIONS
from treadle.ir.codes import CODE_NAMED, Code
from treadle.ir.program import Block, Value
from treadle.ir.source import syntax_nodes
from treadle.types.annotations import canonical
from treadle.types.patterns import ArrayType, matches, type_name
from treadle.types.scalars import float32, int32, uint32
from treadle.types.structs import is_struct_type

MOST_UNROLLED_PASSES = 16
MOST_UNROLLED_OPERATIONS = 1000
MOST_UNROLLED_STATEMENTS = 4000
"""Statements that fold to constants make no operations, but take as long to compile."""
MOST_STATIC_PASSES = 4096
_ATOMIC_UPDATES = frozenset({"add", "sub", "and", "or", "xor"})
_JUMPS = (ast.Return, ast.Break, ast.Continue)
_COUNTER = "$counter"


def _mentions_static(statements: Sequence[ast.AST]) -> bool:
    return any(getattr(node, "attr", getattr(node, "id", None)) == "static" for node in syntax_nodes(statements))


def _nest_depth(node: ast.AST) -> int:
    """How many `for` loops deep a statement goes."""
    inner = (_nest_depth(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.stmt))
    return isinstance(node, ast.For) + max(inner, default=0)


def _same(index: Value) -> Operand:
    return index


def _is_python_object(operand: Operand) -> bool:
    return any(map(_is_python_object, operand)) if isinstance(operand, tuple) else operand.type is Static


class Statements(Expressions):
    loop_depth = 0
    result_type: object = None
    is_kernel = False

    def inline(self, definition: Definition, operands: Sequence[Operand]) -> tuple[Operand, Mapping[str, Operand]]:
        caller: Scope | None = self
        while caller is not None and not definition.in_library:
            if caller.definition is definition:
                self.fail(f"{definition.name} calls itself", "kernel code cannot recurse; use a loop")
            caller = caller.caller
        site, callee = self.builder.site, type(self)(self.builder, definition, self)
        result = callee.run(operands)
        self.builder.site = site
        return result, callee.variables

    def run(self, operands: Sequence[Operand]) -> Operand:
        """Compile this scope's function for these arguments."""
        definition = self.definition
        self.variables.update(zip((parameter.name for parameter in definition.parameters), operands, strict=True))
        borrowed = borrow(self, (parameter.name for parameter in definition.parameters if parameter.by_reference))
        self.block(definition.site.node.body)
        for name, variable in borrowed.items():
            variable.write(Variable(self, name).read())
        if definition.returns is not None and RESULT not in self.variables:
            self.at(definition.site.node.returns)
            self.fail(
                f"{definition.name} should return {type_name(definition.returns)}, but returns nothing",
                "add a return, or remove the annotation",
            )
        return Variable(self, RESULT).read() if RESULT in self.variables else NOTHING

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for at, statement in enumerate(statements):
            rest = statements[at + 1 :]
            if isinstance(statement, ast.If) and rest and isinstance(statement.body[-1], _JUMPS):
                self._if(statement, [*statement.orelse, *rest])
                return
            self.statement(statement)
            if self.variables[LEFT_PASS] is not self.builder.false:
                if rest:
                    self.unless_left(LEFT_PASS, lambda: self.block(rest))  # noqa: B023
                return

    def statement(self, node: ast.stmt) -> None:
        self.at(node)
        self.spend(1)
        self.count_statements(1)
        match node:
            case ast.Assign():
                self._assign(node)
            case ast.AugAssign():
                self._update(node)
            case ast.AnnAssign():
                self._declare(node)
            case ast.Return():
                self._return(node)
            case ast.If():
                self._if(node, node.orelse)
            case ast.For() | ast.While():
                if node.orelse:
                    self.fail(
                        "a loop cannot have an else in a kernel", "set a flag before break, and test it after the loop"
                    )
                self.loop_depth += 1
                self._for(node) if isinstance(node, ast.For) else self._while(node)
                self.loop_depth -= 1
            case ast.Break() | ast.Continue():
                if not self.loop_depth:
                    self.fail("break and continue belong inside a loop", "use return to leave a function")
                self._leave(2 if isinstance(node, ast.Break) else 1)
            case ast.Assert():
                holds = self.condition(node.test)
                note = f": {node.msg.value!s}" if isinstance(node.msg, ast.Constant) else ""
                self.builder.check(holds, "the assertion failed" + note.replace("{", "{{").replace("}", "}}"))
            case ast.Expr():
                if not isinstance(node.value, ast.Constant):
                    self.value(node.value)
            case ast.Pass():
                pass
            case _:
                keyword = re.split(r"[\s:]", ast.unparse(node).lstrip("@"))[0]
                self.fail(
                    f"'{keyword}' cannot be used in a kernel",
                    "kernels have assignment, if, for, while, return and assert; define functions and imports outside",
                )

    def _leave(self, flag_count: int) -> None:
        self.variables.update(dict.fromkeys(EXIT_FLAGS[:flag_count], self.builder.true))

    def _assign(self, node: ast.Assign) -> None:
        first = node.targets[0]
        if isinstance(first, ast.Tuple | ast.List) and isinstance(node.value, ast.Call):
            operand = self.call_expression(node.value, len(first.elts))
        else:
            operand = self.value(node.value)
        if operand is NOTHING:
            self.at(node.value)
            self.fail("this gives no value to assign", "call it by itself, or make the function return a value")
        for target in node.targets:
            self._store(target, operand)

    def _store(self, target: ast.expr, operand: Operand) -> None:
        self.at(target)
        if isinstance(target, ast.Tuple | ast.List):
            parts = self.parts_of(operand)
            if len(parts) != len(target.elts):
                self.fail(
                    f"{len(parts)} values cannot be unpacked into {len(target.elts)} names",
                    "give one name for each value; _ discards one",
                )
            for each, part in zip(target.elts, parts, strict=True):
                self._store(each, part)
        elif isinstance(target, ast.Name):
            if target.id == "_":
                self.variables.pop("_", None)
            (referent(self.variables.get(target.id)) or Variable(self, target.id)).write(operand)
        else:
            place = self.place(target)
            self.at(target)
            place.write(operand)

    def _update(self, node: ast.AugAssign) -> None:
        place = self.place(node.target)
        name, operand = BINARY_OPERATORS[type(node.op)], self.value(node.value)
        self.at(node)
        try:
            self.update(place, name, operand)
        except CompileError as error:
            if isinstance(place, Variable) and type_of(operand) is float32 and place.type is int32:
                error.hint = f"start {place.name} as a float, as in {place.name} = 0.0"
            raise

    def update(self, place: Place, name: str, operand: Operand) -> None:
        if isinstance(place, Element) and name in _ATOMIC_UPDATES and not is_struct_type(place.type):
            place.update(CODE_NAMED[name], operand)
        else:
            place.modify(lambda old: self.operate(name, old, operand))

    def _declare(self, node: ast.AnnAssign) -> None:
        if node.value is None:
            return
        definition = self.definition
        try:
            kind = canonical(
                ConstantEvaluator(definition.site.file, definition.names, definition.trusted, self.budget).evaluate(
                    node.annotation
                )
            )
        except TypeError as error:
            self.fail(str(error), "write, for example, x: float = 1.0")
        operand = self.settle(self.value(node.value), kind)
        if not matches(kind, type_of(operand)):
            self.expect(operand, kind, "this value")
        self._store(node.target, operand)

    def _return(self, node: ast.Return) -> None:
        declared = self.definition.returns
        operand = NOTHING if node.value is None else self.value(node.value)
        self.at(node)
        operand = self.settle(operand, self.result_type or declared)
        if _is_python_object(operand) and not self.in_library:
            if getattr(operand, "thing", True) is not None:
                self.fail(
                    f"a function cannot return {describe(operand)}",
                    "return numbers, vectors, matrices, structs or arrays",
                )
            operand = NOTHING
        if operand is not NOTHING and self.is_kernel:
            self.fail("a kernel cannot return a value", "store it in an array")
        if declared is not None and not matches(declared, type_of(operand)):
            self.fail(
                f"{self.definition.name} should return {type_name(declared)}, not {describe(operand)}",
                "convert the value, or change the annotation",
            )
        if self.result_type not in (None, type_of(operand)):
            self.fail(f"this returns {describe(operand)}, unlike an earlier return", "every return must give one type")
        self.result_type = type_of(operand)
        if operand is not NOTHING:
            self.variables[RESULT] = operand
        self._leave(3)

    def _if(self, node: ast.If, otherwise: Sequence[ast.stmt]) -> None:
        condition = self.condition(node.test)
        if condition.constant is None:
            self.branch(condition, lambda: self.block(node.body), lambda: self.block(otherwise))
            return
        skipped = node.orelse if condition.constant else node.body
        if not self.in_library and not _mentions_static([node.test]):
            self._declare_names_of(skipped, node.body if condition.constant else otherwise)
        self.block(node.body if condition.constant else otherwise)

    def _declare_names_of(self, skipped: Sequence[ast.stmt], taken: Sequence[ast.stmt] = ()) -> None:
        """A variable that is assigned only in code which can never run reads as zero, like any that was passed by."""
        new_names = self._assigned(skipped) - self.variables.keys()
        if not new_names or not (new_names := new_names - self._assigned(taken)):
            return
        before, state = self.variables, (self.result_type, self.loop_depth, len(self.loops))
        self.variables = dict(before)
        try:
            with self.builder.inside(Block()):
                self.block(skipped)
        except CompileError:
            pass  # Such code is often skipped just because it does not fit the types at hand.
        found, self.variables = self.variables, before
        self.result_type, self.loop_depth = state[:2]
        del self.loops[state[2] :]
        for name in sorted(new_names & found.keys()):
            if not isinstance(found[name], Conflict) and not is_static(found[name]):
                self.variables[name] = self.unassigned(name, found[name])

    def _assigned(self, statements: Sequence[ast.AST]) -> set[str]:
        nodes = syntax_nodes(statements)
        self.spend(len(nodes) // 4)
        return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}

    def _changed_by(self, statements: Sequence[ast.AST]) -> list[str]:
        """The variables that a loop's body may change, whole or in part, or through a builtin that updates them."""
        names = self._assigned(statements) | {name for name in self.variables if name.startswith(BORROWED)}
        for node in syntax_nodes(statements):
            parts = [*node.args, *(each.value for each in node.keywords)] if isinstance(node, ast.Call) else []
            if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
                parts = [node]
            elif parts and not self._updates_arguments(node):
                continue
            for part in parts:
                while isinstance(part, ast.Attribute | ast.Subscript) and not self._is_array(part.value):
                    part = part.value
                if isinstance(part, ast.Name) and not self._is_array(part):
                    names.add(part.id)
        return [*sorted(names - {"_"}), RESULT]

    def _updates_arguments(self, call: ast.AST) -> bool:
        assert isinstance(call, ast.Call)
        try:
            with self.builder.inside(Block()):
                callee = self.value(call.func) if isinstance(call.func, ast.Name | ast.Attribute) else None
        except CompileError:
            callee = None
        if callee is None:
            return True
        overloads = getattr(getattr(callee, "thing", None), "overloads", ())
        return any(parameter.may_change for each in overloads for parameter in each.parameters)

    def _is_array(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = self.variables.get(node.value.id)
            return isinstance(owner, Record) and isinstance(owner.type._members_.get(node.attr), ArrayType)
        return isinstance(node, ast.Name) and isinstance(self.variables.get(node.id), Array)

    def _while(self, node: ast.While) -> None:
        def one_pass() -> Value:
            self.block(node.body)
            staying = self.builder.negate(self.variables[LEFT_LOOP])
            return self.truth(self.choose(staying, lambda: self.condition(node.test), lambda: self.builder.false))

        entered = self.condition(node.test)
        changed = self._changed_by([node.test, *node.body])
        self.variables.pop("_", None)
        if entered.constant is False:
            self._declare_names_of(node.body)
        self.only_if(entered, lambda: self.repeat(changed, one_pass))

    def _for(self, node: ast.For) -> None:
        sequence = self.value(node.iter)
        self.at(node.iter)
        if isinstance(sequence, Record) and hasattr(sequence.type, "_advance_"):
            self._iterate(node, sequence)
            return
        if isinstance(sequence, Record) and hasattr(sequence.type, "_at_"):
            self._index_through(node, sequence)
            return
        if not isinstance(sequence, Range):
            if isinstance(sequence, Value | Literal | Array | Record):
                count = f"len({sequence.name})" if isinstance(sequence, Array) else "count"
                self.fail(f"a loop cannot run over {describe(sequence)}", f"write for j in range({count}):")
            self._unroll(node, self.parts_of(sequence), may_stop=False)
            return
        if not isinstance(node.target, ast.Name):
            self.fail("a loop over a range has one variable", "write for i in range(...)")
        start, stop, step = sequence.start, sequence.stop, sequence.step
        if start.constant is not None and stop.constant is not None and step.constant:
            indices = range(int(start.constant), int(stop.constant), int(step.constant))
            inside = syntax_nodes(node.body)
            self.spend(len(inside) // 4)
            jumps = any(isinstance(inner, _JUMPS) for inner in inside)
            insisted = _mentions_static([node.iter, *node.body]) or (self.in_library and not jumps)
            if insisted and len(indices) > MOST_STATIC_PASSES:
                self.fail(
                    f"a loop that uses static is unrolled, so it can have at most {MOST_STATIC_PASSES} passes",
                    "move the static expression out of the loop",
                )
            too_large = self.root.too_large_to_unroll
            is_short = 0 < len(indices) <= MOST_UNROLLED_PASSES and too_large.isdisjoint([node, (node, indices)])
            if insisted or (is_short and not jumps):
                done = self._unroll(node, [self.builder.constant(index, int32) for index in indices], not insisted)
                if done == len(indices):
                    return
                # Each try costs a pass, which would double the code at every level of a deep nest.
                too_large.add((node, indices))
                too_large.update(each for each in inside if isinstance(each, ast.For) and _nest_depth(each) > 2)
                start = self.builder.constant(indices[done], int32)
        self._count(node, node.target.id, start, stop, step)

    def _index_through(self, node: ast.For, items: Record) -> None:
        """Loop over a struct that is a list, whose type has `_count_` and `_at_`."""
        if not isinstance(node.target, ast.Name):
            self.fail("a loop over a list has one variable", "write for j in ...")
        count, at = self.call_scalar_builtin("len", items), type_of(items)._at_
        zero, one = (self.builder.constant(each, int32) for each in (0, 1))
        self._count(node, node.target.id, zero, count, one, lambda index: self.call(at, [items, index], {}))

    def _iterate(self, node: ast.For, iterator: Record) -> None:
        """Loop over a query. Its type's `_advance_` gives the next state, whether there was an item, and it.

        With an `_item_` too, that item is a context and a range of places, and `_item_` gives each one's in turn.
        """
        pick: Any = getattr(iterator.type, "_item_", None)
        state, builder = f"{_COUNTER}{self.loop_depth}", self.builder

        def use(item: Operand) -> None:
            self._bind_loop_variable(node.target, item)
            self.block(node.body)

        def sweep(stretch: Operand) -> None:
            context, places = self.parts_of(stretch)
            assert isinstance(places, Range)
            place, broke = f"{state}.place", f"{state}.broke"

            def one_place() -> Value:
                self.at(node.iter)
                taken, item = self.parts_of(self.call(pick, [context, self.variables[place]], {}))
                following = builder.apply(Code.ADD, self.variables[place], places.step)
                self.only_if(self.truth(taken), lambda: use(item))
                self.variables[place], self.variables[broke] = following, self.variables[LEFT_LOOP]
                return builder.apply(
                    Code.AND, builder.apply(Code.LT, following, places.stop), builder.negate(self.variables[broke])
                )

            self.variables[place], self.variables[broke] = places.start, builder.false
            self.repeat([place, broke, *self._changed_by(node.body)], one_place)
            del self.variables[place]
            stopped = self.variables.pop(broke)
            if any(isinstance(inner, ast.Break | ast.Return) for inner in syntax_nodes(node.body)):
                self.variables[LEFT_PASS] = self.variables[LEFT_LOOP] = stopped

        def one_pass() -> Value:
            self.at(node.iter)
            advanced = self.call(iterator.type._advance_, [self.variables[state]], {})  # type: ignore[attr-defined]
            self.variables[state], found, item = self.parts_of(advanced)
            self.only_if(self.truth(found), lambda: (sweep if pick else use)(item))
            return builder.apply(Code.AND, self.truth(found), builder.negate(self.variables[LEFT_LOOP]))

        for name in self._assigned([node.target]) | {"_"}:
            self.variables.pop(name, None)
        self.variables[state] = iterator
        self.repeat([state, *self._changed_by(node.body)], one_pass)
        del self.variables[state]

    def _bind_loop_variable(self, target: ast.expr, operand: Operand) -> None:
        for name in self._assigned([target]):
            self.variables.pop(name, None)
        self._store(target, operand)

    def _unroll(self, node: ast.For, items: Sequence[Operand], may_stop: bool) -> int:
        """Compile a pass for each item, or fewer if the code grows too large. Gives how many."""

        def one_pass(item: Operand) -> None:
            self._bind_loop_variable(node.target, item)
            self.block(node.body)

        done, first_count, second_count = 0, self.builder.operation_count, 0
        first_statement = self.root.statement_count
        for item in items:
            self.unless_left(LEFT_LOOP, lambda: one_pass(item))  # noqa: B023
            done += 1
            operations = (self.builder.operation_count - first_count) / MOST_UNROLLED_OPERATIONS
            statements = (self.root.statement_count - first_statement) / MOST_UNROLLED_STATEMENTS
            spent, left = max(operations, statements), len(items) - done
            if may_stop and spent * len(items) / done > 1 and (left > 1 or (left and _nest_depth(node) > 2)):
                break
            if done == 2:
                second_count = self.builder.operation_count
            elif done == 4:
                self._refuse_if_hopeless(node, (self.builder.operation_count - second_count) // 2 * len(items))
        self.variables.update(dict.fromkeys(EXIT_FLAGS, self.variables[EXIT_FLAGS[-1]]))
        return done

    def _refuse_if_hopeless(self, node: ast.For, expected_operations: int) -> None:
        """Reaching the limit takes seconds. With no branch in the body, the first passes show what the rest will be."""
        if expected_operations <= 2 * MOST_OPERATIONS or any(isinstance(x, ast.If | ast.IfExp) for x in ast.walk(node)):
            return
        self.at(node.iter)
        self.fail(
            f"unrolling this loop would make more than {MOST_OPERATIONS:,} operations",
            "a loop that uses static is unrolled; move the static expression out of it",
        )

    def _count(
        self, node: ast.For, name: str, start: Value, stop: Value, step: Value, item: Callable[[Value], Operand] = _same
    ) -> None:
        builder, apply = self.builder, self.builder.apply
        zero, counter = builder.constant(0, int32), f"{_COUNTER}{self.loop_depth}"
        builder.check(apply(Code.NE, step, zero), "a range cannot have a step of zero")
        rising = apply(Code.LT, zero, step)

        def one_pass() -> Value:
            index = self.variables[counter]
            self._bind_loop_variable(node.target, item(index))
            self.block(node.body)
            following = self.variables[counter] = apply(Code.ADD, index, step)
            if step.constant == 1:
                more = apply(Code.LT, following, stop)
            else:  # By distance, since the next index may wrap round.
                distance = apply(Code.SELECT, rising, apply(Code.SUB, stop, index), apply(Code.SUB, index, stop))
                more = apply(Code.LT, builder.cast(apply(Code.ABS, step), uint32), builder.cast(distance, uint32))
            return apply(Code.AND, more, builder.negate(self.variables[LEFT_LOOP]))

        def loop() -> None:
            self.variables[counter] = start
            self.repeat([counter, *self._changed_by([node.target, *node.body])], one_pass)
            del self.variables[counter]

        for stale in {name, "_"} & self.variables.keys():
            if stale == "_" or getattr(self.variables[stale], "type", None) is not int32:
                del self.variables[stale]
        entered = apply(Code.SELECT, rising, apply(Code.LT, start, stop), apply(Code.LT, stop, start))
        if entered.constant is False:
            self.variables.setdefault(name, zero)
            self._declare_names_of(node.body)
        self.only_if(entered, loop)
