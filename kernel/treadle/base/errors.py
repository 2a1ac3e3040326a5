"""Errors as data: where, what, and how to mend it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """A stretch of source code. Lines and columns count from 1, and `text` is the whole first line."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}, column {self.column}"

    def quote(self) -> str:
        """The line, with the span marked below it."""
        line = self.text.rstrip().replace("\t", " ")
        indent = len(line) - len(line.lstrip())
        start = max(self.column - 1, indent)
        end = self.end_column - 1 if self.end_line == self.line else len(line)
        return f"    {line[indent:]}\n    {' ' * (start - indent)}{'^' * max(end - start, 1)}"


class TreadleError(Exception):
    """The base of every error that Treadle raises on purpose."""


class SourceError(TreadleError, RuntimeError):
    """An error that points into kernel code."""

    def __init__(self, message: str, span: Span | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.span = span
        self.hint = hint

    def __str__(self) -> str:
        lines = [f"{self.span}: {self.message}" if self.span else self.message]
        if self.span and self.span.text.strip():
            lines.append(self.span.quote())
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n".join(lines)


class CompileError(SourceError):
    """Kernel code breaks a rule of the language."""

    missing_member: tuple[str, str] | None = None
    """The struct's name and the member's, where the code used a member that is not there."""


class TrustError(CompileError):
    """Kernel text needs real Python to run, and is not trusted."""


class KernelError(SourceError):
    """A running kernel met a fault, such as a bad index."""


class LaunchError(TreadleError, TypeError, ValueError, RuntimeError):
    """A launch's shape or arguments do not fit its kernel."""


class Cancelled(TreadleError):
    """A launch was stopped on request. The arrays that it writes are incomplete."""


class AllocationError(TreadleError, MemoryError):
    """An array does not fit in memory."""


class DeviceError(TreadleError, ValueError, RuntimeError):
    """A device does not exist or cannot be used."""


class ArrayError(TreadleError, TypeError, ValueError, RuntimeError):
    """An array's shape, type or layout does not suit what was asked of it."""
