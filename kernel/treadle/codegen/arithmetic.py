"""LLVM for the pure operations, at any width. None of it can give poison, which would defeat the bounds checks."""

from __future__ import annotations

from collections.abc import Sequence

from treadle.codegen.llvm_text import FunctionText, constant_text, element_name, mangle, type_text, widen
from treadle.ir.codes import COMPARISONS, Code
from treadle.types import scalars
from treadle.types.scalars import (
    HALF_TYPES,
    Number,
    ScalarType,
    bfloat16,
    float16,
    float32,
    float64,
    integer_range,
    uint16,
    uint32,
)

_FLOAT_PREDICATES = {Code.LT: "olt", Code.LE: "ole", Code.EQ: "oeq", Code.NE: "une"}
_FLOAT_INTRINSICS = {Code.ABS: "fabs", Code.RINT: "roundeven"}


class Arithmetic:
    def __init__(self, text: FunctionText, width: int) -> None:
        self.text = text
        self.width = width
        self._mask = widen("i1", width)

    def _type(self, scalar: ScalarType) -> str:
        return type_text(scalar, self.width)

    def _number(self, number: Number, scalar: ScalarType) -> str:
        return constant_text(number, scalar, self.width)

    def select(self, scalar: ScalarType, condition: str, yes: str, no: str) -> str:
        kind = self._type(scalar)
        return self.text.let(f"select {self._mask} {condition}, {kind} {yes}, {kind} {no}")

    def apply(self, code: Code, scalar: ScalarType, args: Sequence[str]) -> str:
        """An arithmetic operation or a comparison, on operands of type `scalar`."""
        if scalar in HALF_TYPES:
            result = self.apply(code, float32, [self.cast(arg, scalar, float32) for arg in args])
            return result if code in COMPARISONS else self.cast(result, float32, scalar)
        return self._float(code, scalar, args) if scalar._kind_ == "f" else self._integer(code, scalar, args)

    def _intrinsic(self, name: str, scalar: ScalarType, args: Sequence[str], *more: tuple[str, str]) -> str:
        kind, suffix = self._type(scalar), mangle(element_name(scalar), self.width)
        return self.text.call(kind, f"llvm.{name}.{suffix}", *((kind, arg) for arg in args), *more)

    def _float(self, code: Code, scalar: ScalarType, args: Sequence[str]) -> str:
        let, kind = self.text.let, self._type(scalar)
        if code in (Code.ADD, Code.SUB, Code.MUL, Code.DIV, Code.NEG):
            return let(f"f{code} {kind} {', '.join(args)}")
        if code in COMPARISONS:
            return let(f"fcmp {_FLOAT_PREDICATES[code]} {kind} {', '.join(args)}")
        if code in (Code.MIN, Code.MAX):
            # LLVM's own minimum may give either zero for 0 and -0, and so differ between widths.
            a, b = args
            best = self.select(scalar, let(f"fcmp {'olt' if code is Code.MIN else 'ogt'} {kind} {a}, {b}"), a, b)
            # It is NaN just when `b` is. Asked of `b`, LLVM merges the selects, which for a scalar means a branch.
            asked = best if self.width == 1 and b.startswith("%") else b
            return self.select(scalar, let(f"fcmp uno {kind} {asked}, {asked}"), a, best)
        return self._intrinsic(_FLOAT_INTRINSICS.get(code, code), scalar, args)

    def _integer(self, code: Code, scalar: ScalarType, args: Sequence[str]) -> str:
        let, kind, sign = self.text.let, self._type(scalar), "s" if scalar._kind_ == "i" else "u"
        match code:
            case Code.EQ | Code.NE:
                return let(f"icmp {code} {kind} {', '.join(args)}")
            case Code.LT | Code.LE:
                return let(f"icmp {sign}{code} {kind} {', '.join(args)}")
            case Code.MIN | Code.MAX:
                return self._intrinsic(sign + code, scalar, args)
            case Code.ABS:
                return self._intrinsic("abs", scalar, args, ("i1", "false")) if sign == "s" else args[0]
            case Code.NEG:
                return let(f"sub {kind} zeroinitializer, {args[0]}")
            case Code.SHL | Code.SHR:
                count = let(f"and {kind} {args[1]}, {self._number(scalar._bits_ - 1, scalar)}")
                return let(
                    f"{'shl' if code is Code.SHL else 'ashr' if sign == 's' else 'lshr'} {kind} {args[0]}, {count}"
                )
            case Code.DIV | Code.REM:
                return self._divide(code, scalar, *args)
        return let(f"{code} {kind} {', '.join(args)}")

    def _divide(self, code: Code, scalar: ScalarType, a: str, b: str) -> str:
        let, kind, sign = self.text.let, self._type(scalar), "s" if scalar._kind_ == "i" else "u"
        one = self._number(1, scalar)
        # Dividing by 0 or -1 can trap, even in a lane that is idle.
        divisor = self.select(scalar, let(f"icmp eq {kind} {b}, zeroinitializer"), one, b)
        if sign == "s":
            negates = let(f"icmp eq {kind} {b}, {self._number(-1, scalar)}")
            divisor = self.select(scalar, negates, one, divisor)
        if self.width > 1 and scalar._bits_ <= 32 and b.startswith("%"):
            # There is no wide integer division, but that of doubles is exact here.
            exact = self._float(Code.DIV, float64, [self.cast(x, scalar, float64) for x in (a, divisor)])
            result = let(f"fpto{sign}i {self._type(float64)} {exact} to {kind}")
            if code is Code.REM:
                result = let(f"sub {kind} {a}, {let(f'mul {kind} {result}, {divisor}')}")
        else:
            result = let(f"{sign}{code} {kind} {a}, {divisor}")
        if code is Code.DIV and sign == "s":
            return self.select(scalar, negates, self._integer(Code.NEG, scalar, [a]), result)
        return result

    def bitcast(self, value: str, source: ScalarType, target: ScalarType) -> str:
        before, after = self._type(source), self._type(target)
        return value if before == after else self.text.let(f"bitcast {before} {value} to {after}")

    def cast(self, value: str, source: ScalarType, target: ScalarType) -> str:
        let, before, after = self.text.let, self._type(source), self._type(target)
        half, single = widen("half", self.width), self._type(float32)
        if source is target:
            return value
        if source is bfloat16:
            bits = self._integer(Code.SHL, uint32, [self.cast(value, uint16, uint32), self._number(16, uint32)])
            return self.cast(self.bitcast(bits, uint32, float32), float32, target)
        if source is float16:
            return self.cast(
                let(f"fpext {half} {let(f'bitcast {before} {value} to {half}')} to {single}"), float32, target
            )
        if target is bfloat16:
            return self._upper_half(self.cast(value, source, float32))
        if target is float16:
            narrowed = let(f"fptrunc {single} {self.cast(value, source, float32)} to {half}")
            return let(f"bitcast {half} {narrowed} to {after}")
        if target is scalars.bool:
            return self.apply(Code.NE, source, [value, "zeroinitializer"])
        if source._kind_ == "f":
            if target._kind_ != "f":
                return self._saturate(value, source, target)
            instruction = "fpext" if target is float64 else "fptrunc"
        elif target._kind_ == "f":
            instruction = "sitofp" if source._kind_ == "i" else "uitofp"
        elif before == after:
            return value
        else:
            instruction = "trunc" if target._bits_ < source._bits_ else "sext" if source._kind_ == "i" else "zext"
        return let(f"{instruction} {before} {value} to {after}")

    def _upper_half(self, single: str) -> str:
        """Rounded to the nearest, and to the even one from halfway. By hand, because LLVM would call a library."""

        def step(code: Code, value: str, number: int) -> str:
            return self._integer(code, uint32, [value, self._number(number, uint32)])

        bits = self.bitcast(single, float32, uint32)
        odd = step(Code.AND, step(Code.SHR, bits, 16), 1)
        rounded = self._integer(Code.ADD, uint32, [step(Code.ADD, bits, 0x7FFF), odd])
        is_nan = self._float(Code.NE, float32, [single, single])
        kept = self.select(uint32, is_nan, step(Code.OR, bits, 0x400000), rounded)
        return self.cast(step(Code.SHR, kept, 16), uint32, uint16)

    def _saturate(self, value: str, source: ScalarType, target: ScalarType) -> str:
        """By hand, because LLVM does its own saturating cast one lane at a time."""
        let, before = self.text.let, self._type(source)
        low, high = integer_range(target)
        floor, ceiling = self._number(float(low), source), self._number(float(high + 1), source)
        raised = self.select(source, let(f"fcmp ogt {before} {value}, {floor}"), value, floor)
        result = let(f"fpto{'s' if low else 'u'}i {before} {raised} to {self._type(target)}")
        result = self.select(target, let(f"fcmp oge {before} {value}, {ceiling}"), self._number(high, target), result)
        if low:
            result = self.select(target, let(f"fcmp uno {before} {value}, {value}"), "zeroinitializer", result)
        return result
