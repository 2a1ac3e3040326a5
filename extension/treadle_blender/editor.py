"""Blender's side of an open Treadle editor."""

from __future__ import annotations

import time
from collections.abc import Iterator

from .child import Child
from .protocol import Message

_SLICE_SECONDS = 0.1
_NEXT_NEED_SECONDS = 0.02


class Editor:
    """`text` is the graph as it stands in the editor, saved or not; `graph` is the file that it began from."""

    def __init__(self, command: str) -> None:
        self.child = Child(command, "--editor")
        self.graph: str | None = None
        self.text: str | None = None
        self._told: Message | None = None

    def tell(self, request: Message) -> None:
        """Pass on the frame and what has changed in the scene."""
        news = {**request, "text": None}
        if news != self._told:
            self._told, self.graph = news, self.graph or request["graph"]
            self.child.send("evaluate", **news)

    def messages(self) -> Iterator[Message]:
        """What it has said. A simulation asks for frame after frame, so after one `need` the next is awaited."""
        deadline, wait = time.monotonic() + _SLICE_SECONDS, 0.0
        while time.monotonic() < deadline and (message := self.child.receive(wait)):
            wait = _NEXT_NEED_SECONDS if message["kind"] == "need" else 0.0
            yield message
