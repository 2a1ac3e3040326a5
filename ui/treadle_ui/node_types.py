"""Between Kernel nodes and node types: editing a library node's code, and publishing one's own."""

import os
from pathlib import Path

from PySide6.QtWidgets import QWidget

from treadle import TreadleError
from treadle_ogn import make_editable, publish
from treadle_ui.dialogs import choose_file_to_write, tell
from treadle_ui.session import Session


def edit_a_copy(session: Session) -> None:
    if name := session.current:
        with session.edit("Edit a Copy") as graph:
            make_editable(graph, name)
            session.code_requested.emit()


def publish_current(session: Session, parent: QWidget) -> None:
    if not (name := session.current):
        return
    searched = [Path(each).expanduser() for each in os.environ.get("TREADLE_NODE_PATH", "").split(os.pathsep) if each]
    suggestion = next(iter(searched), session.graph.folder) / f"{name[:1].upper()}{name[1:]}.ogn"
    path = choose_file_to_write(parent, "Publish as a Node Type", suggestion, {"Node types (*.ogn)": ".ogn"})
    if path is None:
        return
    try:
        node_type = publish(session.graph, name, path)
    except TreadleError as error:
        tell(parent, "Cannot Publish the Node", str(error))
        return
    if any(path.resolve().is_relative_to(folder.resolve()) for folder in searched):
        session.report(f"Published {node_type.name}.")
    else:
        advice = f"To have it after a restart, add {path.parent} to TREADLE_NODE_PATH."
        session.report(f"Published {node_type.name}. {advice}", "warning")
