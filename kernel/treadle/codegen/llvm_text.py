"""Writing one LLVM function as text. llvmlite's own builder lacks the vector instructions that we need."""

from __future__ import annotations

import struct
import sys
from collections.abc import Iterable, Sequence

import numpy as np

from treadle.types.scalars import Number, ScalarType, to_stored

# Without the widths, LLVM would split 512-bit vectors; without the last, it takes an offset from null as unreachable.
CPU_ATTRIBUTES = '"min-legal-vector-width"="512" "prefer-vector-width"="512" null_pointer_is_valid'
if sys.platform != "win32":  # There LLVM always probes a large frame, and would take this for a function's name.
    CPU_ATTRIBUTES += ' "probe-stack"="inline-asm"'


def element_name(scalar: ScalarType) -> str:
    """A 16-bit float is kept as its bits, since few processors can compute with one."""
    if scalar._kind_ == "b":
        return "i1"
    return (
        {32: "float", 64: "double"}[scalar._bits_]
        if scalar._kind_ == "f" and scalar._bits_ > 16
        else f"i{scalar._bits_}"
    )


def widen(element: str, width: int) -> str:
    return element if width == 1 else f"<{width} x {element}>"


_type_texts: dict[tuple[ScalarType, int], str] = {}


def type_text(scalar: ScalarType, width: int = 1) -> str:
    return _type_texts.get((scalar, width)) or _type_texts.setdefault(
        (scalar, width), widen(element_name(scalar), width)
    )


def mangle(element: str, width: int) -> str:
    """A type as it is spelled in the name of an intrinsic."""
    short = {"float": "f32", "double": "f64", "ptr": "p0"}.get(element, element)
    return short if width == 1 else f"v{width}{short}"


def constant_text(number: Number, scalar: ScalarType, width: int = 1) -> str:
    if scalar._kind_ == "b":
        text = "true" if number else "false"
    elif scalar._kind_ != "f":
        text = str(int(number) - (1 << scalar._bits_) if number >= 1 << scalar._bits_ - 1 else int(number))
    elif scalar._bits_ == 16:
        text = str(to_stored(number, scalar).view(np.int16))
    else:
        text = "0x" + struct.pack(">d", number).hex()
    return text if width == 1 else f"splat ({element_name(scalar)} {text})"


def sequence_text(element: str, items: Iterable[object]) -> str:
    return "<" + ", ".join(f"{element} {'poison' if item is None else item}" for item in items) + ">"


class FunctionText:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.block = "entry"
        self._declarations: dict[str, str] = {}
        self._slots: dict[str, str] = {}
        self._count = 0

    def name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def label(self, purpose: str) -> str:
        self._count += 1
        return f"{purpose}{self._count}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, instruction: str) -> str:
        self._count += 1
        name = f"%v{self._count}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def begin(self, label: str) -> None:
        self.block = label
        self.lines.append(f"{label}:")

    def jump(self, label: str) -> str:
        """End the current block, and give its label."""
        self.do(f"br label %{label}")
        return self.block

    def fork(self, condition: str, yes: str, no: str, likely: bool | None = None) -> str:
        self.do(f"br i1 {condition}, label %{yes}, label %{no}" + ("" if likely is None else f", !prof !{int(likely)}"))
        return self.block

    def phi(self, kind: str, *arrivals: tuple[str, str]) -> str:
        return self.let(_phi_text(kind, arrivals))

    def open_phi(self) -> tuple[str, int]:
        """A name for a phi whose arrivals are not all known yet, and the ticket that `close_phi` needs."""
        self.lines.append("")
        return self.name(), len(self.lines) - 1

    def close_phi(self, phi: tuple[str, int], kind: str, *arrivals: tuple[str, str]) -> None:
        self.lines[phi[1]] = f"{phi[0]} = {_phi_text(kind, arrivals)}"

    def call(self, result: str, function: str, *arguments: tuple[str, str]) -> str:
        kinds = ", ".join(kind.partition(" align")[0] for kind, _ in arguments)
        self._declarations[function] = f"declare {result} @{function}({kinds})"
        text = f"call {result} @{function}({', '.join(f'{kind} {value}' for kind, value in arguments)})"
        if result == "void":
            self.do(text)
            return ""
        return self.let(text)

    def string(self, text: str, space: str = "") -> str:
        """A constant C string."""
        name, data = f"@{self.label('text')}", text.encode(errors="replace") + b"\0"
        escaped = "".join(f"\\{byte:02x}" for byte in data)
        self._declarations[name] = f'{name} = private {space} constant [{len(data)} x i8] c"{escaped}"'
        return name

    def declare(self, name: str, declaration: str) -> None:
        self._declarations[name] = declaration

    def slot(self, name: str, kind: str, align: int = 8) -> str:
        """Stack space, the same for each use of a name. A vector's must not straddle cache lines if it is read back."""
        self._slots[name] = f"%{name} = alloca {kind}, align {align}"
        return f"%{name}"

    def offset(self, pointer: str, size: int | str) -> str:
        return pointer if size == 0 else self.let(f"getelementptr i8, ptr {pointer}, i64 {size}")

    def splat(self, element: str, width: int, scalar: str) -> str:
        if width == 1:
            return scalar
        kind = widen(element, width)
        first = self.let(f"insertelement {kind} poison, {element} {scalar}, i32 0")
        return self.let(f"shufflevector {kind} {first}, {kind} poison, <{width} x i32> zeroinitializer")

    def permute(self, element: str, width: int, picks: Sequence[tuple[str, int] | None]) -> str:
        """A vector whose lanes are each a lane of some other vector, or unspecified."""
        kind = widen(element, width)
        first, *others = dict.fromkeys(pick[0] for pick in picks if pick)
        result, lanes = first, [pick[1] if pick and pick[0] == first else None for pick in picks]
        for source in others or ["poison"]:
            lanes = [
                width + pick[1] if pick and pick[0] == source else lane for pick, lane in zip(picks, lanes, strict=True)
            ]
            order = sequence_text("i32", lanes)
            result = self.let(f"shufflevector {kind} {result}, {kind} {source}, <{width} x i32> {order}")
            lanes = [None if lane is None else at for at, lane in enumerate(lanes)]
        return result

    def module(self, header: str, attributes: str) -> str:
        body = [f"{header} #0 {{", "entry:", *self._slots.values(), *self.lines, "}"]
        weights = [
            f'!{at} = !{{!"branch_weights", i32 {yes}, i32 {no}}}'
            for at, (yes, no) in enumerate([(1, 2000), (2000, 1)])
        ]
        footer = [f"attributes #0 = {{ nounwind {attributes} }}", *weights, ""]
        return "\n".join([*body, *self._declarations.values(), *footer])


def _phi_text(kind: str, arrivals: Sequence[tuple[str, str]]) -> str:
    return f"phi {kind} " + ", ".join(f"[{value}, %{block}]" for value, block in arrivals)
