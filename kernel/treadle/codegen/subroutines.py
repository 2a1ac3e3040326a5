"""Called programs on the CPU. Each is compiled once for a width, and kernels link to it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn

from treadle.codegen import toolchain
from treadle.codegen.emitter import Emitter
from treadle.codegen.lanes import EVERY_LANE, CodeOptions
from treadle.codegen.llvm_text import CPU_ATTRIBUTES, type_text
from treadle.ir.program import Op, Program


def symbol_of(program: Program, width: int) -> str:
    return f"{program.name}.{width}"


def result_type(program: Program, width: int) -> str:
    return "{" + ", ".join(type_text(value.type, width) for value in program.body.yields) + "}"


class _SubroutineEmitter(Emitter):
    def record_fault(self, numbers: Sequence[str]) -> NoReturn:
        raise AssertionError("a subroutine cannot fault")

    def print(self, op: Op) -> NoReturn:
        raise AssertionError("a subroutine cannot print")

    def may_continue(self) -> str:
        return "true"

    def spend(self, work: int | str) -> None:
        """It soon ends, so it need not poll."""

    def emit(self) -> str:
        body, width, kind = self.program.body, self.width, result_type(self.program, self.width)
        for at, param in enumerate(body.params):
            self.define(param, f"%argument{at}")
        self.mask = self.entry_mask = EVERY_LANE
        self.block(body)
        result = "poison"
        for at, value in enumerate(body.yields):
            result = self.text.let(
                f"insertvalue {kind} {result}, {type_text(value.type, width)} {self.read(value, width > 1)}, {at}"
            )
        self.text.do(f"ret {kind} {result}")
        declared = ", ".join(f"{self.type_of(param)} %argument{at}" for at, param in enumerate(body.params))
        return self.text.module(f"define {kind} @{symbol_of(self.program, width)}({declared})", CPU_ATTRIBUTES)


@cache
def subroutine_code(program: Program, width: int, processor: toolchain.Processor) -> tuple[str, bytes]:
    """Its symbol and its object file."""
    text = _SubroutineEmitter(program, CodeOptions(width), varying=program.body.params).emit()
    return symbol_of(program, width), toolchain.machine_code(text, processor)


@cache
def _library(symbol: str, code: bytes) -> Any:
    return toolchain.load(code, [symbol])


def addresses_of(subroutines: Sequence[tuple[str, bytes]]) -> dict[str, int]:
    return {symbol: _library(symbol, code)[symbol] for symbol, code in subroutines}
