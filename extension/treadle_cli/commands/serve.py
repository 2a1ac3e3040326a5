"""`treadle serve`: the engine or the editor, as the child of a host."""

from __future__ import annotations

import os

from treadle_blender.protocol import VERSION, Pipe, SharedMemory
from treadle_cli.common.arguments import warn_of_broken_node_types
from treadle_cli.hosts.feeds import Feeds
from treadle_cli.hosts.serving import Server


def serve(samples: str, results: str, *, editor: bool) -> int:
    pipe = _take_standard_streams()
    pipe.send("hello", version=VERSION)
    warn_of_broken_node_types()
    feeds = Feeds(pipe, SharedMemory(samples), reports_wants=not editor)
    if editor:
        from treadle_cli.hosts.hosted_editor import serve_editor

        return serve_editor(pipe, feeds)
    Server(pipe, feeds, SharedMemory(results)).run()
    return 0


def _take_standard_streams() -> Pipe:
    """Keep the pipe to ourselves: what a kernel prints goes to the host's console."""
    pipe = Pipe(os.dup(0), os.dup(1))
    os.dup2(2, 1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return pipe
