"""A bound on the work that a piece of text can ask of the compiler, so that no text hangs its host."""

from __future__ import annotations

from contextvars import ContextVar

from treadle.base.errors import CompileError
from treadle.ir.source import Site

WORK_FOR_A_KERNEL = 2_000_000
WORK_FOR_CONSTANTS = 500_000


class Budget:
    """A unit is about one number or syntax node handled once."""

    def __init__(self, units: int) -> None:
        self.left = units

    def spend(self, units: int, site: Site | None) -> None:
        self.left -= units
        if self.left < 0:
            raise CompileError(
                "this takes too long to work out",
                site.span if site else None,
                "calls, constants and loops that use static are expanded while compiling; use a plain loop in a kernel",
            )


shared_budget: ContextVar[Budget | None] = ContextVar("shared_budget", default=None)
"""Set while untrusted constants are worked out, so that the functions which they call draw on it too."""
