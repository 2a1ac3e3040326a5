"""What PTX's pure instructions compute, after the PTX ISA document, on one NumPy element for each thread.

`decode` gives an instruction's result type, its operands' types and its function, or raises KeyError.
"""

import ctypes.util
import operator

import numpy as np

from .memory import Misuse
from .parsing import TYPES

PRED, U32 = TYPES["pred"], TYPES["u32"]
_libm = ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase")
_libm.fma.restype, _libm.fma.argtypes = ctypes.c_double, [ctypes.c_double] * 3


def _bits(dtype):
    return 8 * dtype.itemsize


def _unsigned(values):
    return values.view(f"u{values.itemsize}")


def _doubled(dtype):
    return np.dtype(f"{dtype.kind}{2 * dtype.itemsize}")


def fma(a, b, c):
    if a.dtype == np.float64:
        return np.frompyfunc(_libm.fma, 3, 1)(a, b, c).astype(np.float64)
    # The product is exact in a double. Rounding the sum to an odd last bit makes the second rounding harmless.
    product, addend = a.astype(np.float64) * b, c.astype(np.float64)
    total = product + addend
    part = total - product
    lost = (product - (total - part)) + (addend - part)
    nudge = np.isfinite(total) & (lost != 0) & (total.view(np.uint64) & np.uint64(1) == 0)
    return np.where(nudge, np.nextafter(total, np.copysign(np.inf, lost)), total).astype(a.dtype)


def _high_product(a, b):
    wide = object if a.itemsize == 8 else _doubled(a.dtype)
    return ((a.astype(wide) * b.astype(wide)) >> _bits(a.dtype)).astype(a.dtype)


def _remainder(a, b):
    if not b.all():
        raise Misuse("an integer is divided by zero, which gives an unspecified value")
    return np.fmod(a, b)


def _quotient(a, b):
    return a / b if a.dtype.kind == "f" else (a - _remainder(a, b)) // b


def minimum(a, b):
    return np.where(a == b, (_unsigned(a) | _unsigned(b)).view(a.dtype), np.fmin(a, b))  # -0 is below +0.


def maximum(a, b):
    return np.where(a == b, (_unsigned(a) & _unsigned(b)).view(a.dtype), np.fmax(a, b))


def _shift(function):
    def shift(a, count):  # A count past the width acts as the width.
        moved = function(a, np.minimum(count, _bits(a.dtype) - 1).astype(a.dtype))
        return moved if a.dtype.kind == "i" else np.where(count < _bits(a.dtype), moved, a.dtype.type(0))

    return shift


def _each(function, dtype):
    return lambda *args: np.frompyfunc(function, len(args), 1)(*args).astype(dtype)


def _extract_field(a, start, length):
    bits, start, length = _bits(a.dtype), start & 255, length & 255
    kept = np.minimum(length, bits - np.minimum(start, bits))
    top = _shift(operator.lshift)(_unsigned(a), bits - np.minimum(start + length, bits)).view(a.dtype)
    return np.where(length == 0, a.dtype.type(0), _shift(operator.rshift)(top, bits - kept))


def _insert_field(field, base, start, length):
    left = _shift(operator.lshift)
    mask = left(~left(~np.zeros_like(base), length & 255), start & 255)
    return base & ~mask | left(field, start & 255) & mask


def _permute(a, b, selector):
    both, result = b.astype(np.uint64) << np.uint64(32) | a, np.uint32(0)
    for at in range(4):
        choice = selector >> np.uint32(4 * at)
        byte = (both >> ((choice & 7) * 8).astype(np.uint64)).astype(np.uint32) & 255
        result = result | np.where(choice & 8, (byte >> 7) * 255, byte) << np.uint32(8 * at)
    return result


def _funnel(direction, mode):
    def shift(low, high, count):
        count = (count & 31 if mode == "wrap" else np.minimum(count, 32)).astype(np.uint64)
        both = high.astype(np.uint64) << np.uint64(32) | low
        return (both << count >> np.uint64(32) if direction == "l" else both >> count).astype(np.uint32)

    return shift


_ORDERED = {name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")}
_ORDERED["ne"] = lambda a, b: (a < b) | (a > b)
_COMPARISONS = _ORDERED | {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}
_COMPARISONS |= {"nan": lambda a, b: (a != a) | (b != b), "num": lambda a, b: (a == a) & (b == b)}
_COMPARISONS |= {
    f"{name}u": lambda a, b, test=test: test(a, b) | (a != a) | (b != b) for name, test in _ORDERED.items()
}
_TO_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}

# By name and modifiers: the kinds of type allowed, the count of operands, all of the result's type, and the function.
# Float arithmetic without .rn is missing on purpose: the assembler may fuse it, and results would leave the CPU's.
_PLAIN = {
    "add": ("iu", 2, operator.add),
    "sub": ("iu", 2, operator.sub),
    "mul.lo": ("iu", 2, operator.mul),
    "mul.hi": ("iu", 2, _high_product),
    "mad.lo": ("iu", 3, lambda a, b, c: a * b + c),
    "div": ("iu", 2, _quotient),
    "rem": ("iu", 2, _remainder),
    "add.rn": ("f", 2, operator.add),
    "sub.rn": ("f", 2, operator.sub),
    "mul.rn": ("f", 2, operator.mul),
    "div.rn": ("f", 2, _quotient),
    "fma.rn": ("f", 3, fma),
    "rcp.rn": ("f", 1, np.reciprocal),
    "sqrt.rn": ("f", 1, np.sqrt),
    "copysign": ("f", 2, lambda sign, size: np.copysign(size, sign)),
    "neg": ("if", 1, operator.neg),
    "abs": ("if", 1, np.abs),
    "min": ("iuf", 2, minimum),
    "max": ("iuf", 2, maximum),
    "min.NaN": ("f", 2, lambda a, b: np.where((a != a) | (b != b), a + b, minimum(a, b))),
    "max.NaN": ("f", 2, lambda a, b: np.where((a != a) | (b != b), a + b, maximum(a, b))),
    "min.relu": ("i", 2, lambda a, b: np.maximum(minimum(a, b), 0)),
    "max.relu": ("i", 2, lambda a, b: np.maximum(maximum(a, b), 0)),
    "and": ("bu", 2, operator.and_),
    "or": ("bu", 2, operator.or_),
    "xor": ("bu", 2, operator.xor),
    "not": ("bu", 1, operator.invert),
    "mov": ("biuf", 1, lambda a: a),
    "prmt": ("u", 3, _permute),
    **{f"shf.{side}.{mode}": ("u", 3, _funnel(side, mode)) for side in "lr" for mode in ("wrap", "clamp")},
}


def _convert(rounding, target, source):
    if source.kind != "f" or target.kind == "f":
        if rounding in _TO_WHOLE and target == source:
            return _TO_WHOLE[rounding]
        is_exact = target.kind != "f" or (source.kind == "f" and target.itemsize >= source.itemsize)
        return {"" if is_exact else "rn": lambda a: a.astype(target)}[rounding]
    whole, limits = _TO_WHOLE[rounding], np.iinfo(target)
    # NaN gives 0, or the top bit alone where either type has 64 bits.
    of_nan = np.array(1 << _bits(target) - 1 if 8 in (source.itemsize, target.itemsize) else 0, f"u{target.itemsize}")

    def saturate(a):
        a = whole(a.astype(np.float64))
        clamped = np.where(
            a >= float(limits.max + 1), target.type(limits.max), np.maximum(a, limits.min).astype(target)
        )
        return np.where(a != a, of_nan.view(target), clamped)

    return saturate


def with_canonical_nan(function):
    """A GPU's arithmetic keeps neither the sign nor the payload of a NaN of 16 or 32 bits."""

    def run(*arguments):
        values = function(*arguments)
        if values.dtype not in (np.float16, np.float32) or not np.isnan(values).any():
            return values
        return np.where(values != values, ~_unsigned(np.full_like(values, -0.0)), _unsigned(values)).view(values.dtype)

    return run


def decode(name, modifiers):
    *options, last = modifiers
    kind, form = TYPES[last], ".".join([name, *options])
    if form in _PLAIN and kind.kind in _PLAIN[form][0]:
        return kind, [kind] * _PLAIN[form][1], _PLAIN[form][2]
    if name == "cvt":
        target = TYPES[options[-1]]
        return target, [kind], _convert(".".join(options[:-1]), target, kind)
    if name == "setp":
        return PRED, [kind, kind], _COMPARISONS[".".join(options)]
    if form in ("mul.wide", "mad.wide"):
        wide = _doubled(kind)
        return wide, [kind, kind, wide][: 2 + (name == "mad")], lambda a, b, c=0: a.astype(wide) * b.astype(wide) + c
    bits = _bits(kind)
    return {
        "selp": (kind, [kind, kind, PRED], lambda a, b, which: np.where(which, a, b)),
        "shl": (kind, [kind, U32], _shift(operator.lshift)),
        "shr": (kind, [kind, U32], _shift(operator.rshift)),
        "bfe": (kind, [kind, U32, U32], _extract_field),
        "bfi": (kind, [kind, kind, U32, U32], _insert_field),
        "clz": (U32, [kind], _each(lambda a: bits - a.bit_length(), U32)),
        "popc": (U32, [kind], _each(int.bit_count, U32)),
        "brev": (kind, [kind], _each(lambda a: int(f"{a:0{bits}b}"[::-1], 2), kind)),
    }[form]
