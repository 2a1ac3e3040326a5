"""The panel's buttons, which scripts may call too."""

# Blender reads its properties from annotations, which must therefore stay expressions.
# mypy: disable-error-code="valid-type, misc"

from typing import Any

import bpy
from bpy.props import StringProperty

from .child import BridgeError
from .handlers import refresh
from .link import is_live, link_of, trusted
from .settings import EXAMPLE, graph_path
from .writing import new_result_mesh


class AddGraph(bpy.types.Operator):
    """Make an object that shows a graph's result. The active object becomes the graph's first input"""

    bl_idname = "treadle.add"
    bl_label = "Add Treadle Graph"
    bl_options = {"REGISTER", "UNDO"}

    filepath: StringProperty(name="Graph", subtype="FILE_PATH", options={"SKIP_SAVE"})
    filter_glob: StringProperty(default="*.treadle", options={"HIDDEN"})

    @classmethod
    def poll(cls, context: Any) -> bool:
        return bool(context.mode == "OBJECT")

    def invoke(self, context: Any, event: Any) -> set[str]:
        if self.filepath:
            return self.execute(context)
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: Any) -> set[str]:
        if not self.filepath:
            self.report({"ERROR"}, "Choose a .treadle file, or example:NAME")
            return {"CANCELLED"}
        source = context.active_object if context.active_object in context.selected_objects else None
        name, graph = (
            bpy.path.display_name_from_filepath(self.filepath.removeprefix(EXAMPLE)),
            _as_stored(self.filepath, context),
        )
        result = new_result(context, name, graph, source, is_hair=bool(source and source.type == "CURVES"))
        refresh(context.scene)
        if result.type == "CURVES" and not (link_of(result).error or link_of(result).writer.has_curves):
            bpy.data.hair_curves.remove(result.data)  # And its object. This graph makes something else of hair.
            new_result(context, name, graph, source, is_hair=False)
            refresh(context.scene)
        return {"FINISHED"}


def new_result(context: Any, name: str, graph: str, source: Any, *, is_hair: bool) -> Any:
    """It becomes the one selected object."""
    for other in context.selected_objects:
        other.select_set(False)
    result = bpy.data.objects.new(name, bpy.data.hair_curves.new(name) if is_hair else new_result_mesh(name))
    if is_hair and source.type == "CURVES":  # Blender's hair modifiers look for these.
        result.data.surface, result.data.surface_uv_map = source.data.surface, source.data.surface_uv_map
    context.collection.objects.link(result)
    result.treadle.source, result.treadle.graph = source, graph
    result.select_set(True)
    context.view_layer.objects.active = result
    # A render changes the mesh from another thread, which is safe only while the interface is locked.
    context.scene.render.use_lock_interface = True
    return result


def _as_stored(path: str, context: Any) -> str:
    if path.startswith(EXAMPLE) or not (bpy.data.is_saved and context.preferences.filepaths.use_relative_paths):
        return path
    try:
        return str(bpy.path.relpath(path))
    except ValueError:  # It is on another drive.
        return path


class OnResult:
    @classmethod
    def poll(cls, context: Any) -> bool:
        return context.object is not None and is_live(context.object)


class EditGraph(OnResult, bpy.types.Operator):
    """Open the graph in Treadle's editor, with this scene's geometry. Each change shows here"""

    bl_idname = "treadle.edit"
    bl_label = "Edit"

    def execute(self, context: Any) -> set[str]:
        try:
            link_of(context.object).open_editor()
        except BridgeError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        refresh(context.scene, 0.0)
        return {"FINISHED"}


class RestartEngine(OnResult, bpy.types.Operator):
    """Start this object's engine afresh, forgetting every simulated frame"""

    bl_idname = "treadle.restart"
    bl_label = "Restart"

    def execute(self, context: Any) -> set[str]:
        link_of(context.object).restart()
        context.object.update_tag()
        return {"FINISHED"}


class TrustGraph(OnResult, bpy.types.Operator):
    """Let this graph run its own Python, which can do all that you can, until another .blend is opened"""

    bl_idname = "treadle.trust"
    bl_label = "Trust This Graph"

    def invoke(self, context: Any, event: Any) -> set[str]:
        return set(context.window_manager.invoke_confirm(self, event))

    def execute(self, context: Any) -> set[str]:
        trusted.add(graph_path(context.object))
        context.object.update_tag()
        return {"FINISHED"}
