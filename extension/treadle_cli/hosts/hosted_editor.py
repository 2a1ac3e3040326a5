"""`treadle serve --editor`: the editor, as the child of a host."""

from __future__ import annotations

import queue
import threading
from contextlib import suppress
from pathlib import Path

from treadle import TreadleError
from treadle_blender.protocol import Message, Pipe
from treadle_cli.common.arguments import find_graph
from treadle_cli.hosts.axes import HostSpace
from treadle_cli.hosts.feeds import Feeds
from treadle_ogn import Engine, Graph, Timeline, exposed
from treadle_ui.hosted import HostState, run_hosted


def serve_editor(pipe: Pipe, feeds: Feeds) -> int:
    host = PipedHost(pipe, feeds)
    if (request := host.await_request()) is None:
        return 0
    try:
        return run_hosted(Graph.load(find_graph(request["graph"])), host, trust=request["trust"])
    except TreadleError as error:
        pipe.send("failed", message=str(error))
        return 1


class PipedHost:
    """The editor's `Host`, at the other end of a pipe."""

    def __init__(self, pipe: Pipe, feeds: Feeds) -> None:
        self._pipe, self._feeds = pipe, feeds
        self._request: Message | None = None
        self._first: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._gone = False
        threading.Thread(target=self._listen, daemon=True).start()

    def await_request(self) -> Message | None:
        return self._first.get()

    def state(self) -> HostState | None:
        if self._gone or (request := self._request) is None:
            return None
        inputs = (request["values"], request["sampled"], HostSpace.of(request))
        return HostState(request["frame"], Timeline(*request["timeline"]), inputs, request["trust"])

    def feed(self, engine: Engine) -> None:
        if self._request:
            self._feeds.apply(engine, exposed(engine.graph), self._request)

    def show_graph(self, text: str, saved_as: Path | None, *, trust: bool) -> None:
        with suppress(OSError):
            self._pipe.send("edited", text=text, saved_as=saved_as and str(saved_as), trust=trust)

    def show_frame(self, frame: int) -> None:
        with suppress(OSError):
            self._pipe.send("frame", frame=frame)

    def _listen(self) -> None:
        try:
            for message in self._pipe.messages():
                if message["kind"] in ("sample", "filled"):
                    self._feeds.samples.put(message)
                elif message["kind"] == "evaluate":
                    first, self._request = self._request is None, message
                    if first:
                        self._first.put(message)
        finally:
            self._gone = True
            self._first.put(None)
            self._feeds.samples.put(None)
