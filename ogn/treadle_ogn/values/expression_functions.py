"""What an expression may call. All take and give NumPy numbers or vectors."""

import zlib
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np


def _rand(seed: Any) -> Any:
    """From 0 to 1, and the same on every machine."""
    mixed = np.vectorize(lambda each: zlib.crc32(repr(float(each) + 0.0).encode()), otypes=[np.uint64])(seed)
    for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(factor)
    return (mixed >> np.uint64(11)) / 2.0**53


def _share(low: Any, high: Any, x: Any) -> Any:
    """How far `x` is between the two. If they are equal, it is a step."""
    return np.where(x == low, 0.0, np.clip((x - low) / (high - low), 0.0, 1.0))


def _smoothstep(low: Any, high: Any, x: Any) -> Any:
    share = _share(low, high, x)
    return share * share * (3.0 - 2.0 * share)


def _lerp(start: Any, end: Any, share: Any) -> Any:
    return start + (end - start) * share


def _noise(x: Any) -> Any:
    cell = np.floor(x)
    return 2.0 * _lerp(_rand(cell), _rand(cell + 1.0), _smoothstep(0.0, 1.0, x - cell)) - 1.0


def _length(vector: Any) -> Any:
    return np.sqrt(np.sum(vector * vector))


_OF_NUMPY = ("sin", "cos", "tan", "sqrt", "exp", "log", "abs", "sign", "floor", "ceil", "radians", "degrees")
FUNCTIONS: dict[str, tuple[int | None, Callable[..., Any]]] = {
    **{name: (1, getattr(np, name)) for name in _OF_NUMPY},
    **{f"a{name}": (1, getattr(np, f"arc{name}")) for name in ("sin", "cos", "tan")},
    "atan2": (2, np.arctan2),
    "pow": (2, np.power),
    "round": (1, lambda x: np.floor(x + 0.5)),
    "min": (None, lambda *values: reduce(np.minimum, values)),
    "max": (None, lambda *values: reduce(np.maximum, values)),
    "clamp": (3, np.clip),
    "lerp": (3, _lerp),
    "smoothstep": (3, _smoothstep),
    "fit": (5, lambda x, low, high, start, end: _lerp(start, end, _share(low, high, x))),
    "length": (1, _length),
    "normalize": (1, lambda vector: vector / (_length(vector) or 1.0)),
    "dot": (2, lambda first, second: np.sum(first * second)),
    "cross": (2, np.cross),
    "rand": (1, _rand),
    "noise": (1, _noise),
}
"""Each with its number of arguments; None for two or more."""
