"""Errors as data, so that the terminal, the editor and a host each show them their own way."""

import difflib
import reprlib
from collections.abc import Iterable
from pathlib import Path

from treadle import TreadleError


class GraphError(TreadleError):
    """A bad graph, edit, value or node definition. `str()` gives the place, the cause and the hint."""

    def __init__(
        self,
        message: str,
        *,
        hint: str | None = None,
        node: str | None = None,
        key: str | None = None,
        file: Path | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.node = node
        self.key = key
        self.file = file

    def __str__(self) -> str:
        return self._place() + self.message + (f"\nhint: {self.hint}" if self.hint else "")

    def _place(self) -> str:
        parts = (self.file, self.node and f"node '{self.node}'", self.key)
        return "".join(f"{part}: " for part in parts if part)


class FileChangedError(GraphError):
    """A graph was not saved, because something else has changed its file."""


class NodeError(GraphError):
    """The failure of the node named `node`. `cause` is the CompileError, KernelError or other exception behind it."""

    cause: BaseException | None = None
    frame: int | None = None
    """The frame that a simulation had reached, if the node is inside one."""

    def _place(self) -> str:
        return super()._place() + ("" if self.frame is None else f"frame {self.frame}: ")

    def __str__(self) -> str:
        if isinstance(self.cause, TreadleError) and not isinstance(self.cause, GraphError):
            return self._place() + str(self.cause)
        return super().__str__()


class located:
    """Fill in the parts of a GraphError's place that the code which raised it did not know."""

    # Not made with @contextmanager, which costs three times as much, a dozen times for each node of a file.
    __slots__ = ("_file", "_key", "_node")

    def __init__(self, *, node: str | None = None, key: str | None = None, file: Path | None = None) -> None:
        self._node, self._key, self._file = node, key, file

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, GraphError):
            error.node = error.node or self._node
            error.key = error.key or self._key
            error.file = error.file or self._file


def suggest(name: object, choices: Iterable[str]) -> str | None:
    """A hint for a name that is not among `choices`."""
    names = list(choices)
    if close := difflib.get_close_matches(str(name)[:100], names, n=1):
        return f"did you mean '{close[0]}'?"
    return f"choose from {', '.join(names)}" if 0 < len(names) <= 24 else None


def brief(value: object) -> str:
    """A user's value, cut short for a message."""
    try:
        return reprlib.repr(value)
    except ValueError:  # Python refuses to print integers of thousands of digits.
        return "a huge number"
