"""Letting the window go first. A repaint takes the GIL hundreds of times, and waits for a busy worker at each."""

import threading
import time

from treadle.hosting import Cancellation

BEAT_MS = 5
LATE_SECONDS = 0.012
BLOCKED_SECONDS = 0.15
"""A window that is this late is waiting for something else, perhaps for the worker itself."""


class _Pulse:
    last = 0.0
    changed = threading.Condition()


def beat() -> None:
    """The window's event loop calls this while any worker has a job."""
    with _Pulse.changed:
        _Pulse.last = time.monotonic()
        _Pulse.changed.notify_all()


def give_way() -> None:
    """On a worker, wait for a window that is late to catch up."""
    last = _Pulse.last
    late = time.monotonic() - last
    if LATE_SECONDS < late < BLOCKED_SECONDS and threading.current_thread() is not threading.main_thread():
        with _Pulse.changed:
            _Pulse.changed.wait_for(lambda: _Pulse.last != last, BLOCKED_SECONDS - late)


class PoliteCancellation(Cancellation):
    """The engine and the compiler often ask whether they are cancelled, and that is when they give way."""

    @property
    def cancelled(self) -> bool:
        give_way()
        return super().cancelled
