"""The front end as it runs for a gradient: calls that have a rule of their own stay wrapped, for the reverse pass.

A `custom` operation has the function's body, then a block from its results and their adjoints to the adjoints of its
arguments. A `replayed` one has the code that stands in for the function when values are recomputed, then its body.
`shadow` gives the address of an array's gradient.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from treadle.builtins.derivatives import (
    decompositions,  # noqa: F401  They fill the tables.
    rules,  # noqa: F401  They fill the tables.
)
from treadle.builtins.derivatives.registry import RULES, STAND_INS
from treadle.frontend.calls import FrontEnd
from treadle.frontend.definitions import Definition, Function, define
from treadle.frontend.places import Place, Temporary, Variable
from treadle.frontend.values import NOTHING, Array, Composite, Operand, Record, flatten, rebuild, type_of
from treadle.ir.codes import Code
from treadle.ir.program import Block, Op, Value
from treadle.transforms.gradients.analysis import is_float
from treadle.types.composites import composite_type
from treadle.types.patterns import is_generic, matches, type_name
from treadle.types.scalars import HALF_TYPES, float32

_custom_gradients: WeakKeyDictionary[Definition, Definition] = WeakKeyDictionary()
_replays: WeakKeyDictionary[Definition, Definition] = WeakKeyDictionary()


class _Adjoints:
    def __repr__(self) -> str:
        return "treadle.adjoint"


adjoint: Any = _Adjoints()
"""In a function marked with `func_grad`, `adjoint[x]` is the gradient of the parameter `x`."""


def _attach(table: WeakKeyDictionary[Definition, Definition], forward: Function) -> Callable[[Any], Any]:
    if not isinstance(forward, Function):
        raise TypeError(f"expected a function marked with @func, not {forward!r}")

    def attach(function: Any) -> Any:
        rule = define(function)
        given = [each.annotation for each in rule.parameters]
        for definition in forward.overloads:
            wanted = [each.annotation for each in definition.parameters]
            if given[: len(wanted)] == wanted and not definition.in_library:
                if any(each.by_reference for each in definition.parameters):
                    raise TypeError(f"{definition.name} takes a wp.ref, so its gradient comes from its own code")
                table[definition] = rule
                return function
        raise TypeError(f"{rule.name} must start with the parameters of {forward.overloads[-1].signature}")

    return attach


def func_grad(forward: Function) -> Callable[[Any], Any]:
    """Mark the gradient of a `func`. It takes that function's parameters, then an adjoint for each of its results."""
    return _attach(_custom_gradients, forward)


def func_replay(forward: Function) -> Callable[[Any], Any]:
    """Mark what stands in for a `func` when the backward pass recomputes values."""
    return _attach(_replays, forward)


def has_users_rules() -> bool:
    return bool(_custom_gradients or _replays)


class FrontEndWithRules(FrontEnd):
    plain: type[FrontEnd] = FrontEnd
    """For code that is not itself differentiated."""

    def inline(self, definition: Definition, operands: Sequence[Operand]) -> tuple[Operand, Mapping[str, Operand]]:
        if definition in _replays:
            return self._with_replay(definition, operands), {}
        return self._with_rule(definition, operands)

    def _block(self, compile_body: Callable[[], Operand], block: Block) -> Operand:
        with self.builder.inside(block):
            result = compile_body()
            block.yields = list(flatten(self.builder, result))
        return result

    def _wrap(self, code: Code, args: Sequence[Value], like: Operand, *blocks: Block) -> Operand:
        op = Op(code, args, self.builder.site, blocks=blocks)
        return rebuild(like, iter(self.builder.append(op, [value.type for value in blocks[0].yields])))

    def _with_replay(self, definition: Definition, operands: Sequence[Operand]) -> Operand:
        stand_in, body = Block(), Block()
        replayed = self._block(
            lambda: self.plain(self.builder, None, self).inline(_replays[definition], operands)[0], stand_in
        )
        result = self._block(lambda: self._with_rule(definition, operands)[0], body)
        if type_of(replayed) != type_of(result):
            self.fail(f"the replay of {definition.name} must return {type_name(type_of(result))}")
        return self._wrap(Code.REPLAYED, (), result, stand_in, body)

    def _with_rule(self, definition: Definition, operands: Sequence[Operand]) -> tuple[Operand, Mapping[str, Operand]]:
        if definition in _custom_gradients:
            return self._with_users_rule(definition, operands), {}
        if _has_builtin_rule(definition, operands):
            floats = [value for value in flatten(self.builder, tuple(operands)) if is_float(value)]
            if any(value.constant is None for value in floats):
                return self._with_builtin_rule(definition, operands, floats), {}
        return super().inline(definition, operands)

    def _custom(
        self, args: Sequence[Value], forward: Callable[[], Operand], backward: Callable[[Operand, Operand], Operand]
    ) -> Operand:
        """`backward` takes the result and its adjoint."""
        body, rule = Block(), Block()
        result = self._block(forward, body)
        rule.params = [Value(value.type) for value in body.yields * 2]
        params = iter(rule.params)
        self._block(lambda: backward(rebuild(result, params), rebuild(result, params)), rule)
        return self._wrap(Code.CUSTOM, args, result, body, rule)

    def _with_users_rule(self, definition: Definition, operands: Sequence[Operand]) -> Operand:
        builder, rule = self.builder, _custom_gradients[definition]
        return self._custom(
            flatten(builder, tuple(operands)),
            lambda: self.plain(builder, None, self).inline(definition, operands)[0],
            lambda _, incoming: _RuleScope(builder, rule, self).adjoints(operands, incoming),
        )

    def _with_builtin_rule(self, definition: Definition, operands: Sequence[Operand], floats: list[Value]) -> Operand:
        if floats[0].type in HALF_TYPES:  # The builtins work in float32 too, so the result is the same.
            wide = [self._converted(each, float32) for each in operands]
            return self._converted(self._with_rule(definition, wide)[0], floats[0].type)
        plain, name = self.plain(self.builder, None, self), definition.name
        body = STAND_INS[name].overloads[0] if name in STAND_INS else definition
        return self._custom(
            floats,
            lambda: plain.inline(body, operands)[0],
            lambda result, incoming: plain.call(RULES[name], [*operands, result, incoming], {}),
        )

    def _converted(self, operand: Operand, scalar: Any) -> Operand:
        if isinstance(operand, tuple):
            return tuple(self._converted(each, scalar) for each in operand)
        items = [self.builder.cast(value, scalar) for value in flatten(self.builder, operand)]
        if isinstance(operand, Composite):
            return Composite(composite_type(operand.type._family_, operand.type._shape_, scalar), items)
        return items[0]


def _has_builtin_rule(definition: Definition, operands: Sequence[Operand]) -> bool:
    if not definition.in_library or definition.name not in RULES:
        return False
    wanted = (tuple(each.annotation for each in rule.parameters[:-2]) for rule in RULES[definition.name].overloads)
    return any(matches(kinds, type_of(tuple(operands))) for kinds in wanted)


class _RuleScope(FrontEnd):
    """Compiles a function marked with `func_grad`."""

    def adjoints(self, operands: Sequence[Operand], incoming: Operand) -> Operand:
        rule, site = self.definition, self.builder.site
        arguments = [
            *operands,
            *(() if incoming is NOTHING else incoming if isinstance(incoming, tuple) else [incoming]),
        ]
        given = [each.annotation for each in rule.parameters]
        if len(given) != len(arguments) or any(
            not is_generic(kind) and kind != type_of(x) for kind, x in zip(given, arguments, strict=True)
        ):
            self.fail(f"{rule.name} must take {type_name(type_of(tuple(arguments)))}: the arguments, then the adjoints")
        names = [f"adjoint[{each.name}]" for each in rule.parameters[: len(operands)]]
        self.variables.update(zip(names, map(self._initial_adjoint, operands), strict=True))
        self.run(arguments)
        self.builder.site = site
        return tuple(self.variables[name] for name in names)

    def _initial_adjoint(self, operand: Operand) -> Operand:
        builder = self.builder
        if isinstance(operand, Array):
            return self.call_builtin("_gradient_of", operand)
        if isinstance(operand, Record):
            return replace(
                operand, members={name: self._initial_adjoint(each) for name, each in operand.members.items()}
            )
        return rebuild(operand, (builder.constant(0, value.type) for value in flatten(builder, operand)))

    def _changed_by(self, statements: Sequence[ast.AST]) -> list[str]:
        adjoints = [
            name for name, each in self.variables.items() if name.startswith("adjoint[") and not isinstance(each, Array)
        ]
        return [*adjoints, *super()._changed_by(statements)]

    def place(self, node: ast.expr, reading: bool = False) -> Place:
        if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name | ast.Attribute):
            owner = super().place(node.value, reading)
            if isinstance(owner, Temporary) and getattr(owner.operand, "thing", None) is adjoint:
                return self._adjoint_of(node.slice)
        return super().place(node, reading)

    def _adjoint_of(self, node: ast.expr) -> Place:
        self.at(node)
        if isinstance(node, ast.Attribute):
            return self._attribute(self._adjoint_of(node.value), node.attr, reading=False)
        name = f"adjoint[{getattr(node, 'id', '')}]"
        if name not in self.variables:
            self.fail("adjoint[...] takes a parameter of the function that is being differentiated")
        return Variable(self, name)
