"""Playback. Every frame is evaluated and drawn: a slow graph plays slowly rather than skipping."""

import time
from collections import deque
from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, QTimer

from treadle_ui.evaluator import Evaluator
from treadle_ui.session import Session

RATE_SAMPLES = 24
WAIT_MS = 4


class Player(QObject):
    def __init__(self, session: Session, evaluator: Evaluator) -> None:
        super().__init__(session)
        self._session, self._evaluator = session, evaluator
        self._arrivals: deque[float] = deque(maxlen=RATE_SAMPLES)
        self._due = 0.0
        self.must_wait: Callable[[], bool] = lambda: False  # For the viewport, which would drop the frame.
        self._timer = QTimer(self, singleShot=True, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._advance)
        session.playing_changed.connect(self._reset)
        evaluator.finished.connect(self._schedule)

    @property
    def frames_per_second(self) -> float | None:
        times = self._arrivals
        return (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 and times[-1] > times[0] else None

    def _reset(self) -> None:
        self._timer.stop()
        self._arrivals.clear()
        self._due = time.perf_counter()

    def _schedule(self) -> None:
        if self._session.playing and not self._timer.isActive():
            now = time.perf_counter()
            self._arrivals.append(now)
            self._due = max(self._due + 1 / self._session.root.timeline.fps, now)
            self._timer.start(round(min(self._due - now, 3600) * 1000))

    def _advance(self) -> None:
        session, timeline = self._session, self._session.root.timeline
        if self._evaluator.frame != session.frame:  # What finished was an earlier frame's; this one's will follow.
            return
        if self.must_wait():
            self._timer.start(WAIT_MS)
            return
        if timeline.start == timeline.end:
            session.set_playing(False)
        session.set_frame(session.frame + 1 if session.frame < timeline.end else timeline.start)
