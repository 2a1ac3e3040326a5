"""From expressions to IR."""

from __future__ import annotations

import ast
import builtins
import math
import sys
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

from treadle.base.errors import CompileError, TrustError
from treadle.frontend import hints, operators
from treadle.frontend.array_views import array_from_pointer
from treadle.frontend.constants import TRUST_HINT, ConstantEvaluator, attribute_of
from treadle.frontend.constructors import construct
from treadle.frontend.definitions import BUILTINS, Definition, Function
from treadle.frontend.overloads import choose_overload
from treadle.frontend.places import (
    Components,
    Element,
    Key,
    Place,
    Temporary,
    Variable,
    array_attribute,
    index_array,
    index_composite,
    known_slice,
    member_of,
)
from treadle.frontend.references import reference_to, referent
from treadle.frontend.scope import Conflict, Scope
from treadle.frontend.values import (
    NOTHING,
    Array,
    Composite,
    Literal,
    Operand,
    Record,
    Shape,
    Static,
    describe,
    flatten,
    lift,
    to_python_value,
    type_of,
)
from treadle.ir.program import Value
from treadle.ir.source import Site
from treadle.types.aliases import spatial_vector
from treadle.types.annotations import canonical
from treadle.types.array_annotations import ArrayClass
from treadle.types.composites import COMPONENT_NAMES, is_composite_type, quaternion, vector
from treadle.types.layout import layout_of
from treadle.types.patterns import ArrayType, is_generic, type_name
from treadle.types.scalars import int32
from treadle.types.structs import is_struct_type

BINARY_OPERATORS: dict[type, str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Mod: "mod"}
BINARY_OPERATORS |= {ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "shl"}
BINARY_OPERATORS |= {ast.RShift: "shr", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}
_OPERATOR_FUNCTIONS = {"and": "bit_and", "or": "bit_or", "xor": "bit_xor", "shl": "lshift", "shr": "rshift"}
_UNARY_OPERATORS: dict[type, str] = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}
OPERATOR_NAMES = [
    _OPERATOR_FUNCTIONS.get(name, name) for name in (*BINARY_OPERATORS.values(), *_UNARY_OPERATORS.values())
]
"""The user's functions that an operator may call."""
_COMPARISONS: dict[type, str] = {
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}
_UNSUPPORTED: dict[type, str] = {ast.List: "a list", ast.Dict: "a dictionary", ast.Set: "a set", ast.Lambda: "lambda"}
_UNSUPPORTED |= {ast.ListComp: "a comprehension", ast.GeneratorExp: "a generator", ast.JoinedStr: "an f-string"}
_COMPONENTS = {"vector": COMPONENT_NAMES, "quaternion": COMPONENT_NAMES, "complex": {"real": 0, "imag": 1}}
_LOADED_WHOLE = 4
_UNPACKED = "*"
_MODULES_WITH_TWINS = ("builtins", "math", "treadle.types.composites", "treadle.memory.creation")
"""In a kernel, a function of one of these means the builtin of its name."""
_AXES_OF_A_SHAPE = 4


def _size(operand: Operand) -> int:
    if isinstance(operand, tuple):
        return 1 + sum(map(_size, operand))
    if isinstance(operand, Record):
        return 1 + len(layout_of(type_of(operand)).scalars)
    return len(operand.items) if isinstance(operand, Composite) else 1


def _is_len(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or len(node.args) != 1:
        return False
    return getattr(node.func, "attr", getattr(node.func, "id", None)) == "len"


class Expressions(Scope):
    definition: Definition

    @abstractmethod
    def inline(self, definition: Definition, operands: Sequence[Operand]) -> tuple[Operand, Mapping[str, Operand]]:
        """Compile a function's body in place, giving its result and its variables at the end."""

    def at(self, node: ast.AST) -> None:
        """Blame `node` for what is built next. Library code is blamed on the user's call."""
        if not self.in_library:
            self.builder.site = Site(self.definition.site.file, node)

    def value(self, node: ast.expr) -> Operand:
        operand = self._value(node)
        self.spend(_size(operand))
        return operand

    def _value(self, node: ast.expr) -> Operand:
        match node:
            case ast.Name() | ast.Attribute() | ast.Subscript():
                place = self.place(node, reading=True)
                self.at(node)
                return place.read()
            case ast.Constant(value=constant) if constant is None or isinstance(constant, int | float | complex | str):
                return lift(self.builder, constant)
            case ast.BinOp():
                left, right = self.value(node.left), self.value(node.right)
                self.at(node)
                return self.operate(BINARY_OPERATORS[type(node.op)], left, right)
            case ast.Call():
                return self.call_expression(node)
            case ast.UnaryOp(op=ast.Not()):
                return self.builder.negate(self.condition(node.operand))
            case ast.UnaryOp():
                operand = self.value(node.operand)
                self.at(node)
                return self.operate(_UNARY_OPERATORS[type(node.op)], operand)
            case ast.Compare():
                return self._compare(node, self.value(node.left), 0)
            case ast.BoolOp():
                return self._short_circuit(isinstance(node.op, ast.And), node.values)
            case ast.IfExp():
                return self.choose(
                    self.condition(node.test), lambda: self.value(node.body), lambda: self.value(node.orelse)
                )
            case ast.Tuple():
                return tuple(self._values(node.elts))
        self.at(node)
        hint = "use a vector, a tuple, an array or a @wp.func"
        if isinstance(node, ast.JoinedStr):
            hint = "use print(...) or wp.printf(...)"
        elif isinstance(node, ast.List) and 2 <= len(node.elts) <= 4:
            hint = f"write wp.vec{len(node.elts)}(...) for a vector, or round brackets for a tuple"
        self.fail(f"{_UNSUPPORTED.get(type(node), 'this kind of expression')} cannot be used in a kernel", hint)

    def operate(self, name: str, *operands: Operand) -> Operand:
        """Where an operator has no meaning of its own, the user's function of its name may give it one."""
        site = self.builder.site
        try:
            return operators.binary(self, name, *operands) if operands[1:] else operators.unary(self, name, *operands)
        except CompileError:
            own = self.definition.names.get(_OPERATOR_FUNCTIONS.get(name, name))
            if not isinstance(own, Function) or own.overloads[0].in_library:
                raise
        self.builder.site = site
        return self.call(own, operands, {})

    def _values(self, nodes: Sequence[ast.expr]) -> list[Operand]:
        operands: list[Operand] = []
        for node in nodes:
            operands += self.parts_of(self.value(node.value)) if isinstance(node, ast.Starred) else [self.value(node)]
        return operands

    def parts_of(self, operand: Operand) -> Sequence[Operand]:
        """What unpacking gives."""
        if isinstance(operand, Composite):
            whole = Temporary(self, operand)
            return [index_composite(self, whole, [Literal(at)]).read() for at in range(operand.type._shape_[0])]
        if isinstance(operand, Static) and isinstance(operand.thing, list):
            self.spend(len(operand.thing))
            return [lift(self.builder, item) for item in operand.thing]
        if not isinstance(operand, tuple):
            self.fail(f"{describe(operand)} cannot be unpacked", "tuples, vectors and matrices can")
        return operand

    def condition(self, node: ast.expr) -> Value:
        operand = self.value(node)
        self.at(node)
        return self.truth(operand)

    def _compare(self, node: ast.Compare, left: Operand, link: int) -> Operand:
        right = self.value(node.comparators[link])
        self.at(node)
        name = _COMPARISONS.get(type(node.ops[link]))
        if isinstance(node.ops[link], ast.Is | ast.IsNot) and isinstance(right, Static):
            name = "eq" if isinstance(node.ops[link], ast.Is) else "ne"
            left = left if isinstance(left, Static) else Static(left)
        if name is None:
            self.fail("'is' and 'in' cannot be used in a kernel", "compare with ==")
        holds = operators.compare(self, name, left, right)
        if link + 1 == len(node.ops):
            return holds
        return self.choose(holds, lambda: self._compare(node, right, link + 1), lambda: self.builder.false)

    def _short_circuit(self, is_and: bool, nodes: Sequence[ast.expr]) -> Value:
        builder, result = self.builder, self.condition(nodes[0])
        for node in nodes[1:]:
            undecided = result if is_and else builder.negate(result)
            decided = builder.false if is_and else builder.true
            result = self.truth(self.choose(undecided, lambda: self.condition(node), lambda: decided))  # noqa: B023
        return result

    def place(self, node: ast.expr, reading: bool = False) -> Place:
        if isinstance(node, ast.Name):
            self.at(node)
            if node.id not in self.variables:
                return Temporary(self, self._outer_name(node.id))
            return referent(self.variables[node.id]) or Variable(self, node.id)
        if not isinstance(node, ast.Attribute | ast.Subscript):
            return Temporary(self, self.value(node))
        owner = self.place(node.value, reading)
        if isinstance(node, ast.Attribute):
            self.at(node)
            return self._attribute(owner, node.attr, reading)
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        keys = [self._key(item) for item in items]
        self.at(node)
        return self._subscript(owner, keys, reading)

    def _outer_name(self, name: str) -> Operand:
        """A name that is no variable: a global, a builtin, or a type."""
        names, package = self.definition.names, sys.modules["treadle"]
        if name in names:
            return self._lift_outer(names[name], name)
        if name in ("float", "int", "bool"):
            return Static(getattr(builtins, name))
        if name in BUILTINS and (name[0] != "_" or self.in_library):
            return Static(BUILTINS[name])
        if name in package.__all__:
            return lift(self.builder, getattr(package, name))
        callers = self.caller.variables if self.caller else ()
        self.fail(f"{name} is not defined", hints.for_unknown_name(name, self.variables, names, callers))

    def _lift_outer(self, thing: Any, name: str) -> Operand:
        if not callable(thing) and hasattr(thing, "__array_interface__") and getattr(thing, "ndim", 0) > 0:
            self.fail(f"{name} is an array defined outside the kernel", "pass it as an argument")
        return lift(self.builder, thing)

    def _key(self, node: ast.expr) -> Key:
        if not isinstance(node, ast.Slice):
            return self.value(node)
        return slice(*(part and self.value(part) for part in (node.lower, node.upper, node.step)))

    def _subscript(self, owner: Place, keys: Sequence[Key], reading: bool) -> Place:
        if not keys and not isinstance(owner.type, ArrayType):
            self.fail("an index is missing", "write, for example, a[i]")
        if is_composite_type(owner.type):
            is_running = any(isinstance(key, Value) and key.constant is None for key in keys)
            self.spend(owner.type._length_ // (1 if is_running else 64))
            if reading and isinstance(owner, Element) and owner.type._length_ <= _LOADED_WHOLE:
                owner = Temporary(self, owner.read())  # One load then serves every component.
            return index_composite(self, owner, keys)
        operand = owner.read()
        if isinstance(operand, Array):
            return index_array(self, operand, keys)
        if reading and len(keys) == 1 and not isinstance(keys[0], slice) and hasattr(type_of(operand), "_at_"):
            index = self.expect(keys[0], int32, "an index")
            return Temporary(self, self.call(type_of(operand)._at_, [operand, index], {}))
        if len(keys) == 1 and (isinstance(operand, tuple) or isinstance(getattr(operand, "thing", None), list)):
            return Temporary(self, self._pick(self.parts_of(operand), keys[0]))
        self.fail(f"{describe(operand)} cannot be indexed", hints.for_indexing(operand))

    def _pick(self, parts: Sequence[Operand], key: Key) -> Operand:
        if isinstance(key, slice):
            return tuple(parts[known_slice(self, key)])
        if isinstance(key, Value) and key.constant is None and parts:
            return index_composite(self, Temporary(self, self.call_builtin("vector", *parts)), [key]).read()
        index = self.known_integer(key, "the index of a tuple")
        if isinstance(parts, Shape) and len(parts) <= index < _AXES_OF_A_SHAPE:
            return self.builder.constant(0, int32)
        if not -len(parts) <= index < len(parts):
            self.fail(f"index {index} is out of range for {len(parts)} values", "indices start at 0")
        return parts[index]

    def _attribute(self, owner: Place, name: str, reading: bool) -> Place:
        kind, builder = owner.type, self.builder
        if is_struct_type(kind):
            if name in kind._members_:
                return member_of(self, owner, name)
            hint = hints.for_unknown_member(name, kind, self.variables)
            error = self.error(f"{kind.__name__} has no member {name}", hint)
            error.missing_member = (kind.__name__, name)
            raise error
        if name == "value" and isinstance(owner, Temporary) and isinstance(owner.operand, Literal):
            return owner  # A member of an integer enumeration.
        if name == "dtype" and (isinstance(kind, ArrayType) or hasattr(kind, "_scalar_")):
            return Temporary(self, Static(kind.dtype if isinstance(kind, ArrayType) else kind._scalar_))
        if is_composite_type(kind):
            if name in ("length", "_length_"):
                return Temporary(self, builder.constant(kind._length_, int32))
            if name in ("shape", "_shape_"):
                return Temporary(self, tuple(builder.constant(size, int32) for size in kind._shape_))
            components = _COMPONENTS.get(kind._family_, {})
            if components.get(name, math.inf) < kind._length_:
                return self._subscript(owner, [Literal(components[name])], reading)
            if kind._family_ == "transform" and name in ("p", "q"):
                return self._part_of_transform(owner, name)
        operand = owner.read()
        if isinstance(operand, Array):
            return Temporary(self, array_attribute(self, operand, name))
        if not isinstance(operand, Static):
            self.fail(f"{describe(operand)} has no attribute {name}", hints.for_unknown_attribute(name, operand))
        if operand.thing is sys.modules["treadle"] and (only := self._kernel_only_name(name)):
            return Temporary(self, only)
        try:
            return Temporary(self, self._lift_outer(attribute_of(operand.thing, name, self.definition.trusted), name))
        except AttributeError:
            is_module = isinstance(operand.thing, ModuleType)
            known = getattr(operand.thing, "__all__", ()) if is_module else ()
            self.fail(
                f"{operand.thing.__name__ if is_module else describe(operand)} has no {name}",
                hints.for_unknown_builtin(name, known),
            )

    def _kernel_only_name(self, name: str) -> Operand | None:
        """What `wp.name` means in a kernel, where plain Python has no such name."""
        if name in ("float", "int"):
            return Static(getattr(builtins, name))
        is_builtin = name in BUILTINS and name[0] != "_" and name not in sys.modules["treadle"].__all__
        return Static(BUILTINS[name]) if is_builtin else None

    def _part_of_transform(self, owner: Place, name: str) -> Place:
        scalar = owner.type._scalar_
        part, start = (vector(3, scalar), 0) if name == "p" else (quaternion(scalar), 3)
        if isinstance(owner, Element):
            return replace(owner, part=part, offset=owner.offset + start * scalar._numpy_.itemsize)
        return Components(self, owner, part, [(self.builder.true, range(start, start + part._length_))])

    def call_expression(self, node: ast.Call, unpack_count: int = 1) -> Operand:
        callee = self.value(node.func)
        thing = callee.thing if isinstance(callee, Static) else None
        if getattr(thing, "__module__", None) in _MODULES_WITH_TWINS and not isinstance(thing, type):
            thing = BUILTINS.get(getattr(thing, "__name__", ""), thing)
        if thing is spatial_vector and getattr(node.func, "attr", getattr(node.func, "id", "")) == "spatial_vector":
            thing = BUILTINS["spatial_vector"]  # This one name is both a type and a maker for any precision.
        if thing is BUILTINS["static"]:
            return self._static(node)
        arguments, named, places = self._arguments(node, thing.overloads if isinstance(thing, Function) else ())
        self.at(node)
        if isinstance(thing, Function):
            self.unpack_count = unpack_count
            return self.call(thing, arguments, named, places)
        if isinstance(thing, type) and issubclass(thing, ArrayClass) and thing.__name__ == "array":
            if not self.definition.trusted:
                raise TrustError(
                    "an array made from an address needs trust", Site(self.definition.site.file, node).span, TRUST_HINT
                )
            return array_from_pointer(self, arguments, named)
        try:
            kind = canonical(thing)
        except TypeError:
            kind = None
        if not isinstance(kind, type) or is_generic(kind):
            what = type_name(thing) if callable(thing) else ast.unparse(node.func)
            self.fail(
                f"{what} cannot be called in a kernel", hints.for_calling(callee, getattr(node.func, "attr", None))
            )
        return construct(self, kind, arguments, named)

    def call(
        self,
        function: Function,
        arguments: Sequence[Operand],
        named: Mapping[str, Operand],
        places: Mapping[int | str, Place] | None = None,
    ) -> Operand:
        definition, operands = choose_overload(self, function, arguments, named)
        if definition.emit is not None:
            result: Operand | None = definition.build(self, operands)
            return NOTHING if result is None else result
        for at, parameter in enumerate(definition.parameters):
            if parameter.by_reference:
                place = places and (places.get(at) or places.get(parameter.name))
                operands[at] = reference_to(self, place or None, operands[at], parameter.name)
        result, variables = self.inline(definition, operands)
        for at, parameter in enumerate(definition.parameters):
            if parameter.updated and places is not None:
                if _UNPACKED in places:
                    self.fail(f"{definition.name} changes its arguments, so they cannot be unpacked", "name each one")
                place = places.get(at) or places.get(parameter.name)
                if place is not None and not isinstance(place, Temporary):
                    place.write(variables[parameter.name])
        return result

    def _arguments(
        self, node: ast.Call, overloads: Sequence[Definition]
    ) -> tuple[list[Operand], dict[str, Operand], dict[int | str, Place]]:
        """Each is evaluated once, so the places of those that the callee may update are kept, by position or name."""
        parameters = (each for overload in overloads for each in enumerate(overload.parameters))
        updated = {key for at, parameter in parameters if parameter.may_change for key in (at, parameter.name)}
        places: dict[int | str, Place] = {}

        def evaluate(key: int | str, argument: ast.expr) -> Operand:
            if key not in updated:
                return self.value(argument)
            places[key] = self.place(argument)
            self.at(argument)
            return places[key].read()

        if any(isinstance(each, ast.Starred) for each in node.args):
            arguments, places[_UNPACKED] = self._values(node.args), Temporary(self, NOTHING)
        else:
            arguments = [evaluate(at, each) for at, each in enumerate(node.args)]
        named = {each.arg or "**": evaluate(each.arg or "**", each.value) for each in node.keywords}
        return arguments, named, places

    def _static(self, node: ast.Call) -> Operand:
        self.at(node)
        if len(node.args) != 1 or node.keywords:
            self.fail("static takes one expression", "write, for example, wp.static(2 * SIZE)")
        names = {**self.definition.names, **self.definition.early_names}
        measured = {each.args[0] for each in ast.walk(node) if _is_len(each) and isinstance(each, ast.Call)}
        lengths, values = {}, {}
        for used in ast.walk(node.args[0]):
            if isinstance(used, ast.Name) and used.id in self.variables:
                operand = self.variables[used.id]
                has_length = used in measured and not isinstance(operand, Conflict | Value | Literal)
                if has_length and (length := self.call_scalar_builtin("len", self.value(used)).constant) is not None:
                    lengths[used.id] = range(int(length))
                    continue
                numbers = (
                    [None]
                    if isinstance(operand, Conflict | Array)
                    else [x.constant for x in flatten(self.builder, operand)]
                )
                if None in numbers:
                    self.at(used)
                    self.fail(
                        f"{used.id} is not known until the kernel runs, so static cannot use it",
                        "move it outside wp.static(...)",
                    )
                values[used.id] = to_python_value(operand, iter(numbers))
        names |= lengths | values
        evaluator = ConstantEvaluator(self.definition.site.file, names, self.definition.trusted, self.budget)
        try:
            return self._lift_outer(evaluator.evaluate(node.args[0]), "this")
        except CompileError as error:
            error.span = error.span or Site(evaluator.file, node).span
            raise
