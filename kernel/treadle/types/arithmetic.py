"""Operators on typed values in plain Python, which run the same definitions as kernels do."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


class _Supplied:
    """What only a higher module can do. `treadle/wiring.py` fills this in."""

    apply_operator: Callable[[str, Sequence[Any]], Any]


supplied = _Supplied()


def _operator(builtin: str, plain: Callable[..., Any], typed_only: bool, reflected: bool = False) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        operands = operands[::-1] if reflected else operands
        if any(isinstance(each, np.ndarray) for each in operands):
            return plain(*(each.value if hasattr(each, "value") else np.asarray(each) for each in operands))
        is_mixed = not all(isinstance(each, KernelArithmetic) for each in operands)
        if typed_only and is_mixed and all(isinstance(each, int | float) for each in operands):
            return plain(*(getattr(each, "value", each) for each in operands))
        return supplied.apply_operator(builtin, operands)

    return apply


def _both_ways(builtin: str, plain: Callable[..., Any], *, typed_only: bool = False) -> tuple[Any, Any]:
    """With `typed_only`, a typed scalar that meets one of Python's own numbers is taken as one too."""
    return _operator(builtin, plain, typed_only), _operator(builtin, plain, typed_only, reflected=True)


class KernelArithmetic:
    __add__, __radd__ = _both_ways("add", operator.add)
    __sub__, __rsub__ = _both_ways("sub", operator.sub)
    __mul__, __rmul__ = _both_ways("mul", operator.mul)
    __matmul__, __rmatmul__ = _both_ways("mul", operator.matmul)
    __truediv__, __rtruediv__ = _both_ways("div", operator.truediv)
    __mod__, __rmod__ = _both_ways("mod", operator.mod)
    __floordiv__, __rfloordiv__ = _both_ways("floordiv", operator.floordiv, typed_only=True)
    __and__, __rand__ = _both_ways("bit_and", operator.and_, typed_only=True)
    __or__, __ror__ = _both_ways("bit_or", operator.or_, typed_only=True)
    __xor__, __rxor__ = _both_ways("bit_xor", operator.xor, typed_only=True)
    __lshift__, __rlshift__ = _both_ways("lshift", operator.lshift, typed_only=True)
    __rshift__, __rrshift__ = _both_ways("rshift", operator.rshift, typed_only=True)
    __neg__ = _operator("neg", operator.neg, False)
    __pos__ = _operator("pos", operator.pos, False)
    __invert__ = _operator("invert", operator.invert, False)
