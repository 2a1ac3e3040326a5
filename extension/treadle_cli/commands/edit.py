"""`treadle edit`."""

import treadle_ui
from treadle_cli.common.arguments import find_graph


def edit_graph(argument: str | None, *, trust: bool) -> int:
    return treadle_ui.run_editor(None if argument is None else find_graph(argument), trust=trust)
