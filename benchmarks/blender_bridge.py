"""What the Blender bridge adds to a frame of a million points.

    ./with-uv tests/blender/make-environment
    ./with-uv python benchmarks/blender_bridge.py

A frame through the bridge is `scene.frame_set` in real Blender, with the built extension. From its median are taken
those of the same graph in an engine of its own, and of the same scene with the extension idle. The last column is
the part that is Blender's own: what a handler adds that only copies the same arrays out and in, with `foreach_get` and
`foreach_set`. The source has UVs, and every case sends its attributes.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIDE = 1000
FRAMES = range(2, 62)
WARM_UP = 10
GRAPH = f"""
format = 1
nodes.grid = {{ type = "treadle.Grid", inputs = {{ dims = [{SIDE - 1}, {SIDE - 1}] }} }}
nodes.sheet = {{ type = "treadle.HostInput", wires = {{ default = "grid.geometry" }} }}
nodes.clock = {{ type = "treadle.Time" }}

[nodes.out]
type = "treadle.Kernel"
wires = {{ geometry = "sheet.geometry", time = "clock.time" }}
ports.inputs = {{ points = "pointf[3][]", time = "float" }}
ports.outputs = {{ points = "pointf[3][]" }}
inputs.dimSource = "points"
inputs.codeStr = '''
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    p = inputs.points[wp.tid()]
    outputs.points[wp.tid()] = p + wp.vec3(0.0, 0.1 * wp.sin(8.0 * p[0] + inputs.time), 0.0)
'''
"""


def median_ms(show):
    times = []
    for frame in FRAMES:
        started = time.perf_counter()
        show(frame)
        times.append(time.perf_counter() - started)
    return statistics.median(times[WARM_UP:]) * 1000


def in_blender(folder):
    import bpy
    import numpy as np

    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.extensions.package_install_files(
        filepath=str(folder / "treadle.zip"), repo="user_default", enable_on_install=True
    )
    bpy.ops.mesh.primitive_grid_add(x_subdivisions=SIDE - 1, y_subdivisions=SIDE - 1)
    scene, source = bpy.context.scene, bpy.context.object
    bpy.ops.treadle.add(filepath=str(folder / "graph.treadle"))
    result, times = bpy.context.object, {}

    vectors = np.random.default_rng(0).random(3 * SIDE**2, np.float32)

    def measure(case, reads=(), writes=("position",)):
        def copy(scene, depsgraph):
            mesh = source.evaluated_get(depsgraph).data
            for name in reads:
                (mesh.vertex_normals if name == "normals" else mesh.attributes[name].data).foreach_get(
                    "vector", vectors
                )
            for name in writes:
                result.data.attributes[name].data.foreach_set("vector", vectors)
            result.data.vertices[0].co = vectors[:3]

        scene.frame_set(1)
        result.treadle.enabled = False
        idle = median_ms(scene.frame_set)
        bpy.app.handlers.frame_change_post.append(copy)
        bare = median_ms(scene.frame_set)
        bpy.app.handlers.frame_change_post.remove(copy)
        result.treadle.enabled = True
        times[case] = (median_ms(scene.frame_set), idle, bare)
        point = result.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.vertices[SIDE**2 - 1].co.copy()
        scene.frame_set(1)
        assert result.data.vertices[SIDE**2 - 1].co != point, "the result does not follow the frame"

    measure("a still mesh, with normals")
    binding = result.treadle.bindings["sheet"]
    for frame, source.rotation_euler.x in ((1, 0.0), (100, 1.0)):
        source.keyframe_insert("rotation_euler", frame=frame)
    measure("a moving mesh, with normals", writes=("position", "normals"))
    binding.normals = False
    measure("a moving mesh")
    source.animation_data_clear()
    source.shape_key_add()
    key = source.shape_key_add()
    key.data.foreach_set("co", [0.5] * (3 * SIDE**2))
    for frame, key.value in ((1, 0.0), (100, 0.5)):
        key.keyframe_insert("value", frame=frame)
    measure("a deforming mesh", reads=("position",))
    binding.normals = True
    measure("a deforming mesh, with normals", ("position", "normals"), ("position", "normals"))
    (folder / "times.json").write_text(json.dumps(times))


def main():
    from treadle_cli import main as treadle
    from treadle_ogn import Engine, Graph

    home = Path(os.environ.get("TREADLE_BPY_ENV") or Path.home() / ".cache" / "treadle-bpy")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "graph.treadle").write_text(GRAPH)
        treadle(["blender", "build", "-o", str(folder / "treadle.zip")])
        engine = Engine(Graph.load(folder / "graph.treadle"))
        alone = median_ms(lambda frame: engine.evaluate("out.geometry", frame))
        environment = os.environ | {"BLENDER_USER_RESOURCES": name}
        subprocess.run([home / "bin/python", __file__, name], env=environment, check=True, stdout=subprocess.DEVNULL)
        times = json.loads((folder / "times.json").read_text())
    columns = "in Blender | engine alone | Blender alone | the bridge adds | Blender's part"
    print(f"\n| {SIDE**2:,} points, ms a frame | {columns} |")
    print("|---|---|---|---|---|---|")
    for case, (live, idle, bare) in times.items():
        print(f"| {case} | {live:.1f} | {alone:.1f} | {idle:.1f} | {live - alone - idle:.1f} | {bare - idle:.1f} |")


if __name__ == "__main__":
    in_blender(Path(sys.argv[1])) if sys.argv[1:] else main()
