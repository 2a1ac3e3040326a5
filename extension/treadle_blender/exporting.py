"""Blender's exporters skip a point cloud that nodes make, so while one runs, results keep their points as vertices."""

from typing import Any

import bpy

from .helpers import PARTS_MODIFIER
from .point_cloud import POINTS_MODIFIER

_turned_off: set[tuple[int, str]] = set()  # An object's session_uid, and a switch of its modifier.


def is_private(depsgraph: Any) -> bool:
    """A render or an exporter builds a dependency graph of its own."""
    return bool(depsgraph != depsgraph.view_layer.depsgraph)


def suspend_clouds(mode: str) -> bool:
    """But not those that the artist's own nodes build on. Returns whether there were any."""
    switch, before = f"show_{mode.lower()}", len(_turned_off)
    for holder in bpy.data.objects:
        modifier = holder.modifiers.get(POINTS_MODIFIER)
        if modifier and getattr(modifier, switch) and not _is_built_on(holder, switch):
            setattr(modifier, switch, False)
            _turned_off.add((holder.session_uid, switch))
    return len(_turned_off) > before


def restore_clouds() -> None:
    holders = {each.session_uid: each for each in bpy.data.objects} if _turned_off else {}
    while _turned_off:
        uid, switch = _turned_off.pop()
        if uid in holders and (modifier := holders[uid].modifiers.get(POINTS_MODIFIER)):
            setattr(modifier, switch, True)


def _is_built_on(holder: Any, switch: str) -> bool:
    later = holder.modifiers[holder.modifiers.find(POINTS_MODIFIER) + 1 :]
    return any(each.type == "NODES" and getattr(each, switch) and each.name != PARTS_MODIFIER for each in later)
