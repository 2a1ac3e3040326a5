"""The scene: items that mirror the graph. It changes only in answer to the graph's events."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import qtpynodeeditor as flow
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtWidgets import QWidget

from treadle_ogn import Change, Comment, Node
from treadle_ui.canvas.comment_item import CommentItem
from treadle_ui.canvas.layout import ROW_GAP, arrange
from treadle_ui.canvas.looks import node_look, run_look
from treadle_ui.canvas.node_item import INPUT, OUTPUT, PORT_REACH, CanvasNode, NodeItem
from treadle_ui.canvas.wire_item import WireItem
from treadle_ui.evaluator import Evaluator
from treadle_ui.session import Session

Wire = tuple[str, str]  # The output's address, then the input's.


def address(port: flow.Port) -> str:
    return f"{port.node.name}.{port.node.port_look(port).name}"


def wire_of(connection: flow.Connection) -> Wire:
    target, source = connection.ports
    return address(source), address(target)


class GraphScene(flow.FlowScene):  # type: ignore[misc]
    def __init__(self, session: Session, evaluator: Evaluator, parent: QWidget) -> None:
        super().__init__(parent=parent)
        self.by_name: dict[str, CanvasNode] = {}
        self.comments: dict[str, CommentItem] = {}
        self._session, self._evaluator = session, evaluator
        self._expanded: set[int] = set()
        # Where nodes that the file does not place are shown, by id. Opening a graph must not edit it.
        self._automatic: dict[int, QPointF] = {}
        self._mirroring = False
        session.graph_replaced.connect(self._rebuild)
        session.edited.connect(self._follow)
        session.selection_changed.connect(self._show_selection)
        evaluator.changed.connect(self._show_results)
        self.selectionChanged.connect(self._report_selection)

    def selected_comments(self) -> list[CommentItem]:
        return [item for item in self.comments.values() if item.isSelected()]

    def selected_wires(self) -> list[Wire]:
        return [wire_of(item.connection) for item in self.selectedItems() if isinstance(item, WireItem)]

    def node_at(self, point: QPointF) -> CanvasNode | None:
        items = self.items(point, Qt.ItemSelectionMode.IntersectsItemBoundingRect)
        return next((item.node for item in items if isinstance(item, NodeItem)), None)

    def port_at(self, point: QPointF) -> flow.Port | None:
        node = self.node_at(point)
        for port in node.state.ports if node else ():
            offset = port.node.port_position(port) - point
            if abs(offset.x()) <= PORT_REACH and abs(offset.y()) <= PORT_REACH - 0.5:
                return port
        return None

    def bounds(self, names: Iterable[str], comments: Iterable[CommentItem] = ()) -> QRectF:
        area = QRectF()
        for body in (*(self.by_name[name].body() for name in names), *(item.body() for item in comments)):
            area = area.united(body)
        return area

    def arranged(self, names: Sequence[str], corner: QPointF) -> dict[str, QPointF]:
        nodes = self._session.graph.nodes
        names = sorted(names, key=lambda name: nodes[name].id)
        sizes = {name: (self.by_name[name].size.width(), self.by_name[name].size.height()) for name in names}
        wires = [(source, name) for name in names for source in nodes[name].sources()]
        return {name: corner + QPointF(*position) for name, position in arrange(sizes, wires).items()}

    def shows_all_ports(self, name: str) -> bool:
        return self._session.graph.nodes[name].id in self._expanded

    def toggle_all_ports(self, names: Sequence[str]) -> None:
        self._expanded ^= {self._session.graph.nodes[name].id for name in names}
        self._mirror(names, ())

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        """Keep the scene's own changes from being reported as the user's selecting."""
        was, self._mirroring = self._mirroring, True
        try:
            yield
        finally:
            self._mirroring = was

    def _rebuild(self) -> None:
        with self._quietly():
            for node in list(self.by_name.values()):
                self._remove(node)
        self._automatic.clear()
        graph = self._session.graph
        self._mirror(list(graph.nodes), [*self.comments, *graph.comments])

    def _follow(self, changes: Sequence[Change]) -> None:
        records = [record for change in changes for record in change]
        nodes = [record for record in records if isinstance(record, Node)]
        # A placeholder's outputs are whatever is wired to it, so sources may change with their consumers.
        names = [name for node in nodes for name in (node.name, *node.sources())]
        if records:
            self._mirror(names, [record.name for record in records if isinstance(record, Comment)])

    def _mirror(self, names: Sequence[str], comments: Sequence[str]) -> None:
        graph, names = self._session.graph, list(dict.fromkeys(names))
        rewire = dict.fromkeys(name for name in names if name in graph.nodes)
        with self._quietly():
            for name in names:
                record, shown = graph.nodes.get(name), self.by_name.get(name)
                look = node_look(graph, record, record.id in self._expanded) if record else None
                if shown and shown.look != look:
                    self._remove(shown)
                if look and name not in self.by_name:
                    self._add(CanvasNode(self, look))
                    rewire |= dict.fromkeys(graph.consumers(name))
            self._place([name for name in names if name in graph.nodes])
            for name in rewire:
                self._mirror_wires(graph.nodes[name])
            for name in comments:
                self._mirror_comment(name)

    def _add(self, node: CanvasNode) -> None:
        self._nodes[node.id] = self.by_name[node.name] = node
        node.graphics_object.setSelected(node.name in self._session.selected)
        node.pinned = node.name == self._session.pinned
        self._show_result(node)

    def _remove(self, node: CanvasNode) -> None:
        for connection in node.state.all_connections:
            self._remove_wire(connection)
        item = node.graphics_object
        del self.by_name[node.name]
        self.remove_node(node)
        for part in (item, node.model, node):
            part.deleteLater()

    def _place(self, names: Sequence[str]) -> None:
        nodes = self._session.graph.nodes
        unplaced = []
        for name in names:
            record = nodes[name]
            position = QPointF(*record.position) if record.position else self._automatic.get(record.id)
            if position is None:
                unplaced.append(name)
            elif position != self.by_name[name].position:
                self.by_name[name].position = position
        if unplaced:
            taken = self.bounds(self.by_name.keys() - set(unplaced))
            corner = QPointF() if taken.isNull() else taken.bottomLeft() + QPointF(0, 2 * ROW_GAP)
            for name, position in self.arranged(unplaced, corner).items():
                self.by_name[name].position = self._automatic[nodes[name].id] = position

    def _mirror_wires(self, record: Node) -> None:
        node = self.by_name[record.name]
        wanted = {(output, f"{record.name}.{port}") for port, outputs in record.wires.items() for output in outputs}
        shown = {wire_of(connection): connection for connection in node.state.input_connections}
        for wire in shown.keys() - wanted:
            self._remove_wire(shown[wire])
        for output, input in wanted - shown.keys():
            source, _, source_port = output.partition(".")
            self._add_wire(self.by_name[source].port(OUTPUT, source_port), node.port(INPUT, input.partition(".")[2]))

    def _add_wire(self, source: flow.Port, target: flow.Port) -> None:
        # Not `create_connection`: the graph has checked types and cycles, and lets execution inputs take many wires.
        connection = flow.Connection(source, style=self.style_collection)
        connection.connect_to(target)
        for port in (source, target):
            port.add_connection(connection)
            port.node.graphics_object.update()
        connection.graphics_object = WireItem(self, connection)
        self._connections.append(connection)

    def _remove_wire(self, connection: flow.Connection) -> None:
        item = connection.graphics_object
        self.delete_connection(connection)
        item.deleteLater()
        connection.deleteLater()

    def _mirror_comment(self, name: str) -> None:
        comment = self._session.graph.comments.get(name)
        if comment:
            if name not in self.comments:
                self.comments[name] = CommentItem(name)
                self.addItem(self.comments[name])
            self.comments[name].show_comment(comment.text, QRectF(*comment.position, *comment.size), comment.color)
        elif name in self.comments:
            self.removeItem(self.comments.pop(name))

    def _report_selection(self) -> None:
        if not self._mirroring:
            chosen = dict.fromkeys(node.name for node in self.selected_nodes())
            kept = dict.fromkeys(name for name in self._session.selected if name in chosen)
            self._session.select(kept | chosen)

    def _show_selection(self) -> None:
        selected = set(self._session.selected)
        with self._quietly():
            for name, node in self.by_name.items():
                node.graphics_object.setSelected(name in selected)
                if node.pinned != (name == self._session.pinned):
                    node.pinned = not node.pinned
                    node.graphics_object.update()

    def _show_result(self, node: CanvasNode) -> None:
        node.show_run(run_look(self._evaluator.result(node.name).status, self._evaluator.is_outdated(node.name)))

    def _show_results(self) -> None:
        for name, node in self.by_name.items():
            if name in self._session.graph.nodes:
                self._show_result(node)
