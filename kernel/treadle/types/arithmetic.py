"""Operators on typed values in plain Python, which run the same definitions as kernels do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def _operator(builtin: str, *, reflected: bool = False) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        from treadle.compiler.python_calls import apply_operator  # The compiler imports the types.

        return apply_operator(builtin, operands[::-1] if reflected else operands)

    return apply


class KernelArithmetic:
    __add__ = _operator("add")
    __radd__ = _operator("add", reflected=True)
    __sub__ = _operator("sub")
    __rsub__ = _operator("sub", reflected=True)
    __mul__ = _operator("mul")
    __rmul__ = _operator("mul", reflected=True)
    __matmul__ = _operator("mul")
    __truediv__ = _operator("div")
    __rtruediv__ = _operator("div", reflected=True)
    __mod__ = _operator("mod")
    __rmod__ = _operator("mod", reflected=True)
    __rmatmul__ = _operator("mul", reflected=True)
    __neg__ = _operator("neg")
    __pos__ = _operator("pos")
