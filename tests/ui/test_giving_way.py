"""A worker waits for a window that is late, and never for one that is blocked."""

import threading
import time

from treadle_ui import giving_way


def asked_on_a_worker():
    worker = threading.Thread(target=lambda: giving_way.PoliteCancellation().cancelled, daemon=True)
    worker.start()
    return worker


def test_a_worker_waits_until_a_late_window_catches_up(monkeypatch):
    monkeypatch.setattr(giving_way, "BLOCKED_SECONDS", 600)
    monkeypatch.setattr(giving_way._Pulse, "last", time.monotonic() - 1)
    assert giving_way.PoliteCancellation().cancelled is False  # The window does not wait for itself.
    worker = asked_on_a_worker()
    worker.join(0.05)
    assert worker.is_alive()
    giving_way.beat()
    worker.join(60)
    assert not worker.is_alive()


def test_a_worker_goes_on_if_the_window_never_does(monkeypatch):
    monkeypatch.setattr(giving_way._Pulse, "last", time.monotonic() - 2 * giving_way.LATE_SECONDS)
    worker = asked_on_a_worker()
    worker.join(60)
    assert not worker.is_alive()
