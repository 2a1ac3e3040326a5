"""Work off the window's thread, where only the newest request matters."""

import threading
from collections.abc import Callable
from typing import Any, ClassVar

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from treadle_ogn.hosting import drop_tracebacks
from treadle_ui.window_priority import BEAT_MS, PoliteCancellation, beat

# Compiling recurses over the kernel's syntax; some platforms give threads far less stack than the main one has.
STACK_BYTES = 16 << 20
SLOW_MS = 300


class Background(QObject):
    """One thread that runs one job at a time. A job that has not started is replaced by the next.

    A job's result, or the exception it raised, goes to its `deliver` on the window's thread.
    """

    fell_behind = Signal()  # A job has been waited for long enough to tell the user.
    _done = Signal(object)
    _working: ClassVar[set[int]] = set()  # The threads, of all instances, that are in a job.
    _asked = False

    def __init__(self, name: str, parent: QObject, on_exit: Callable[[], None] = lambda: None) -> None:
        super().__init__(parent)
        self._wake = threading.Condition()
        self._waiting: tuple[Callable[[], Any], Callable[[Any], None]] | None = None
        self._undelivered = 0
        self._closed = False
        self._on_exit = on_exit
        self._patience = QTimer(self, singleShot=True, interval=SLOW_MS)
        self._patience.timeout.connect(self.fell_behind)
        self._pulse = QTimer(self, interval=BEAT_MS, timerType=Qt.TimerType.PreciseTimer)
        self._pulse.timeout.connect(beat)
        self._done.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        self._thread = threading.Thread(target=self._serve, name=f"treadle-{name}", daemon=True)
        previous = threading.stack_size(STACK_BYTES)
        self._thread.start()
        threading.stack_size(previous)

    @property
    def busy(self) -> bool:
        return self._undelivered > 0

    @property
    def has_backlog(self) -> bool:
        """Whether a further job might replace one that has not started."""
        return self._undelivered > 1 or self._waiting is not None

    @staticmethod
    def was_needed() -> bool:
        """Whether any instance is working, or has been given more than a chore since this was last called."""
        asked, Background._asked = Background._asked, False
        return asked or bool(Background._working)

    def submit(self, job: Callable[[], Any], deliver: Callable[[Any], None], *, chore: bool = False) -> None:
        Background._asked |= not chore
        if not self.busy:
            self._patience.start()
            self._pulse.start()
            beat()
        with self._wake:
            self._undelivered += self._waiting is None
            self._waiting = (job, deliver)
            self._wake.notify()

    def close(self, timeout: float | None = 5.0) -> None:
        """Drop what has not started, and wait for what has."""
        with self._wake:
            self._closed = True
            self._wake.notify()
        self._thread.join(timeout)

    def _serve(self) -> None:
        while self._run_next():
            pass
        self._on_exit()

    def _run_next(self) -> bool:
        with self._wake:
            self._wake.wait_for(lambda: self._waiting or self._closed)
            if self._closed or not self._waiting:
                return False
            (job, deliver), self._waiting = self._waiting, None
        self._working.add(threading.get_ident())
        try:
            with PoliteCancellation():
                result = job()
        except Exception as error:
            drop_tracebacks(error)
            result = error
        self._working.discard(threading.get_ident())
        with self._wake:
            if not self._closed:
                self._done.emit(lambda: deliver(result))
        return True

    def _deliver(self, deliver: Callable[[], None]) -> None:
        self._undelivered -= 1
        if self.busy:
            self._patience.start()
        else:
            self._patience.stop()
            self._pulse.stop()
        if not self._closed:
            deliver()
