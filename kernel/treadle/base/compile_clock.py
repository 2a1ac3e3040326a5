"""The time that each thread has spent compiling, so that a node's run time can be told from it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter


class _Clock(threading.local):
    seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        """One use inside another counts once."""
        before, started = self.seconds, perf_counter()
        try:
            yield
        finally:
            self.seconds = before + perf_counter() - started


compile_clock = _Clock()
