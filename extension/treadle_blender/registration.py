"""Enabling and disabling the extension."""

import atexit

import bpy

from . import handlers
from .bake_operators import Bake, CancelBake, DeleteBake
from .operators import AddGraph, EditGraph, RestartEngine, TrustGraph
from .panel import ExamplesMenu, TreadlePanel, draw_add_menu
from .properties import TreadleBinding, TreadlePreferences, TreadleSettings, TreadleValue
from .quick_set_ups import QuickSetUp, draw_quick_effects

_register_classes, _unregister_classes = bpy.utils.register_classes_factory(
    (
        TreadleValue,
        TreadleBinding,
        TreadleSettings,
        TreadlePreferences,
        AddGraph,
        EditGraph,
        RestartEngine,
        TrustGraph,
        Bake,
        CancelBake,
        DeleteBake,
        QuickSetUp,
        ExamplesMenu,
        TreadlePanel,
    )
)


def register() -> None:
    _register_classes()
    bpy.types.Object.treadle = bpy.props.PointerProperty(type=TreadleSettings)
    bpy.types.VIEW3D_MT_add.append(draw_add_menu)
    bpy.types.VIEW3D_MT_object_quick_effects.append(draw_quick_effects)
    handlers.install()
    atexit.register(_quit)


def unregister() -> None:
    atexit.unregister(_quit)
    handlers.uninstall()
    handlers.release()
    bpy.types.VIEW3D_MT_add.remove(draw_add_menu)
    bpy.types.VIEW3D_MT_object_quick_effects.remove(draw_quick_effects)
    del bpy.types.Object.treadle
    _unregister_classes()


def _quit() -> None:
    """Blender as a Python module disables nothing on its way out, and hangs if a handler is left."""
    handlers.uninstall()
    handlers.close_links()
