"""Saving the graph that a command has made."""

from contextlib import suppress
from pathlib import Path

from treadle_cli.common.messages import say
from treadle_ogn import FileChangedError, Graph, GraphError
from treadle_ogn.hosting import unused_name


def save_graph(graph: Graph, path: Path) -> None:
    """Other work at `path` is kept. A newer version of this graph stays there, and this one goes beside it."""
    with suppress(OSError):  # Saving says what is wrong.
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        if backup := graph.save(path):
            say("warning", f"{path} held other work, which is now in {backup}")
    except FileChangedError:
        graph.save(beside := unused_name(path, "result"))
        message = f"the file changed while this command ran, so it was left as it is; the result is in {beside}"
        raise GraphError(message, file=path) from None
