"""Showing a bake's frames."""

from __future__ import annotations

from typing import Any

from .attribute_types import Origin
from .bake_folder import BakeFolder
from .child import BridgeError
from .protocol import CURVE_COUNTS, EDGES, TOPOLOGY, Attribute, Message, Piece
from .showing import ResultWriter


class NotBaked(BridgeError):
    """The bake lacks a frame."""


class Playback:
    """Reads only the arrays in which a frame differs from the one on show."""

    def __init__(self, folder: BakeFolder, writer: ResultWriter) -> None:
        self.folder, self._writer = folder, writer
        self._shown: Message = {}

    def show(self, scene: Any, result: Any, frame: int) -> list[str]:
        """Gives the warnings that the frame was baked with. Outside the scene's range, the bake's ends hold."""
        folder = self.folder
        if not folder.has_frame(frame) and not scene.frame_start <= frame <= scene.frame_end:
            frame = min(folder.frames(), key=lambda each: abs(each - frame), default=frame)
        if folder.manifest() is None:
            raise NotBaked(f"There is no bake in {folder.path}")
        if not folder.has_frame(frame):
            raise NotBaked(f"Frame {frame} is not baked")
        record = folder.record(frame)
        now, shown = record["pieces"], self._shown
        if not self._writer.knows(result) or _layout(now) != _layout(shown):
            shown = {}
        pieces = {key: _piece(folder, piece, shown.get(key)) for key, piece in now.items()}
        self._writer.write(result, pieces, {name: Origin(*each) for name, each in record["origins"].items()})
        self._shown = now
        return list(record["warnings"])


def _layout(pieces: Message) -> dict[str, list[str]]:
    return {key: piece["models"] for key, piece in pieces.items()}


def _structure(attributes: Message) -> list[Any]:
    return [attributes["points"]["length"], *map(attributes.get, (*TOPOLOGY, EDGES, CURVE_COUNTS))]


def _piece(folder: BakeFolder, piece: Message, shown: Message | None) -> Piece:
    attributes = piece["attributes"]
    held = shown["attributes"] if shown and _structure(shown["attributes"]) == _structure(attributes) else {}
    changed = {name: entry for name, entry in attributes.items() if held.get(name) != entry}
    loaded = {name: Attribute(entry["domain"], folder.load(entry["array"])) for name, entry in changed.items()}
    return Piece(piece["models"], list(attributes), loaded)
