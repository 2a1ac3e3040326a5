"""Printing from kernels. A format is checked and rebuilt here, so the C library never sees one that could harm it."""

import re
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

from treadle.frontend import operators
from treadle.frontend.definitions import intrinsic, kernel_only
from treadle.frontend.scope import Scope
from treadle.frontend.values import Array, Composite, Literal, Operand, Record, Static, describe, type_of
from treadle.ir.codes import Code
from treadle.ir.program import Op, Value
from treadle.types import scalars
from treadle.types.scalars import float64, int32, int64, uint32, uint64

_MANUAL_SECTION = "Printing"

MOST_VALUES_AT_ONCE = 32
"""CUDA's limit."""
_Piece: TypeAlias = str | tuple[str, Value]
"""Plain text, or a conversion with its value."""
_CONVERSION = re.compile(r"%([-+ #0]{0,5}\d{0,3}(?:\.\d{0,3})?)(hh?|ll?|[jzL])?(.?)", re.DOTALL)
_FORMAT_HINT = "use %d, %u, %x, %o, %c, %f, %e, %g or %s, with a width below 1000; write %% for a percent sign"


def _print(scope: Scope, pieces: Sequence[_Piece]) -> None:
    form, values = "", list[Value]()
    for piece in pieces:
        if isinstance(piece, str):
            form += piece.replace("%", "%%").replace("\0", "").encode(errors="replace").decode()
            continue
        if len(values) == MOST_VALUES_AT_ONCE:
            scope.builder.append(Op(Code.PRINT, values, scope.builder.site, form))
            form, values = "", []
        form += piece[0]
        values.append(piece[1])
    scope.builder.append(Op(Code.PRINT, values, scope.builder.site, form))


def _number(scope: Scope, value: Value, letter: str = "", options: str = "", wide: bool = False) -> _Piece:
    letter = letter or {"f": "g", "u": "u"}.get(value.type._kind_, "d")
    if letter in "feEgGF":
        return f"%{options}{letter}", scope.builder.cast(value, float64)
    wide = letter != "c" and (wide or value.type._bits_ == 64)
    kind = (int64 if wide else int32) if letter in "dic" else (uint64 if wide else uint32)
    return f"%{options}{'ll' * wide}{letter}", scope.builder.cast(value, kind)


def _show(scope: Scope, operand: Operand, before: str = "", after: str = "\n") -> None:
    if isinstance(operand, Value) and operand.type is scalars.bool:
        for holds, word in ((operand, "True"), (scope.builder.negate(operand), "False")):
            scope.only_if(holds, partial(_print, scope, [before, word, after]))
    else:
        _print(scope, [before, *_pieces(scope, operand), after])


def _joined(scope: Scope, parts: Sequence[Operand], separator: str) -> list[_Piece]:
    return [piece for part in parts for piece in (separator, *_pieces(scope, part))][1:]


def _pieces(scope: Scope, operand: Operand) -> list[_Piece]:
    if isinstance(operand, Literal):
        operand = scope.settle(operand, int64 if isinstance(operand.number, int) else None)
    match scope.settle(operand):
        case Value() as value:
            return [_number(scope, value)]
        case Composite(type=kind, items=items):
            if kind._family_ == "complex":
                return ["(", _number(scope, items[0]), _number(scope, items[1], "g", "+"), "j)"]
            if kind._family_ == "transform":
                return ["(", *_joined(scope, items[:3], " "), ") (", *_joined(scope, items[3:], " "), ")"]
            if kind._family_ == "quaternion":
                return _joined(scope, items, " ")
            rows = [items[at : at + kind._shape_[-1]] for at in range(0, len(items), kind._shape_[-1])]
            return [piece for row in rows for piece in ("\n", *_joined(scope, row, " "), " ")][1:]
        case Record(type=kind, members=members):
            shown = [piece for name, x in members.items() for piece in (", ", f"{name}=", *_pieces(scope, x))]
            return [f"{kind.__name__}(", *shown[1:], ")"]
        case Array(shape=shape):
            return [f"{describe(operand)} of shape (", *_joined(scope, shape, ", "), ")"]
        case tuple() as parts:
            return ["(", *_joined(scope, parts, ", "), ")"]
        case Static(str() as text):
            return [text]
    return [describe(operand)]


@kernel_only
@intrinsic
def print(scope: Scope, *values: Operand) -> None:
    """Write values of any type, and a line end, to standard output. A kernel that prints runs without SIMD."""
    for at, value in enumerate(values or [Static("")], 1):
        _show(scope, value, after="\n" if at >= len(values) else " ")


@intrinsic
def printf(scope: Scope, fmt: Operand, *args: Operand) -> None:
    """Write to standard output as C's `printf` does. The format is checked against the values when it is compiled."""
    if not isinstance(fmt, Static) or not isinstance(fmt.thing, str):
        scope.fail(f"a format must be a string, not {describe(fmt)}", 'write, for example, wp.printf("%f\\n", x)')
    text, pieces, waiting, end = fmt.thing, list[_Piece](), list(args), 0
    for found in _CONVERSION.finditer(text):
        pieces.append(text[end : found.start()])
        end = found.end()
        if found[0] == "%%":
            pieces.append("%")
        elif not found[3] or found[3] not in "diuxXocfFeEgGs" or not found[0].isascii():
            scope.fail(f"{found[0]!r} cannot be used in a format", _FORMAT_HINT)
        elif not waiting:
            scope.fail(f"this format needs more than the {len(args)} values given", "give one value for each %")
        else:
            pieces.append(_converted(scope, waiting.pop(0), *found.groups("")))
    _print(scope, [*pieces, text[end:]])


def _converted(scope: Scope, operand: Operand, options: str, length: str, letter: str) -> _Piece:
    if letter == "s":
        if not isinstance(operand, Static) or not isinstance(operand.thing, str):
            scope.fail(f"%s needs a string, not {describe(operand)}", "use %d, %f or print(...)")
        return f"%{options}s" % operand.thing
    wide = length[:1] in ("l", "j", "z")
    value = scope.settle(operand, float64 if letter in "feEgGF" else int64 if wide else None)
    if not isinstance(value, Value):
        scope.fail(f"%{letter} needs a number, not {describe(value)}", "give each component, or use print(...)")
    if value.type._kind_ == "f" and letter not in "feEgGF":
        scope.fail(f"%{letter} needs an integer, not {describe(value)}", "use %f or %g")
    return _number(scope, value, letter, options, wide)


def _pair(scope: Scope, a: Operand, b: Operand) -> tuple[Operand, Operand]:
    a = scope.settle(a, type_of(b))
    return a, scope.settle(b, type_of(a))


def _report_unless(scope: Scope, holds: Value, name: str, a: Operand, b: Operand) -> None:
    site = scope.builder.site
    where = f" at {site.span}" if site else ""

    def report() -> None:
        _show(scope, b, f"Error, {name}() failed{where}:\n\t Expected: ")
        _show(scope, a, "\t Actual: ")

    scope.only_if(scope.builder.negate(holds), report)


@intrinsic
def expect_eq(scope: Scope, a: Operand, b: Operand) -> None:
    """Print a message unless `a == b`. The kernel goes on; use `assert` to stop it."""
    _report_unless(scope, operators.compare(scope, "eq", a, b), "expect_eq", a, b)


@intrinsic
def expect_neq(scope: Scope, a: Operand, b: Operand) -> None:
    """Print a message if `a == b`."""
    _report_unless(scope, operators.compare(scope, "ne", a, b), "expect_neq", a, b)


@intrinsic
def expect_near(scope: Scope, a: Operand, b: Operand, tolerance: Operand = 1.0e-6) -> None:
    """Print a message unless each component of `a` is within `tolerance` of that of `b`."""
    builder, (a, b) = scope.builder, _pair(scope, a, b)
    difference, holds = operators.binary(scope, "sub", a, b), builder.true
    for one, other, gap in zip(*(getattr(each, "items", [each]) for each in (a, b, difference)), strict=True):
        near = operators.compare(scope, "le", builder.apply(Code.ABS, gap), tolerance)
        holds = builder.apply(Code.AND, holds, builder.apply(Code.OR, near, builder.apply(Code.EQ, one, other)))
    _report_unless(scope, holds, "expect_near", a, b)
