"""What one window is working on: the graph, the selection and the frame. Panels meet here, never directly."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from PySide6.QtCore import QObject, Signal

from treadle import TreadleError
from treadle_ogn import Change, Graph, Node


def explain(error: BaseException) -> str:
    """An error's cause and hint on one line, without the place that the editor shows in other ways."""
    message, hint = getattr(error, "message", None) or str(error) or type(error).__name__, getattr(error, "hint", None)
    return f"{message} ({hint})" if hint else message


class Session(QObject):
    graph_replaced = Signal()
    edited = Signal(object)  # A sequence of Changes; empty when only the undo history moved.
    selection_changed = Signal()
    settings_changed = Signal()  # The frame, the device or trust.
    playing_changed = Signal()
    reported = Signal(str, str)  # A message and its tone.
    code_requested = Signal()

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.graph = Graph()
        self.frame = self.graph.timeline.start
        self.device = "cpu"
        self.trusted = False
        self.playing = False
        self.typing = False
        self.selected: list[str] = []
        self.current: str | None = None  # What the panels show: the last node selected, even once deselected.
        self.pinned: str | None = None
        self._unsubscribe = self.graph.subscribe(self._follow)

    @property
    def current_node(self) -> Node | None:
        return self.graph.nodes.get(self.current or "")

    def replace_graph(self, graph: Graph, *, trust: bool = False) -> None:
        self.set_playing(False)
        self._unsubscribe()
        self.graph, self.trusted, self.frame = graph, trust, graph.timeline.start
        self._unsubscribe = graph.subscribe(self._follow)
        self.selected, self.pinned = [], None
        self.current = next(reversed(graph.ends()), None)
        self.graph_replaced.emit()
        self.selection_changed.emit()
        self.settings_changed.emit()

    @contextmanager
    def edit(self, label: str, *, merge: Hashable = None, typing: bool = False) -> Iterator[Graph]:
        """One undo step. A refused edit is taken back whole and reported instead of raised."""
        self.typing = typing
        try:
            with self.graph.group(label, merge=merge):
                yield self.graph
        except TreadleError as error:
            self.report(explain(error), "error")
        finally:
            self.typing = False

    def report(self, message: str, tone: str = "") -> None:
        self.reported.emit(message, tone)

    def select(self, names: Iterable[str]) -> None:
        names = [name for name in names if name in self.graph.nodes]
        current = names[-1] if names else self.current
        if (names, current) != (self.selected, self.current):
            self.selected, self.current = names, current
            self.selection_changed.emit()

    def pin(self, name: str | None) -> None:
        self.pinned = name
        self.selection_changed.emit()

    def set_frame(self, frame: int) -> None:
        frame = min(max(frame, self.graph.timeline.start), self.graph.timeline.end)
        if frame != self.frame:
            self.frame = frame
            self.settings_changed.emit()

    def set_device(self, device: str) -> None:
        self.device = device
        self.settings_changed.emit()

    def set_trusted(self, trusted: bool) -> None:
        self.trusted = trusted
        self.settings_changed.emit()

    def set_playing(self, playing: bool) -> None:
        if playing != self.playing:
            self.playing = playing
            self.playing_changed.emit()

    def _follow(self, changes: Sequence[Change]) -> None:
        """Keep names pointing at their nodes through renames and removals, then tell the panels."""
        before = (self.selected, self.current, self.pinned)
        ids = {old.name: old.id for old, _ in reversed(changes) if isinstance(old, Node)}
        latest = {old.id: new.name if isinstance(new, Node) else None for old, new in changes if isinstance(old, Node)}

        def now(name: str | None) -> str | None:
            name = latest[ids[name]] if name in ids else name
            return name if name in self.graph.nodes else None

        self.selected = [name for name in map(now, self.selected) if name]
        self.current, self.pinned = now(self.current), now(self.pinned)
        self.edited.emit(changes)
        if before != (self.selected, self.current, self.pinned):
            self.selection_changed.emit()
        self.set_frame(self.frame)
