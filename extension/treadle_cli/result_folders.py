"""The folders that bakes and wedges own."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from treadle.hosting import locked, remove_drafts
from treadle_cli.arguments import UsageError, find_graph
from treadle_nodes.formats.geometry import Unfit, file_errors

_LOCK = ".lock"


def choose_folder(given: str | None, graph_argument: str, suffix: str) -> Path:
    """By default it is named after the graph, and lies beside it; an example's lies in the working folder."""
    if given is not None:
        return Path(os.path.expanduser(given))
    graph = find_graph(graph_argument)
    return Path(graph.stem + suffix) if graph_argument.startswith("example:") else graph.with_suffix(suffix)


def refuse_own_results(folder: Path, files: Iterable[str], graph_folder: Path) -> None:
    """Replacing a folder must not destroy the files that the graph reads."""
    for name in files:
        if Path(os.path.realpath(graph_folder / name)).is_relative_to(os.path.realpath(folder)):
            raise UsageError(f"the graph reads {name}, which --restart would remove; choose another folder with -o")


@contextmanager
def claimed(folder: Path, manifest: str) -> Iterator[None]:
    """Have a folder to ourselves. It must be new, empty or hold the manifest, since files in it will be removed."""
    with ExitStack() as stack:
        with file_errors("write", folder):
            if folder.exists() and not folder.is_dir():
                raise Unfit("it is a file, not a folder")
            folder.mkdir(parents=True, exist_ok=True)
            if not (folder / manifest).exists() and any(not name.startswith(".") for name in os.listdir(folder)):
                raise UsageError(f"{folder} holds other files and no {manifest}; choose a new or empty folder with -o")
            stack.enter_context(locked(folder / _LOCK, wait=False))
            remove_drafts(folder)
        yield
