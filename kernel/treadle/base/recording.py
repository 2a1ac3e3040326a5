"""The tape, if any, that is recording on this thread. Launches and array operations report to it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol


class Recorder(Protocol):
    """Each method performs a step as well, since the tape looks at the arrays both before and after it."""

    def record_overwrite(self, target: Any, perform: Callable[[], None]) -> None:
        """Every element of an array is set to a constant."""

    def record_copy(self, target: Any, source: Any, perform: Callable[[], None]) -> None:
        """An array, or a view, is given the elements of another of the same size."""

    def record_operation(
        self,
        name: str,
        perform: Callable[[], None],
        backward: Callable[[Sequence[Any]], None],
        reads: Sequence[Any],
        target: Any,
    ) -> None:
        """An operation writes `target`. `backward` is given the values that `reads` had before it."""

    def record_launch(self, bound: Any) -> None:
        """A kernel runs."""


class _State(threading.local):
    tape: Recorder | None = None


state = _State()


@contextmanager
def paused() -> Iterator[None]:
    tape, state.tape = state.tape, None
    try:
        yield
    finally:
        state.tape = tape


def is_recording() -> bool:
    return state.tape is not None
