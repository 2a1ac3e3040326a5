"""Pointing a result at a mesh, a material or a node group, so that undo cannot leave it pointing at freed memory.

Handlers change data between undo steps. Undo leaves alone whatever is equal in its two steps, yet frees what the older
one lacks. So each pointer is taken back before an undo or a redo, and put back afterwards if its target has survived.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import bpy

RESULT_TYPES = ("MESH", "CURVES")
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
    _reverse(_made, _taken_back)


def put_back() -> None:
    _reverse(_taken_back, _made)


def forget() -> None:
    _made.clear()
    _taken_back.clear()


def _reverse(changes: list[_Change], reversals: list[_Change]) -> None:
    """Taking a change back is itself a change, from its `after` to its `before`."""
    while changes:
        change = changes.pop()
        if found := _reversible(change):
            change.slot.write(*found)
            reversals.append(change._replace(before=change.after, after=change.before))


def _reversible(change: _Change) -> tuple[Any, Any] | None:
    """The result and its earlier target, if both exist and the slot is as it was left."""
    result, target = _find("objects", change.owner), _find(change.slot.collection, change.before)
    if result is None or result.type not in RESULT_TYPES or result.mode != "OBJECT" or _uid(target) != change.before:
        return None
    current = change.slot.read(result)
    return (result, target) if current is not UNAVAILABLE and _uid(current) == change.after else None


def _uid(block: Any) -> int | None:
    return getattr(block, "session_uid", None)


def _find(collection: str, uid: int | None) -> Any:
    return next((block for block in getattr(bpy.data, collection) if block.session_uid == uid), None)
