"""Objects that instance others without geometry nodes: on their particles, or on their vertices or faces.

Blender lists such instances only for what a scene holds, so a hidden scene shows each instancer through an empty.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from .child import BridgeError
from .protocol import Array
from .settings import is_deleted

Placed = dict[int, list[tuple[Any, Array]]]
"""By an instancer's session_uid: each evaluated model, and its matrices in the instancer's space."""

_NO_LEVEL = 2**31 - 1


def shows_collection(source: Any) -> bool:
    return bool(source.type == "EMPTY" and source.instance_type == "COLLECTION" and source.instance_collection)


def is_instancer(source: Any) -> bool:
    return bool(_instances_children(source) or _particle_models(source))


def instanced_children(source: Any) -> list[Any]:
    return [each for each in source.children if not is_deleted(each)] if _instances_children(source) else []


def shown_by(source: Any) -> list[Any]:
    """The object, and all that it instances through collections and instancers, however deep."""
    found, seen = [source], {source}
    for each in found:
        members = each.instance_collection.all_objects if shows_collection(each) else ()
        for model in (*members, *instanced_children(each), *_particle_models(each)):
            if model not in seen:
                seen.add(model)
                found.append(model)
    return found


def list_instances(depsgraph: Any, instancers: Mapping[int, Any]) -> Placed:
    """`instancers` are by the session_uid of the empty that shows each: first in a collection, before its children."""
    if not instancers:
        return {}
    if disabled := next((each for each in instancers.values() if each.hide_viewport), None):
        raise BridgeError(f"{disabled.name} has no instances while it is disabled in viewports; hide it with its eye")
    matrices: dict[tuple[Any, Any], list[Any]] = defaultdict(list)
    for each in depsgraph.object_instances:
        if not each.is_instance or (instancer := instancers.get(each.parent.original.session_uid)) is None:
            continue
        model, levels = each.instance_object, [level for level in each.persistent_id if level != _NO_LEVEL]
        is_child = _instances_children(instancer) and model.original.parent == instancer
        # The last level is the place in the collection. Any further level is a model's own instance, read with it.
        if levels[-1] == 0 and len(levels) == (3 if each.particle_system else 2) and (each.particle_system or is_child):
            matrices[instancer, model].append(each.matrix_world.copy())
    placed: Placed = defaultdict(list)
    for (instancer, model), in_world in matrices.items():
        into_instancer = np.array(instancer.evaluated_get(depsgraph).matrix_world.inverted_safe())
        placed[instancer.session_uid].append((model, into_instancer @ np.array(in_world)))
    return placed


def _instances_children(source: Any) -> bool:
    return source.instance_type in ("VERTS", "FACES")


def _particle_models(source: Any) -> list[Any]:
    models = []
    for settings in (system.settings for system in source.particle_systems):
        if settings.render_type == "OBJECT" and settings.instance_object:
            models.append(settings.instance_object)
        elif settings.render_type == "COLLECTION" and settings.instance_collection:
            models += settings.instance_collection.all_objects
    return models
