"""The buttons that make, stop and delete a bake."""

# mypy: disable-error-code="misc"

from typing import Any

import bpy

from . import project_files
from .child import BridgeError
from .handlers import refresh, tend_bake
from .link import link_of
from .operators import OnResult
from .settings import bake_folder, is_deleted


class Bake(OnResult, bpy.types.Operator):
    """Store every frame, to play and render with no engine. Frames that are still right are kept"""

    bl_idname = "treadle.bake"
    bl_label = "Bake"
    bl_options = {"UNDO"}

    def invoke(self, context: Any, event: Any) -> set[str]:
        """The timer does the work."""
        return {"FINISHED"} if self._start(context.object) else {"CANCELLED"}

    def execute(self, context: Any) -> set[str]:
        """A script waits for it."""
        if not self._start(result := context.object):
            return {"CANCELLED"}
        tend_bake(context.scene, result)
        if error := link_of(result).bake.error:
            self.report({"ERROR"}, error)
            return {"CANCELLED"}
        return {"FINISHED"}

    def _start(self, result: Any) -> bool:
        settings = result.treadle
        try:
            if not settings.bake_folder or _sharers(result):
                if not bpy.data.is_saved:
                    raise BridgeError("Save the file first, or give this bake a folder of its own")
                taken = {each.treadle.bake_folder for each in _baked()}
                name = f"{bpy.path.display_name_from_filepath(bpy.data.filepath)} {result.name}"
                settings.bake_folder = project_files.new_path(name, ".bake", taken.__contains__)
            link_of(result).bake.start(result)
        except BridgeError as error:
            self.report({"ERROR"}, str(error))
            return False
        settings.use_bake = True
        return True


class CancelBake(OnResult, bpy.types.Operator):
    """Stop baking. The frames so far are kept, and Bake goes on from them"""

    bl_idname = "treadle.cancel_bake"
    bl_label = "Cancel"

    def execute(self, context: Any) -> set[str]:
        link_of(context.object).bake.stop()
        refresh(context.scene, 0.0)
        return {"FINISHED"}


class DeleteBake(OnResult, bpy.types.Operator):
    """Delete the bake's files, and run the graph live"""

    bl_idname = "treadle.delete_bake"
    bl_label = "Delete Bake"
    bl_options = {"UNDO"}

    def invoke(self, context: Any, event: Any) -> set[str]:
        return set(context.window_manager.invoke_confirm(self, event))

    def execute(self, context: Any) -> set[str]:
        result = context.object
        link_of(result).bake.stop()
        try:
            if result.treadle.bake_folder and not _sharers(result):
                bake_folder(result).delete()
        except BridgeError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        result.treadle.use_bake = False
        return {"FINISHED"}


def _baked() -> list[Any]:
    return [each for each in bpy.data.objects if each.is_property_set("treadle") and each.treadle.bake_folder]


def _sharers(result: Any) -> list[Any]:
    """A duplicate plays the bake of its original, and neither may replace what the other plays."""
    others = (each for each in _baked() if each != result and each.treadle.use_bake and not is_deleted(each))
    return [each for each in others if bake_folder(each).path == bake_folder(result).path]
