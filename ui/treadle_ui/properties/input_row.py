"""One input in the properties panel: its label, its editor and its keyframe button."""

import re
from collections.abc import Hashable
from functools import partial

from PySide6.QtCore import QObject, QPoint, Qt
from PySide6.QtWidgets import QMenu, QToolButton, QWidget

from treadle_ogn import Keyframe, Node, Port
from treadle_ui import theme
from treadle_ui.node_facts import choices, own_inputs, stored
from treadle_ui.properties.editors import FlagEditor, LiteralEditor, NumbersEditor, TextEditor, ValueEditor, make_editor
from treadle_ui.session import Session
from treadle_ui.widgets.basic import ElidedLabel, Label, plain_tip, set_style_state, tool_button
from treadle_ui.widgets.icons import icon

INTERPOLATIONS = ("linear", "smooth", "step")


def row_kind(node: Node, port: Port) -> object:
    """Inputs of an equal kind can have the same row."""
    own = port in node.user_inputs
    return (
        port,
        choices(node, port),
        port.name in node.wires,
        port.name in node.expressions,
        own,
        own and "geometry" in node.wires,
    )


class InputRow(QObject):
    def __init__(self, session: Session, node: Node, port: Port, parent: QWidget) -> None:
        super().__init__(parent)
        self._session, self._port, self.node, self.kind = session, port, node.name, row_kind(node, port)
        self.label = Label(_title(port, is_own=port in own_inputs(node)))
        self.label.setMaximumWidth(180)
        self.label.setToolTip(plain_tip(_help(port)))
        self.label.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.label.customContextMenuRequested.connect(self._show_menu)
        self.editor: ValueEditor | ElidedLabel
        self.button: QToolButton | None = None
        if port.name in node.wires:
            self.editor = ElidedLabel(tone="muted")
            self.button = tool_button("close", "Disconnect", self._disconnect)
            return
        if port.name in node.expressions:
            self.editor = TextEditor()
            self.editor.edited.connect(lambda text, _: self._express(text))
            self.editor.setToolTip("An expression, such as 0.01 * sin(frame) or node.port / 2")
            set_style_state(self.editor.field, "animation", "animated")
            self.button = tool_button("close", "Remove the expression", lambda: self._express(""))
            return
        self.editor = make_editor(port, choices(node, port), session)
        self.editor.edited.connect(self._store)
        self.editor.setToolTip(self.label.toolTip())
        if isinstance(self.editor, LiteralEditor) and port in node.user_inputs and "geometry" in node.wires:
            self.editor.field.setPlaceholderText("from the geometry")
        if isinstance(self.editor, NumbersEditor):
            self.editor.expressed.connect(self._express)
            self.button = tool_button("key", "Add or remove a keyframe at this frame", self._toggle_key)

    @property
    def widgets(self) -> list[QWidget]:
        return [self.label, self.editor, *filter(None, [self.button])]

    @property
    def _address(self) -> str:
        return f"{self.node}.{self._port.name}"

    def _keys(self) -> tuple[Keyframe, ...]:
        return self._session.graph.nodes[self.node].keyframes.get(self._port.name, ())

    def _key_here(self) -> Keyframe | None:
        return next((key for key in self._keys() if key.frame == self._session.frame), None)

    def refresh(self) -> None:
        graph, name = self._session.graph, self._port.name
        node = graph.nodes[self.node]
        if isinstance(self.editor, TextEditor) and name in node.expressions:
            self.editor.show_value(node.expressions[name])
        elif isinstance(self.editor, ValueEditor):
            self.editor.show_value(graph.get(self._address, self._session.frame))
        else:
            self.editor.setText("← " + ", ".join(node.wires[name]))
        changed = name in {*node.wires, *node.keyframes, *node.expressions} or stored(node, name) != self._port.default
        set_style_state(self.label, "tone", "" if changed else "muted")
        if isinstance(self.editor, NumbersEditor) and self.button:
            state = "keyed" if self._key_here() else "animated" if self._keys() else ""
            self.editor.show_animation(state)
            self.button.setIcon(icon("keyed" if state == "keyed" else "key", theme.WARNING if state else theme.FAINT))

    def _store(self, value: object, drag: Hashable) -> None:
        """An animated input takes the value as a keyframe, which is what would be seen."""
        session = self._session
        if self.node not in session.graph.nodes:
            return
        with session.edit(f"Set {self._port.name}", merge=drag) as graph:
            if keys := self._keys():
                graph.set_keyframe(self._address, session.frame, value, (self._key_here() or keys[0]).interpolation)
            elif value == [] and self._port.type.is_array:
                graph.reset(self._address)
            else:
                graph.set(self._address, value)
        self.refresh()

    def _express(self, text: str) -> None:
        if self.node in self._session.graph.nodes:
            with self._session.edit(f"Expression {self._port.name}") as graph:
                graph.set_expression(self._address, text)

    def _toggle_key(self) -> None:
        frame, keys = self._session.frame, self._keys()
        with self._session.edit("Keyframe") as graph:
            value = graph.get(self._address, frame)
            if not self._key_here():
                graph.set_keyframe(self._address, frame, value, keys[0].interpolation if keys else "linear")
            else:
                graph.remove_keyframe(self._address, frame)
                if len(keys) == 1:
                    graph.set(self._address, value)

    def _disconnect(self) -> None:
        with self._session.edit("Disconnect") as graph:
            graph.disconnect(self._address)

    def _reset(self) -> None:
        with self._session.edit(f"Reset {self._port.name}") as graph:
            if self._keys():
                graph.set_keyframes(self._address, [])
            graph.set_expression(self._address, "")
            graph.reset(self._address)

    def _set_interpolation(self, interpolation: str | None) -> None:
        """For all of the input's keyframes; None removes them."""
        keys = [(key.frame, key.value, interpolation) for key in self._keys() if interpolation]
        with self._session.edit("Keyframes") as graph:
            graph.set_keyframes(self._address, keys)

    def _show_menu(self, at: QPoint) -> None:
        menu = QMenu(self.label)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction("Reset to Default", self._reset)
        if isinstance(self.editor, NumbersEditor | FlagEditor):
            menu.addAction("Add an Expression", lambda: self._express(repr(self._session.graph.get(self._address))))
        if keys := self._keys():
            menu.addAction("Remove All Keyframes", partial(self._set_interpolation, None))
            menu.addSeparator()
            for name in INTERPOLATIONS:
                action = menu.addAction(name.capitalize(), partial(self._set_interpolation, name))
                action.setCheckable(True)
                action.setChecked(all(key.interpolation == name for key in keys))
        menu.popup(self.label.mapToGlobal(at))


def _title(port: Port, *, is_own: bool) -> str:
    """`voxelSize` reads "Voxel size". The user's own ports keep the spelling that the code has."""
    if is_own or port.label not in ("", port.name):
        return port.label or port.name
    words = re.sub(r"(?<=[a-z])[A-Z](?=[a-z])|(?<=[a-z])\d", lambda start: " " + start[0].lower(), port.name)
    return words[:1].upper() + words[1:]


def _help(port: Port) -> str:
    limits = [
        f"{word} {limit}"
        for word, limit in (("at least", port.minimum), ("at most", port.maximum))
        if limit is not None
    ]
    return "\n".join(filter(None, [", ".join([f"{port.name}: {port.type}", *limits]), port.description]))
