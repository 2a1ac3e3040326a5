"""A worker waits for a window that is late, and never for one that is blocked."""

import threading
import time

from treadle_ui import window_priority


def asked_on_a_worker():
    worker = threading.Thread(target=lambda: window_priority.PoliteCancellation().cancelled, daemon=True)
    worker.start()
    return worker


def test_a_worker_waits_until_a_late_window_catches_up(monkeypatch):
    monkeypatch.setattr(window_priority, "BLOCKED_SECONDS", 600)
    monkeypatch.setattr(window_priority._Pulse, "last", time.monotonic() - 1)
    assert window_priority.PoliteCancellation().cancelled is False  # The window does not wait for itself.
    worker = asked_on_a_worker()
    worker.join(0.05)
    assert worker.is_alive()
    window_priority.beat()
    worker.join(60)
    assert not worker.is_alive()


def test_a_worker_goes_on_if_the_window_never_does(monkeypatch):
    monkeypatch.setattr(window_priority._Pulse, "last", time.monotonic() - 2 * window_priority.LATE_SECONDS)
    worker = asked_on_a_worker()
    worker.join(60)
    assert not worker.is_alive()
