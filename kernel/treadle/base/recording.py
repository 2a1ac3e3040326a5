"""The tape and the CPU capture, if any, that record on this thread. Launches and array operations report to them."""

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


class KeptWork:
    """What a capture on the CPU has kept for its replays, instead of running it."""

    def __init__(self) -> None:
        self.steps: list[Callable[[], object]] = []
        self._written: dict[int, object] = {}

    def keep(self, step: Callable[[], object], *writes: Any) -> None:
        self.steps.append(step)
        self._written |= {id(each._owner): each._owner for each in writes if each._owner is not None}

    def will_write(self, values: Any) -> bool:
        return id(values._owner) in self._written


class _State(threading.local):
    tape: Recorder | None = None
    capture: KeptWork | None = None


state = _State()


@contextmanager
def paused() -> Iterator[None]:
    tape, state.tape = state.tape, None
    try:
        yield
    finally:
        state.tape = tape


@contextmanager
def uncaptured() -> Iterator[None]:
    """What is done inside is done now, even in a capture."""
    capture, state.capture = state.capture, None
    try:
        yield
    finally:
        state.capture = capture


def on_host(work: Callable[[], object], *writes: Any) -> None:
    """Do work on the memory of CPU arrays: now, or at each replay if this thread is capturing."""
    if state.capture is None:
        work()
    else:
        state.capture.keep(work, *writes)


def is_recording() -> bool:
    return state.tape is not None


def is_capturing() -> bool:
    return state.capture is not None
