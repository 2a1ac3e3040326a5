"""Scenarios: files that users have stored, which every later version must open whole. Never edit the fixtures."""

from pathlib import Path

import bpy
import numpy as np
from baking import no_engine
from components import drawn
from support import close, go, read, state

FOLDER = Path(__file__).parents[2] / "fixtures" / "format1" / "blender"


def check_a_file_of_the_first_release_opens(folder):
    bpy.ops.wm.open_mainfile(filepath=str(FOLDER / "sparks.blend"))
    go(4)
    result = bpy.data.objects["sparks"]
    (cloud,) = drawn(result, "POINTCLOUD")
    close(cloud, read(bpy.data.objects["dots"].data) + np.array(result["treadle_lift"]))
    assert result["treadle_lift"][2] > 4 and read(bpy.data.objects["frozen"].data)[:, 2].tolist() == [3] * 3
    clouds = (each.object.data for each in bpy.context.evaluated_depsgraph_get().object_instances if each.is_instance)
    assert [(read(each, "radius")[0], each.materials[0].name) for each in clouds] == [(0.25, "glow")] * 2


def check_a_bake_of_format_1_plays(folder):
    result = bpy.data.objects.new("baked", bpy.data.meshes.new("baked"))
    bpy.context.collection.objects.link(result)
    settings = result.treadle
    with no_engine():
        settings.graph, settings.bake_folder, settings.use_bake = "lost.treadle", str(FOLDER / "components.bake"), True
        for frame in (1, 2):
            go(frame)
            close([each[0] for each in drawn(result, "MESH")[1:]], [[10, -1, 0], [10, -2, 0], [20, -1, 0], [20, -2, 0]])
            assert len(result.data.polygons) == 1 and [len(each) for each in drawn(result, "CURVES")] == [5]
            assert "density" in drawn(result, "VOLUME")[0] and "strings" in state(result).warnings[0]
