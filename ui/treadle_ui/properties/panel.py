"""The properties of the current node, generated from its definition."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication, QGridLayout, QPushButton, QScrollArea, QWidget

from treadle_ogn import Node, Port
from treadle_ui.evaluator import Evaluator
from treadle_ui.node_facts import (
    Side,
    has_code,
    has_state,
    is_in_use,
    is_kernel,
    is_subgraph,
    is_wrangle,
    own_inputs,
    own_port_sides,
    unused_name,
)
from treadle_ui.properties.input_row import InputRow, row_kind
from treadle_ui.properties.port_row import PortRow
from treadle_ui.session import Session, explain
from treadle_ui.values import brief
from treadle_ui.widgets.basic import Label, Menu, TextField, plain_tip, row

SPARE_ROWS = 100


def _editable_inputs(node: Node) -> list[Port]:
    """A Kernel node's own inputs come first: they are the ones to play with."""
    ports = [*(own := own_inputs(node)), *(port for port in node.inputs.values() if port not in own)]
    return [
        port
        for port in ports
        if not port.hidden
        and port.type.kind not in ("execution", "bundle")
        and is_in_use(node, port)
        and not (has_code(node) and port.name == "codeStr")
    ]


def _form_key(node: Node | None) -> object:
    """Everything that decides which widgets there are. While it holds, only their values are refreshed."""
    if node is None or node.definition is None:
        return node
    inputs = [row_kind(node, port) for port in _editable_inputs(node)]
    return node.id, node.name, node.type, inputs, own_port_sides(node), node.user_inputs, node.user_outputs


class PropertiesPanel(QScrollArea):
    """Rows are kept and used again for other nodes: making and styling widgets is what takes the time."""

    def __init__(self, session: Session, evaluator: Evaluator) -> None:
        super().__init__()
        self._session, self._evaluator = session, evaluator
        self._key: object = ()
        self._node_name = ""
        self.rows: dict[str, InputRow] = {}
        self.port_rows: dict[tuple[Side, str], PortRow] = {}
        self.add_buttons: dict[Side, QPushButton] = {}
        self._kept_rows: list[InputRow] = []  # The one used longest ago first.
        self._kept_port_rows: list[PortRow] = []
        self._passing: list[QWidget] = []  # Made for this node alone.
        self._lines: list[Sequence[QWidget]] = []
        self._form = QWidget()
        self._grid = QGridLayout(self._form)
        self._grid.setContentsMargins(10, 8, 8, 8)
        self._grid.setVerticalSpacing(4)
        self._grid.setColumnStretch(1, 1)
        self.name, self._kind, self.status = TextField(), Label(tone="muted"), Label(wrap=True)
        self.name.setToolTip("The node's name")
        self.status.setContentsMargins(0, 8, 0, 0)
        self.name.setObjectName("title")
        self.name.editingFinished.connect(self._rename)
        self._heading = row(self.name, self._kind, stretch=[self.name], spacing=8)
        self._heading.setParent(self._form)
        self._heading.hide()
        self.setWidget(self._form)
        self.setWidgetResizable(True)
        self.setMinimumWidth(300)
        # Edits often come from this panel's own widgets, which must outlive the call that reports them.
        self._refresh_timer = QTimer(self, singleShot=True, interval=0)
        self._refresh_timer.timeout.connect(self.refresh)
        for signal in (session.edited, session.selection_changed):
            signal.connect(lambda: self._refresh_timer.start())
        session.settings_changed.connect(self._follow_frame)
        evaluator.changed.connect(self._show_status)
        self.refresh()

    def refresh(self) -> None:
        if _form_key(self._session.current_node) != self._key:
            self._rebuild()
        for input_row in self.rows.values():
            input_row.refresh()
        self._show_status()

    def _follow_frame(self) -> None:
        if (node := self._session.current_node) and node.keyframes:
            self._refresh_timer.start()

    def _rebuild(self) -> None:
        focus, known, name_before = self.focusWidget(), set(self.port_rows), self._node_name
        had_focus = focus is not None and focus.hasFocus()
        was_on_port = any(focus and each.isAncestorOf(focus) for each in self.port_rows.values())
        if focus:
            focus.clearFocus()  # What was typed goes to the node that it was typed for.
        node = self._session.current_node
        self._key, self._node_name = _form_key(node), node.name if node else ""
        old_lines, old_passing = self._lines, self._passing
        self.rows, self.port_rows, self.add_buttons, self._lines, self._passing = {}, {}, {}, [], []
        if node:
            self._add_node(node)
        else:
            self._add_passing(Label("Select a node to see its properties.", "muted", wrap=True))
        self._lay_out(old_lines)
        for widget in old_passing:
            widget.deleteLater()
        while len(self._kept_rows) > len(self.rows) + SPARE_ROWS:
            oldest = self._kept_rows.pop(0)
            for part in (*oldest.widgets, oldest):
                part.deleteLater()
        # Adding a port goes on to its name, and naming it goes on to its type.
        fresh = [each for key, each in self.port_rows.items() if key not in known]
        if had_focus and len(fresh) == 1:
            field = fresh[0].type.lineEdit() if was_on_port else fresh[0].name
            assert field
            field.setFocus()
            field.selectAll()
            QTimer.singleShot(0, field, lambda: self.ensureWidgetVisible(field))
        elif had_focus and focus and not was_on_port and focus.isVisible() and self._node_name == name_before:
            focus.setFocus()

    def _lay_out(self, old_lines: list[Sequence[QWidget]]) -> None:
        grid, shown = self._grid, [widget for line in self._lines for widget in line]
        grid.setEnabled(False)  # Or each widget that is shown would have all laid out again.
        while grid.count():
            grid.takeAt(grid.count() - 1)
        for widget in {widget for line in old_lines for widget in line}.difference(shown):
            widget.hide()
        grid.setRowStretch(len(old_lines) + 1, 0)
        for number, line in enumerate(self._lines):
            for column, widget in enumerate(line):
                side = Qt.AlignmentFlag.AlignLeft if isinstance(widget, QPushButton) else Qt.AlignmentFlag(0)
                grid.addWidget(widget, number, column, 1, 3 if len(line) == 1 else 1, side)
                widget.show()
        grid.setRowStretch(len(self._lines) + 1, 1)
        grid.addWidget(self.status, len(self._lines), 0, 1, 3)  # Last, so that no field moves when it appears.
        grid.setEnabled(True)
        parts = (part for widget in shown for part in (widget, *widget.findChildren(QWidget)))
        stops = [part for part in parts if part.focusPolicy() & Qt.FocusPolicy.TabFocus and _is_own_stop(part, self)]
        for first, second in pairwise(stops):
            self.setTabOrder(first, second)

    def _add_passing(self, widget: QWidget) -> None:
        self._passing.append(widget)
        self._lines.append([widget])

    def _add_node(self, node: Node) -> None:
        definition = node.definition
        self.name.setText(node.name)
        self._kind.setText(definition.label if definition else "Unknown type")
        self._kind.setToolTip(plain_tip(f"{node.type}\n{definition.description if definition else ''}".strip()))
        self._lines.append([self._heading])
        if definition is None:
            text = f"The type {node.type} is not installed. The node is kept, and saved back as it was."
            self._add_passing(Label(text, "warning", wrap=True))
            for name, value in {**node.values, **node.wires}.items():
                self._add_passing(Label(f"{name} = {brief(value)}", "muted", wrap=True))
            return
        if definition.description and not (is_kernel(node) or is_wrangle(node)):
            self._add_passing(Label(definition.description, "muted", wrap=True))
        self._add_inputs(node)
        if is_subgraph(node):
            self._add_passing(enter := QPushButton("Enter the Subgraph"))
            enter.clicked.connect(lambda: self._session.go_to([*self._session.path, node.name]))
        else:
            self._add_ports(node)

    def _add_inputs(self, node: Node) -> None:
        groups: dict[str, list[Port]] = {}
        for port in _editable_inputs(node):
            usual = "Settings" if (is_kernel(node) or is_wrangle(node)) and port not in own_inputs(node) else "Inputs"
            groups.setdefault(str(port.metadata.get("displayGroup", usual)), []).append(port)
        for title, ports in groups.items():
            self._add_passing(Label(title[:1].upper() + title[1:], "heading"))
            for port in ports:
                self.rows[port.name] = self._row_for(node, port)
                self._lines.append(self.rows[port.name].widgets)

    def _row_for(self, node: Node, port: Port) -> InputRow:
        kind = row_kind(node, port)
        # The selection can change under a menu, a dialog or a drag, which must not go on to edit the next node.
        asking = QApplication.activePopupWidget() or QApplication.activeModalWidget()
        free = (index for index, each in enumerate(self._kept_rows) if each.kind == kind and not asking)
        index = next(free, None)
        input_row = InputRow(self._session, node, port, self._form) if index is None else self._kept_rows.pop(index)
        if input_row.node != node.name:
            input_row.editor.hide()  # That ends a drag.
        input_row.node = node.name
        self._kept_rows.append(input_row)
        return input_row

    def _add_ports(self, node: Node) -> None:
        for side in own_port_sides(node):
            noun = "state" if has_state(node) else side[:-1]
            self._add_passing(Label(f"{noun.capitalize()} ports", "heading"))
            for index, port in enumerate(node.user_ports(side)):
                if len(self._kept_port_rows) == len(self.port_rows):
                    self._kept_port_rows.append(PortRow(self._session, self._form))
                port_row = self._kept_port_rows[len(self.port_rows)]
                port_row.show_port(node, side, index)
                self.port_rows[side, port.name] = port_row
                self._lines.append([port_row])
            button = self.add_buttons[side] = QPushButton(f"Add {noun}")
            button.clicked.connect(partial(self._add_port, node.name, side))
            self._add_passing(button)

    def _add_port(self, name: str, side: Side) -> None:
        with self._session.edit("Add Port") as graph:
            node = graph.node(name)
            stem, port_type = ("value", "float") if side == "inputs" else ("result", "float[]")
            graph.add_port(name, side, unused_name(stem, {*node.inputs, *node.outputs}), port_type)

    def _rename(self) -> None:
        name = self._node_name
        if self.name.isModified() and name in self._session.graph.nodes:
            new_name = self.name.text().strip()
            self.name.setText(name)
            with self._session.edit("Rename") as graph:
                graph.rename(name, new_name)

    def _show_status(self) -> None:
        status = self._evaluator.result(self._session.current).status
        if status.error and status.state == "blocked":
            self.status.show_text(f"Blocked: {status.error.node} failed.", "warning")
        elif status.error:
            self.status.show_text(explain(status.error), "error")
        else:
            self.status.show_text("\n".join(status.warnings), "warning")
        self.status.setHidden(not self.status.text())


def _is_own_stop(part: QWidget, panel: QWidget) -> bool:
    """False for the parts of a drop-down list, which takes the focus as a whole."""
    return part.window() is panel.window() and not isinstance(part.parent(), Menu)
