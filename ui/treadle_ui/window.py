"""The main window: docked panels round the canvas, and the menus."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QByteArray, QPointF, QSize, Qt
from PySide6.QtGui import QAction, QCloseEvent, QCursor, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QDockWidget, QMainWindow, QMenu, QWidget

from treadle_data import example_names, example_path
from treadle_nodes.formats.registry import suffixes_of
from treadle_ui import theme
from treadle_ui.canvas.view import Canvas
from treadle_ui.code.panel import CodePanel
from treadle_ui.evaluator import Evaluator
from treadle_ui.files import SUFFIX, Files
from treadle_ui.fitting.dialog import FitDialog
from treadle_ui.help import show_about, show_keys
from treadle_ui.inspector.panel import InspectorPanel
from treadle_ui.node_facts import has_library_code, is_kernel, is_subgraph, is_wrangle
from treadle_ui.node_types import edit_a_copy, publish_current
from treadle_ui.properties.editors import path_for_graph
from treadle_ui.properties.panel import PropertiesPanel
from treadle_ui.session import Session, explain
from treadle_ui.status_bar import StatusBar
from treadle_ui.storage import Storage
from treadle_ui.timeline.panel import TimelinePanel
from treadle_ui.viewport.panel import ViewportPanel
from treadle_ui.widgets.basic import make_action
from treadle_ui.widgets.icons import icon

ROOM_FOR_FRAME = QSize(16, 48)
_Area = Qt.DockWidgetArea


def _menu_text(text: object) -> str:
    return str(text).replace("&", "&&")


class Window(QMainWindow):
    def __init__(self, storage: Storage) -> None:
        super().__init__()
        self._storage = storage
        self._usual_layout: QByteArray | None = None  # While one panel fills the window.
        self.session = session = Session(self)
        self.evaluator = evaluator = Evaluator(session)
        self.files = Files(session, storage, self)
        self.canvas = Canvas(session, evaluator, self)
        self.viewport = ViewportPanel(session, evaluator, storage.settings)
        self.inspector = InspectorPanel(session, evaluator)
        self.code = CodePanel(session, evaluator)
        self.properties = PropertiesPanel(session, evaluator)
        self.timeline = TimelinePanel(session, evaluator)
        self.timeline.player.must_wait = self.viewport.view.is_behind
        self.fit = FitDialog(session, self)
        self.status = StatusBar(session, evaluator)
        self.setCentralWidget(self.canvas)
        self.setStatusBar(self.status)
        self.setWindowIcon(icon("treadle", theme.ACCENT))
        self.setAcceptDrops(True)
        self.setDockNestingEnabled(True)
        self.docks = {
            title: self._make_dock(title, panel)
            for title, panel in (
                ("Viewport", self.viewport),
                ("Inspector", self.inspector),
                ("Code", self.code),
                ("Properties", self.properties),
                ("Timeline", self.timeline),
            )
        }
        self.docks["Timeline"].setTitleBarWidget(QWidget())
        self._make_menus()
        self.resize((self.screen().availableSize() - ROOM_FOR_FRAME).boundedTo(QSize(1680, 1000)))
        self.reset_layout()
        self._restore_layout()
        for signal in (session.edited, session.selection_changed, self.files.saved):
            signal.connect(self._refresh)
        self.status.failures.clicked.connect(self._go_to_failure)
        session.code_requested.connect(self._go_to_code)
        evaluator.nan_found.connect(self._go_to_nan)
        self._refresh()
        self.canvas.setFocus()
        for error in session.graph.registry.errors[:1]:
            session.report(f"A node type was left out: {error.file or ''} {explain(error)}", "warning")

    def reset_layout(self) -> None:
        self._leave_maximised()
        docks = self.docks
        self.setCorner(Qt.Corner.TopLeftCorner, _Area.LeftDockWidgetArea)
        self.setCorner(Qt.Corner.TopRightCorner, _Area.RightDockWidgetArea)
        for title, area in (
            ("Viewport", _Area.LeftDockWidgetArea),
            ("Inspector", _Area.LeftDockWidgetArea),
            ("Code", _Area.TopDockWidgetArea),
            ("Properties", _Area.RightDockWidgetArea),
            ("Timeline", _Area.BottomDockWidgetArea),
        ):
            docks[title].setFloating(False)
            self.addDockWidget(area, docks[title])
            docks[title].show()
        width, height = self.width(), self.height()
        self.resizeDocks(
            [docks["Viewport"], docks["Properties"]], [width * 35 // 100, width // 5], Qt.Orientation.Horizontal
        )
        heights = {"Viewport": height * 56 // 100, "Inspector": height * 34 // 100, "Code": height * 48 // 100}
        self.resizeDocks([docks[title] for title in heights], list(heights.values()), Qt.Orientation.Vertical)

    def toggle_maximised(self) -> None:
        """Give the window to the panel under the mouse, or else to the canvas. The timeline stays."""
        if self._usual_layout is not None:
            self._leave_maximised()
            return
        docks = [dock for title, dock in self.docks.items() if title != "Timeline" and not dock.isFloating()]
        pointer = self.mapFromGlobal(QCursor.pos())
        chosen = next((dock for dock in docks if dock.isVisible() and dock.geometry().contains(pointer)), None)
        self._usual_layout = self.saveState()
        for dock in docks:
            dock.setVisible(dock is chosen)
        self.canvas.setVisible(chosen is None)

    def _leave_maximised(self) -> None:
        layout, self._usual_layout = self._usual_layout, None
        if layout is not None:
            self.canvas.show()
            self.restoreState(layout)

    def _restore_layout(self) -> None:
        for key, restore in (("geometry", self.restoreGeometry), ("layout", self.restoreState)):
            if isinstance(saved := self._storage.settings.value(key), QByteArray):
                restore(saved)

    def _make_dock(self, title: str, panel: QWidget) -> QDockWidget:
        dock = QDockWidget(title, self)
        dock.setObjectName(title)
        dock.setWidget(panel)
        return dock

    def _make_menus(self) -> None:
        session, files, timeline, canvas = self.session, self.files, self.timeline, self.canvas
        action = partial(make_action, self)
        self._undo = action("Undo", "Ctrl+Z", session.undo)
        self._redo = action("Redo", "Ctrl+Shift+Z; Ctrl+Y", session.redo)
        self._undo.setData("Undo")  # Their texts name the step.
        self._redo.setData("Redo")
        self._edit_copy = action("Edit a Copy", "", partial(edit_a_copy, session))
        self._publish = action("Publish as a Node Type…", "", partial(publish_current, session, self))
        self._recent, examples = QMenu("Open Recent", self), QMenu("Examples", self)
        self._recent.aboutToShow.connect(self._list_recent_files)
        for name in example_names():
            examples.addAction(name, partial(files.open, example_path(name)))
        menus: dict[str, list[list[QAction]]] = {
            "&File": [
                [action("New", "Ctrl+N", files.new), action("Open…", "Ctrl+O", files.choose_and_open)],
                [self._recent.menuAction(), examples.menuAction()],
                [action("Save", "Ctrl+S", files.save), action("Save As…", "Ctrl+Shift+S", files.save_as)],
                [action("Quit", "Ctrl+Q", self.close)],
            ],
            "&Edit": [[self._undo, self._redo], canvas.edit_actions],
            "&Node": [
                canvas.node_actions,
                [action("Edit Code", "Ctrl+E", self._go_to_code), self._edit_copy, self._publish],
            ],
            "&Run": [
                [
                    action("Play or Pause", "Space", timeline.toggle_playing),
                    action("Previous Frame", "Left", partial(timeline.step, -1)),
                    action("Next Frame", "Right", partial(timeline.step, 1)),
                    action("First Frame", "Shift+Left", timeline.go_to_start),
                    action("Last Frame", "Shift+Right", timeline.go_to_end),
                    action("Previous Keyframe", "Ctrl+Left", partial(timeline.go_to_key, -1)),
                    action("Next Keyframe", "Ctrl+Right", partial(timeline.go_to_key, 1)),
                ],
                [action("Evaluate", "F5", self.evaluator.refresh), action("Cancel", "Esc", self.evaluator.cancel)],
                [
                    action("Go to the Next Failure", "Shift+F8", self._go_to_failure),
                    action("Find the First NaN", "Ctrl+Shift+N", self.evaluator.find_nan),
                    action("Fit…", "", self.fit.offer),
                ],
            ],
            "&View": [
                canvas.view_actions,
                [dock.toggleViewAction() for dock in self.docks.values()],
                [
                    action("Maximise or Restore the Panel", "Ctrl+B", self.toggle_maximised),
                    action("Reset Layout", "", self.reset_layout),
                ],
            ],
            "&Help": [
                [action("Mouse and Keys", "F1", lambda: show_keys(self, self.code.actions()))],
                [action("About Treadle", "", partial(show_about, self))],
            ],
        }
        for title, groups in menus.items():
            menu = self.menuBar().addMenu(title)
            for group in groups:
                menu.addActions(group)
                menu.addSeparator()

    def _list_recent_files(self) -> None:
        self._recent.clear()
        for path in self._storage.recent_files():
            self._recent.addAction(_menu_text(path), partial(self.files.open, path))
        if self._recent.isEmpty():
            self._recent.addAction("None yet").setEnabled(False)

    def _refresh(self) -> None:
        graph, node = self.session.root, self.session.current_node
        self.setWindowTitle(f"{self.files.title.replace('[*]', '[*][*]')}[*] - Treadle")
        if graph.modified != self.isWindowModified():
            self.setWindowModified(graph.modified)
        for action, verb, label in ((self._undo, "Undo", graph.undo_label), (self._redo, "Redo", graph.redo_label)):
            action.setText(_menu_text(f"{verb} {label or ''}".strip()))
            action.setEnabled(label is not None)
        self._edit_copy.setEnabled(has_library_code(node))
        self._publish.setEnabled(is_kernel(node) or is_wrangle(node) or is_subgraph(node))

    def _reveal(self, title: str) -> None:
        if not self.docks[title].isVisible():
            self._leave_maximised()
        self.docks[title].show()
        self.docks[title].raise_()

    def _go_to_code(self) -> None:
        self._reveal("Code")
        self.code.editor.setFocus()

    def _go_to_failure(self) -> None:
        nodes, current = self.session.graph.nodes, self.session.current
        failed = sorted(self.evaluator.failed & nodes.keys(), key=lambda name: nodes[name].id)
        if failed:
            self.canvas.go_to(failed[(failed.index(current) + 1) % len(failed) if current in failed else 0])
        else:
            self.session.report("No node has failed.")

    def _go_to_nan(self) -> None:
        self._reveal("Inspector")
        self.canvas.frame_selection()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _dropped_files(event):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        """A graph opens; each geometry file becomes a node that reads it."""
        paths = _dropped_files(event)
        event.acceptProposedAction()
        if graphs := [path for path in paths if path.suffix.lower() == SUFFIX]:
            self.files.open(graphs[0])
            return
        area = self.canvas.viewport()
        at = area.mapFrom(self, event.position().toPoint())
        corner = self.canvas.mapToScene(at if area.rect().contains(at) else area.rect().center())
        with self.session.edit("Add Geometry"):
            for index, path in enumerate(paths):
                inputs = {"path": path_for_graph(path, self.session)}
                self.canvas.commands.add_node("treadle.ReadGeometry", corner + QPointF(0, 100 * index), inputs)
        self.viewport.view.frame()

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.files.may_close():
            event.ignore()
            return
        self._storage.settings.setValue("geometry", self.saveGeometry())
        self._storage.settings.setValue("layout", self._usual_layout or self.saveState())
        self._storage.settings.sync()
        self.files.shut_down()
        self.shut_down_threads()

    def shut_down_threads(self) -> None:
        self.session.set_playing(False)
        for part in (self.evaluator, self.viewport.view, self.inspector, self.canvas, self.fit):
            part.shut_down()


def _dropped_files(event: QDropEvent) -> list[Path]:
    paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
    return [path for path in paths if path.suffix.lower() in (SUFFIX, *suffixes_of("read", "geometry"))]
