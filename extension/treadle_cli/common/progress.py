"""Showing how far a long command has come, and stopping it."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def name_frames(span: range) -> str:
    return f"frame {span[0]}" if len(span) == 1 else f"frames {span[0]}-{span[-1]}"


@contextmanager
def progress_bar(total: int, unit: str = "frames") -> Iterator[Callable[[], None]]:
    """A function to call after each unit. Only a terminal gets a bar; a log would fill with it."""
    if total <= 1 or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich import progress
    from rich.console import Console

    columns = (unit, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)


@contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """Let `kill` unwind as Ctrl-C does, so that unfinished files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
