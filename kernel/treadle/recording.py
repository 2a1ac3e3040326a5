"""The tape, if any, that is recording on this thread. Launches and array operations report to it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol


class Recorder(Protocol):
    def about_to_write(self, target: Any) -> None:
        """Hear that an array is about to change, in time to keep the values that gradients need."""

    def record_overwrite(self, target: Any) -> None:
        """Note that every element of an array is about to be set to a constant."""

    def record_copy(self, target: Any, source: Any) -> None:
        """Note that an array, or a view, is about to be given the elements of another of the same size."""

    def record_func(self, backward: Callable[[], None], arrays: Sequence[Any]) -> None:
        """Note an operation whose own `backward` passes gradients between the arrays' `grad`."""

    def record_operation(
        self, name: str, backward: Callable[[Sequence[Any]], None], reads: Sequence[Any], target: Any
    ) -> None:
        """Note an operation that is about to write `target`. `backward` is given the values that `reads` have now."""

    def record_launch(self, launch: Any) -> None:
        """Note a launch that is about to run."""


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
