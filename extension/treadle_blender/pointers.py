"""Pointing a result at a mesh, a material or a node group, so that undo cannot leave it pointing at freed memory.

Handlers change data between undo steps. Undo leaves alone whatever is equal in its two steps, yet frees what the older
one lacks. So each pointer is taken back before an undo or a redo, and put back afterwards if its target has survived.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import bpy

UNAVAILABLE = object()


class Slot(NamedTuple):
    """A pointer of a result, into this collection of `bpy.data`. `read` gives UNAVAILABLE to leave it alone."""

    collection: str
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], None]


class _Change(NamedTuple):
    """By session_uid, which outlasts undo."""

    owner: int
    slot: Slot
    before: int | None
    after: int | None


_made: list[_Change] = []
_taken_back: list[_Change] = []


def point(result: Any, slot: Slot, target: Any) -> None:
    before = slot.read(result)
    slot.write(result, target)
    _made.append(_Change(result.session_uid, slot, _uid(before), _uid(target)))


def take_back() -> None:
    while _made:
        change = _made.pop()
        if found := _replaceable(change, change.after, change.before):
            change.slot.write(*found)
            _taken_back.append(change)


def put_back() -> None:
    while _taken_back:
        change = _taken_back.pop()
        if found := _replaceable(change, change.before, change.after):
            change.slot.write(*found)
            _made.append(change)


def forget() -> None:
    _made.clear()
    _taken_back.clear()


def _replaceable(change: _Change, held: int | None, wanted: int | None) -> tuple[Any, Any] | None:
    """The result and its wanted target, if both exist and the slot is as it was left."""
    result, target = _find("objects", change.owner), _find(change.slot.collection, wanted)
    if result is None or result.type != "MESH" or result.mode != "OBJECT" or _uid(target) != wanted:
        return None
    current = change.slot.read(result)
    return (result, target) if current is not UNAVAILABLE and _uid(current) == held else None


def _uid(block: Any) -> int | None:
    return getattr(block, "session_uid", None)


def _find(collection: str, uid: int | None) -> Any:
    return next((block for block in getattr(bpy.data, collection) if block.session_uid == uid), None)
