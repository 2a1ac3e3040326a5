"""The scalar types. A class names a type in kernels, and its instances are typed numbers in plain Python."""

from __future__ import annotations

import builtins
import ctypes
import math
import struct
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from treadle.types.arithmetic import KernelArithmetic

Number: TypeAlias = builtins.bool | int | float


class ScalarBase(KernelArithmetic):
    _shape_: ClassVar[tuple[int, ...]] = ()
    _length_: ClassVar[int] = 1
    _scalar_: ClassVar[ScalarType]
    _numpy_: ClassVar[np.dtype[Any]]
    __numpy_dtype__: ClassVar[np.dtype[Any]]
    """What NumPy takes the class for, as a dtype."""
    _type_: ClassVar[Any]
    _kind_: ClassVar[str]
    """NumPy's letter: b, i, u or f."""
    _bits_: ClassVar[int]

    def __init_subclass__(cls, code: str = "", kind: str = "") -> None:
        if code:
            cls._scalar_ = cls
            cls._numpy_ = cls.__numpy_dtype__ = np.dtype(code)
            cls._kind_ = kind or cls._numpy_.kind
            cls._bits_ = 8 * cls._numpy_.itemsize
            cls._type_ = ctypes.c_uint16 if code == "f2" else np.ctypeslib.as_ctypes_type(cls._numpy_)

    @property
    def value(self) -> Number:
        """The plain Python number."""
        return convert(self, type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.value})"

    def __str__(self) -> str:
        return str(self.value)


ScalarType: TypeAlias = type[ScalarBase]


class IntegerBase(ScalarBase, int):
    def __new__(cls, value: Any = 0) -> Self:
        return int.__new__(cls, convert(value, cls))


class FloatBase(ScalarBase, float):
    def __new__(cls, value: Any = 0.0) -> Self:
        return float.__new__(cls, convert(value, cls))


class bool(IntegerBase, code="?"): ...


class int8(IntegerBase, code="i1"): ...


class uint8(IntegerBase, code="u1"): ...


class int16(IntegerBase, code="i2"): ...


class uint16(IntegerBase, code="u2"): ...


class int32(IntegerBase, code="i4"): ...


class uint32(IntegerBase, code="u4"): ...


class int64(IntegerBase, code="i8"): ...


class uint64(IntegerBase, code="u8"): ...


class float16(FloatBase, code="f2"): ...


class bfloat16(FloatBase, code="u2", kind="f"):
    """The upper half of a float32. NumPy has no such type, and so sees its bits."""


class float32(FloatBase, code="f4"): ...


class float64(FloatBase, code="f8"): ...


handle = uint64
"""The type of the `id` of a mesh, a tree, a grid or a volume."""

INTEGER_TYPES: tuple[ScalarType, ...] = (int8, uint8, int16, uint16, int32, uint32, int64, uint64)
UNSIGNED_OF_WIDTH: dict[int, ScalarType] = {8: uint8, 16: uint16, 32: uint32, 64: uint64}
FLOAT_TYPES: tuple[ScalarType, ...] = (float16, float32, float64)
HALF_TYPES: tuple[ScalarType, ...] = (float16, bfloat16)
"""They are stored in 16 bits, and each operation on them is done in a float32 and rounded."""
SCALAR_TYPES: tuple[ScalarType, ...] = (bool, *INTEGER_TYPES, *FLOAT_TYPES)
SCALAR_OF_NUMPY: dict[np.dtype[Any], ScalarType] = {scalar._numpy_: scalar for scalar in SCALAR_TYPES}
SCALAR_OF_PYTHON: dict[Any, ScalarType] = {builtins.bool: bool, int: int32, float: float32}

_NARROW_FLOATS = {16: struct.Struct("e"), 32: struct.Struct("f")}


def is_scalar_type(candidate: object) -> builtins.bool:
    return isinstance(candidate, type) and issubclass(candidate, ScalarBase)


def integer_range(scalar: ScalarType) -> tuple[int, int]:
    """The least and the greatest value."""
    if scalar._kind_ == "i":
        return -(1 << scalar._bits_ - 1), (1 << scalar._bits_ - 1) - 1
    return 0, 1 if scalar is bool else (1 << scalar._bits_) - 1


def round_float(value: float, bits: int) -> float:
    if bits == 64:
        return value
    if bits == 16:
        value = round_float(value, 32)  # The hardware narrows in these two steps.
    layout = _NARROW_FLOATS[bits]
    try:
        return float(layout.unpack(layout.pack(value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def _float_from_integer(value: int, bits: int) -> float:
    spare = value.bit_length() - 53
    if spare > 0 and bits < 64:
        # Keep a sticky bit, so that rounding first to a double does no harm.
        value = (value >> spare | (value & (1 << spare) - 1 != 0)) << spare
    try:
        return round_float(float(value), bits)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def to_stored(numbers: Any, scalar: ScalarType) -> np.ndarray[Any, Any]:
    """Numbers as NumPy holds them for this type."""
    if scalar is not bfloat16:
        return np.asarray(numbers, scalar._numpy_)
    with np.errstate(over="ignore"):
        wide = np.asarray(numbers, np.float32)
        bits = wide.view(np.uint32)
        rounded = np.where(np.isnan(wide), bits | 0x400000, bits + 0x7FFF + (bits >> 16 & 1))
    return np.asarray(rounded >> 16, np.uint16)


def from_stored(stored: Any, scalar: Any) -> Any:
    """The numbers that NumPy holds for this type."""
    return np.asarray(np.asarray(stored, np.uint32) << 16, np.uint32).view(np.float32) if scalar is bfloat16 else stored


def convert(value: Any, scalar: ScalarType) -> Number:
    """Cast as kernels do: integers wrap, and floats saturate into integers with NaN giving 0."""
    if type(value) is not float and type(value) is not int:
        if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
            raise TypeError(f"{scalar.__name__} needs a number, not {type(value).__name__}")
        value = int(value) if isinstance(value, int | np.integer) else float(value)
    if scalar is bfloat16:
        return float(from_stored(to_stored(convert(value, float32), scalar), scalar))
    if scalar._kind_ == "f":
        return round_float(value, scalar._bits_) if type(value) is float else _float_from_integer(value, scalar._bits_)
    if scalar is bool:
        return builtins.bool(value)
    low, high = integer_range(scalar)
    if type(value) is float:
        return 0 if math.isnan(value) else int(max(low, min(high, value)))
    return int((value - low) % (high - low + 1) + low)


def to_python(value: Number, scalar: ScalarType) -> Any:
    """What plain Python is given: its own numbers for the default types, and typed ones for the rest."""
    return value if scalar is float32 or scalar is int32 or scalar is bool else scalar(value)  # type: ignore[call-arg]
