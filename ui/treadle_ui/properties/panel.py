"""The properties of the current node, generated from its definition."""

from functools import partial

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QGridLayout, QPushButton, QScrollArea, QVBoxLayout, QWidget

from treadle_ogn import Node, Port
from treadle_ui.evaluator import Evaluator
from treadle_ui.node_facts import Side, choices, has_code, has_state, is_in_use, is_subgraph, unused_name
from treadle_ui.properties.input_row import InputRow
from treadle_ui.properties.port_row import PortRow
from treadle_ui.session import Session, explain
from treadle_ui.values import brief
from treadle_ui.widgets.basic import Label, TextField, plain_tip, row

_SIDES: tuple[Side, Side] = ("inputs", "outputs")


def _editable_inputs(node: Node) -> list[Port]:
    """A Kernel node's own inputs come first: they are the ones to play with."""
    ports = [*node.user_inputs, *(port for port in node.inputs.values() if port not in node.user_inputs)]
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
    inputs = [(port, choices(node, port)) for port in _editable_inputs(node)]
    return node.id, node.name, node.type, inputs, node.wires, node.user_inputs, node.user_outputs


class PropertiesPanel(QScrollArea):
    def __init__(self, session: Session, evaluator: Evaluator) -> None:
        super().__init__()
        self._session, self._evaluator = session, evaluator
        self._key: object = ()
        self.rows: dict[str, InputRow] = {}
        self.port_rows: dict[tuple[Side, str], PortRow] = {}
        self.add_buttons: dict[Side, QPushButton] = {}
        self._holder = QWidget()
        self._form, self._forms = QWidget(self._holder), QVBoxLayout(self._holder)
        self._forms.setContentsMargins(0, 0, 0, 0)
        self.setWidget(self._holder)
        self.setWidgetResizable(True)
        self.setMinimumWidth(300)
        # Edits often come from this panel's own widgets, which must outlive the call that reports them.
        self._refresh_timer = QTimer(self, singleShot=True, interval=0)
        self._refresh_timer.timeout.connect(self.refresh)
        for signal in (session.edited, session.selection_changed, session.settings_changed):
            signal.connect(lambda: self._refresh_timer.start())
        evaluator.changed.connect(self._show_status)
        self.refresh()

    def refresh(self) -> None:
        node = self._session.current_node
        if (key := _form_key(node)) != self._key:
            self._key = key
            self._build(node)
        for input_row in self.rows.values():
            input_row.refresh()
        self._show_status()

    def _build(self, node: Node | None) -> None:
        focus, scrolled = self.focusWidget(), self.verticalScrollBar().value()
        had_focus = focus is not None and focus.hasFocus()
        was_on = next((key for key, each in self.port_rows.items() if focus and each.isAncestorOf(focus)), None)
        known = set(self.port_rows)
        self._form.hide()  # Not taken out: a new parent would have it styled all over again.
        self._form.deleteLater()
        self.rows, self.port_rows, self.add_buttons = {}, {}, {}
        self.status = Label(wrap=True)
        form = self._form = QWidget(self._holder)
        self._grid = grid = QGridLayout(form)
        grid.setContentsMargins(10, 8, 8, 8)
        grid.setVerticalSpacing(4)
        grid.setColumnStretch(1, 1)
        if node is None:
            self._add_wide(Label("Select a node to see its properties.", "muted", wrap=True))
        else:
            self._add_heading(node)
            self._add_inputs(node, form)
            if is_subgraph(node):
                enter = QPushButton("Enter the Subgraph")
                enter.clicked.connect(lambda: self._session.go_to([*self._session.path, node.name]))
                grid.addWidget(enter, grid.rowCount(), 0, 1, 3, Qt.AlignmentFlag.AlignLeft)
            elif node.definition and node.definition.has_user_ports:
                self._add_ports(node)
        grid.setRowStretch(grid.rowCount(), 1)
        self._add_wide(self.status)  # Last, so that no field moves under the mouse when it appears.
        self._forms.addWidget(form)
        form.show()
        self.verticalScrollBar().setValue(scrolled)
        # Adding a port goes on to its name, and naming it goes on to its type.
        fresh = [each for key, each in self.port_rows.items() if key not in known]
        if had_focus and len(fresh) == 1:
            field = fresh[0].type.lineEdit() if was_on else fresh[0].name
            assert field
            field.setFocus()
            field.selectAll()
            QTimer.singleShot(0, field, lambda: self.ensureWidgetVisible(field))

    def _add_wide(self, widget: QWidget) -> None:
        self._grid.addWidget(widget, self._grid.rowCount(), 0, 1, 3)

    def _add_heading(self, node: Node) -> None:
        self.name = TextField(node.name)
        self.name.setToolTip("The node's name")
        self.name.setObjectName("title")
        self.name.editingFinished.connect(partial(self._rename, node.name, self.name))
        kind = Label(node.definition.label if node.definition else "Unknown type", "muted")
        kind.setToolTip(plain_tip(f"{node.type}\n{node.definition.description if node.definition else ''}".strip()))
        self._add_wide(row(self.name, kind, stretch=[self.name], spacing=8))
        if node.definition is None:
            text = f"The type {node.type} is not installed. The node is kept, and saved back as it was."
            self._add_wide(Label(text, "warning", wrap=True))
        elif node.definition.description and not has_code(node):
            self._add_wide(Label(node.definition.description, "muted", wrap=True))

    def _add_inputs(self, node: Node, form: QWidget) -> None:
        if node.definition is None:
            for name, value in {**node.values, **node.wires}.items():
                self._add_wide(Label(f"{name} = {brief(value)}", "muted", wrap=True))
            return
        groups: dict[str, list[Port]] = {}
        for port in _editable_inputs(node):
            usual = "Settings" if has_code(node) and port not in node.user_inputs else "Inputs"
            groups.setdefault(str(port.metadata.get("displayGroup", usual)), []).append(port)
        for title, ports in groups.items():
            self._add_wide(Label(title[:1].upper() + title[1:], "heading"))
            for port in ports:
                each = self.rows[port.name] = InputRow(self._session, node, port, form)
                line = self._grid.rowCount()
                self._grid.addWidget(each.label, line, 0)
                self._grid.addWidget(each.editor, line, 1)
                if each.button:
                    self._grid.addWidget(each.button, line, 2)

    def _add_ports(self, node: Node) -> None:
        for side in _SIDES[:1] if has_state(node) else _SIDES:
            noun = "state" if has_state(node) else side[:-1]
            self._add_wide(Label(f"{noun.capitalize()} ports", "heading"))
            for port in node.user_ports(side):
                self.port_rows[side, port.name] = PortRow(self._session, node, side, port)
                self._add_wide(self.port_rows[side, port.name])
            button = self.add_buttons[side] = QPushButton(f"Add {noun}")
            button.clicked.connect(partial(self._add_port, node.name, side))
            self._grid.addWidget(button, self._grid.rowCount(), 0, 1, 3, Qt.AlignmentFlag.AlignLeft)

    def _add_port(self, name: str, side: Side) -> None:
        with self._session.edit("Add Port") as graph:
            node = graph.node(name)
            stem, port_type = ("value", "float") if side == "inputs" else ("result", "float[]")
            graph.add_port(name, side, unused_name(stem, {*node.inputs, *node.outputs}), port_type)

    def _rename(self, name: str, field: TextField) -> None:
        if field.isModified() and name in self._session.graph.nodes:
            new_name = field.text().strip()
            field.setText(name)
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
