"""Keeps results in step with the session, on a worker thread, and knows which of them are outdated."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from treadle import Cancelled, TrustError
from treadle_ogn import Change, Comment, Node
from treadle_ui.background import Background
from treadle_ui.session import Session, explain
from treadle_ui.worker import FoundNan, NodeResult, Request, Worker

TYPING_PAUSE_MS = 250
# Work that a newer request has outdated may run this much longer, so that a drag still shows steps on its way.
OVERRUN_MS = 200
# A result that is replaced this quickly is not marked as outdated, which would only flicker.
MARK_DELAY_MS = 120
FILE_POLL_MS = 500

_NO_RESULT = NodeResult()
_WITHOUT_VALUES = ("outdated", "failed", "blocked")


class Evaluator(QObject):
    """The nodes on show run first, then the rest of the graph. During playback only those on show run."""

    changed = Signal()
    finished = Signal()  # The nodes on show are up to date.
    nan_found = Signal(object)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.cancelled = False
        self.frame = session.frame  # Of the results.
        self.watched: dict[str, str | None] = {}  # The node that each panel shows.
        self.cached_frames: list[int] = []
        self._session = session
        self._worker = Worker()
        self._thread = Background("engine", self)
        self._results: dict[int, NodeResult] = {}
        self._touched: dict[int, int] = {}  # By node id, the count of the last edit that reached it.
        self._document = self._view = self._edits = 0
        self._running: Request | None = None
        self._wanted = self._lagging = False
        self._start_timer = self._timer(0, self._start)
        self._overrun_timer = self._timer(OVERRUN_MS, self._interrupt)
        self._mark_timer = self._timer(MARK_DELAY_MS, self._begin_lagging)
        self._poll_timer = self._timer(FILE_POLL_MS, self._poll_files)
        session.graph_replaced.connect(self._begin_document)
        session.level_changed.connect(self._forget)
        session.edited.connect(self._follow_edit)
        session.settings_changed.connect(self.refresh)
        session.playing_changed.connect(self._follow_playback)

    @property
    def busy(self) -> bool:
        return self._wanted or self._running is not None

    @property
    def is_slow(self) -> bool:
        """Whether it has been busy for long enough to say so."""
        return self.busy and self._lagging

    @property
    def needs_trust(self) -> bool:
        errors = (result.status.error for result in self._results.values())  # That of a node in a subgraph too.
        return not self._session.trusted and any(error and isinstance(error.cause, TrustError) for error in errors)

    def result(self, name: str | None) -> NodeResult:
        """A node's status and latest values. Those of a failed or outdated node are the last good ones."""
        node = self._session.graph.nodes.get(name or "")
        return self._results.get(node.id, _NO_RESULT) if node else _NO_RESULT

    def is_settled(self, name: str) -> bool:
        """Whether a node's status is about the node as it is now. Unlike `is_outdated`, this allows no delay."""
        return self.result(name).status.state != "outdated" and self._session.graph.nodes[name].id not in self._touched

    def is_outdated(self, name: str) -> bool:
        node, session = self._session.graph.nodes[name], self._session
        if self.result(name).status.state == "outdated":
            return True
        return self._lagging and (node.id in self._touched or (self.frame != session.frame and not session.playing))

    def notice(self, name: str | None) -> str:
        """Why a node's values are not current; empty if they are."""
        if name is None or name not in self._session.graph.nodes:
            return ""
        if self.is_outdated(name):
            return "Outdated: cancelled. F5 runs it again." if self.cancelled else "Outdated"
        error = self.result(name).status.error
        return f"Outdated: {error.node} failed" if error else ""

    def refresh(self, delay_ms: int = 0) -> None:
        self._wanted, self.cancelled = True, False
        self._start_timer.start(delay_ms)
        self._start_once(self._mark_timer)
        if self._running:
            self._start_once(self._overrun_timer)

    def cancel(self) -> None:
        """Stop, and stay stopped until something changes."""
        self._session.set_playing(False)
        if self.busy:
            self._wanted, self.cancelled = False, True
            self._interrupt()
            self._begin_lagging()

    def find_nan(self) -> None:
        self._session.set_playing(False)
        self._interrupt()
        self._wanted = self.cancelled = False
        self._submit(self._worker.find_nan, self._receive_nan)
        self._session.report("Looking for a NaN…")

    def shut_down(self) -> None:
        self._wanted = False
        for timer in self.findChildren(QTimer):
            timer.stop()
        self._interrupt()
        self._thread.close()

    def _timer(self, interval: int, slot: Callable[[], None]) -> QTimer:
        timer = QTimer(self, singleShot=True, interval=interval)
        timer.timeout.connect(slot)
        return timer

    @staticmethod
    def _start_once(timer: QTimer) -> None:
        if not timer.isActive():
            timer.start()

    def _begin_document(self) -> None:
        self._document += 1
        self.cached_frames = []

    def _forget(self) -> None:
        self._interrupt()
        self._view += 1
        self._results, self._touched = {}, {}

    def _follow_playback(self) -> None:
        if self._session.playing or not self.cancelled:
            self.refresh()

    def _follow_edit(self, changes: Sequence[Change]) -> None:
        graph = self._session.graph
        changes = [change for change in changes if _affects_results(change)]
        if not changes:
            return
        self._edits += 1
        pending = [after.name for _, after in changes if isinstance(after, Node)]
        if not all(isinstance(before or after, Node) for before, after in changes):
            pending = list(graph.nodes)
        while pending:
            node = graph.nodes.get(pending.pop())
            if node and self._touched.get(node.id) != self._edits:
                self._touched[node.id] = self._edits
                pending += graph.consumers(node.name)
        self.refresh(TYPING_PAUSE_MS if self._session.typing else 0)

    def _begin_lagging(self) -> None:
        self._lagging = True
        if self._touched:  # The edit may have dropped them.
            self.cached_frames = []
        self.changed.emit()

    def _interrupt(self) -> None:
        if self._running:
            self._running.cancellation.cancel()

    def _start(self) -> None:
        if self._wanted and not self._running and not self._start_timer.isActive():
            self._wanted = False
            watched, session = dict(self.watched), self._session
            if session.playing and session.frame in self.cached_frames:
                watched.pop("code", None)  # Its node may lie in the zone, and would have the frame simulated again.
            shown = [name for name in watched.values() if name and name in session.graph.nodes]
            self._evaluate(shown or None)

    def _evaluate(self, nodes: list[str] | None) -> None:
        self._submit(
            lambda request: self._worker.evaluate(request, nodes),
            lambda request, results: self._receive(request, results, whole=nodes is None),
        )

    def _submit(self, job: Callable[[Request], Any], receive: Callable[[Request, Any], None]) -> None:
        session = self._session
        root = session.root.snapshot()
        request = Request(
            root,
            self._document,
            self._edits,
            session.frame,
            session.device,
            session.trusted,
            shown=session.graph.snapshot() if session.path else root,
            prefix=session.prefix,
            view=self._view,
        )
        self._running = request
        self._start_once(self._mark_timer)

        def deliver(outcome: Any) -> None:
            if self._running is request:
                self._running = None
                self._overrun_timer.stop()
            if request.view == self._view:
                receive(request, outcome)
            self._start()
            self._poll_timer.start()

        self._thread.submit(lambda: job(request), deliver)

    def _receive(self, request: Request, results: dict[int, NodeResult] | Exception, *, whole: bool) -> None:
        if isinstance(results, Exception):
            self._session.report(f"Evaluation stopped: {explain(results)}", "error")
            self.cancel()
            self.cancelled = True
            results = dict.fromkeys(self._results, _NO_RESULT)
        for key, result in results.items():
            if result.status.state in _WITHOUT_VALUES and key in self._results:
                results[key] = replace(result, outputs=self._results[key].outputs)
        self._results, self.frame, self.cached_frames = results, request.frame, self._worker.cached_frames
        self._touched = {key: count for key, count in self._touched.items() if count > request.edits}
        interrupted = request.cancellation.cancelled or self.cancelled
        if not interrupted and not self._start_timer.isActive():
            self._lagging = False
            self._mark_timer.stop()
        rest = any(result.status.state == "outdated" for result in results.values())
        if rest and not (whole or interrupted or self.busy or self._session.playing):
            self._evaluate(None)
        self.changed.emit()
        if not interrupted:
            self.finished.emit()

    def _receive_nan(self, request: Request, found: FoundNan | Exception | None) -> None:
        if isinstance(found, Cancelled):
            self._session.report("The search for a NaN was cancelled.")
            self.changed.emit()
            return
        if isinstance(found, Exception):
            self._session.report(f"The search for a NaN stopped: {explain(found)}", "error")
        elif found is None:
            self._session.report("No node makes a NaN at any frame.")
        else:
            place = f"in {found.attribute or found.output} at frame {found.frame}"
            self._session.report(f"{found.node} makes the first NaN, {place}.", "warning")
            self._session.set_frame(found.frame)
            self._session.select([found.node])
            self.nan_found.emit(found)
        self.refresh()

    def _poll_files(self) -> None:
        def receive(changed: object) -> None:
            if changed is True and not self.busy:
                self.refresh()
            self._poll_timer.start()

        if not self.busy:
            self._thread.submit(self._worker.files_changed, receive)


def _affects_results(change: Change) -> bool:
    before, after = change
    if isinstance(before, Node) and isinstance(after, Node):
        return before.position == after.position or replace(before, position=after.position) != after
    return not isinstance(before or after, Comment)
