"""One scalar in memory, where a bool is a byte."""

from __future__ import annotations

from treadle.codegen.lanes import Lanes
from treadle.codegen.llvm_text import type_text
from treadle.types import scalars
from treadle.types.scalars import ScalarType, uint8


def stored_type(scalar: ScalarType) -> ScalarType:
    return uint8 if scalar is scalars.bool else scalar


def load_scalar(lanes: Lanes, scalar: ScalarType, pointer: str, alignment: int = 1, marks: str = "") -> str:
    stored = stored_type(scalar)
    loaded = lanes.text.let(
        f"load {type_text(stored)}, ptr {pointer}, align {max(alignment, stored._bits_ // 8)}{marks}"
    )
    return lanes.narrow.cast(loaded, stored, scalar)


def store_scalar(lanes: Lanes, scalar: ScalarType, value: str, pointer: str) -> None:
    stored = stored_type(scalar)
    value = lanes.narrow.cast(value, scalar, stored)
    lanes.text.do(f"store {type_text(stored)} {value}, ptr {pointer}, align {stored._bits_ // 8}")
