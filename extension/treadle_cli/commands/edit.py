"""`treadle edit`."""

from treadle_cli.common.arguments import find_graph


def edit_graph(argument: str | None, *, trust: bool) -> int:
    path = None if argument is None else find_graph(argument)
    from treadle_ui import run_editor

    return run_editor(path, trust=trust)
