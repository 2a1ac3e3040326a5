"""Reading an object's settings and the preferences, and matching the settings to a graph."""

import os
from collections.abc import Callable
from typing import Any

import bpy

from . import values
from .bake_folder import BakeFolder
from .protocol import Message

EXAMPLE = "example:"
STAGE_MARK = "treadle_stage"  # On a hidden scene, and on all that is made for it.


def preferences() -> Any:
    return bpy.context.preferences.addons[__package__].preferences


def graph_path(result: Any) -> str:
    graph: str = result.treadle.graph
    return graph if graph.startswith(EXAMPLE) else _absolute(graph, result)


def bake_folder(result: Any) -> BakeFolder:
    return BakeFolder(_absolute(result.treadle.bake_folder, result))


def plays_bake(result: Any) -> bool:
    return bool(result.treadle.use_bake and result.treadle.bake_folder)


def metres_per_unit(scene: Any) -> float:
    return 1.0 if scene.unit_settings.system == "NONE" else float(scene.unit_settings.scale_length)


def _absolute(path: str, result: Any) -> str:
    return os.path.abspath(os.path.expanduser(str(bpy.path.abspath(path, library=result.library))))


def is_deleted(source: Any) -> bool:
    """A binding keeps a deleted object alive, though in no collection of the artist's."""
    return all(STAGE_MARK in each for each in source.users_collection)


def live_bindings(result: Any, suits: Callable[[Any], Any] = bool) -> list[Any]:
    """Those whose object `suits`. That is asked first, since asking whether it is deleted searches every collection."""
    bound = (each for each in result.treadle.bindings if each.used and each.object)
    return [each for each in bound if suits(each.object) and not is_deleted(each.object)]


def adopt_interface(result: Any, interface: Message) -> None:
    """Match the panel to a graph. Bindings and values that it no longer has are kept, in case they come back."""
    settings, inputs = result.treadle, interface["inputs"]
    for name in inputs:
        if name not in settings.bindings:
            settings.bindings.add().name = name
    for index, name in enumerate(inputs):
        if (found := settings.bindings.find(name)) != index:
            settings.bindings.move(found, index)
    for binding in settings.bindings:
        binding.used = binding.name in inputs
    if settings.source and inputs and not settings.bindings[0].object:
        settings.bindings[0].object = settings.source
        settings.source.display_type, settings.source.hide_render = "WIRE", True
        settings.source = None
    settings.exposed.clear()
    for exposed in interface["values"]:
        settings.exposed.add().name = exposed["name"]
        values.declare(result, exposed)
