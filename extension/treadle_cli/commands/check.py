"""`treadle check`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from treadle import TreadleError
from treadle_cli.common.arguments import find_graph, warn_of_broken_node_types
from treadle_cli.common.messages import report, say
from treadle_ogn import Engine, Graph, GraphError, check_definition


def check_files(arguments: Sequence[str], *, trust: bool) -> bool:
    """Report on every file, and return whether all are sound."""
    warn_of_broken_node_types()
    sound = True
    for argument in arguments:
        try:
            errors = _check(find_graph(argument), trust)
        except TreadleError as error:
            errors = [error]
        for found in errors:
            names_file = isinstance(found, GraphError) and found.file is not None
            say("error", found if names_file else f"{argument}: {found}")
        if not errors:
            report(f"{argument}: ok")
        sound &= not errors
    return sound


def _check(path: Path, trust: bool) -> Sequence[TreadleError]:
    if path.suffix.lower() == ".ogn":
        check_definition(path, trust=trust)
        return []
    return Engine(Graph.load(path), trust=trust).check()
