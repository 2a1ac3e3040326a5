"""What the Blender bridge adds to a frame of a million points.

    ./with-uv tests/blender/make-environment
    ./with-uv python benchmarks/blender_bridge.py

A frame through the bridge is `scene.frame_set` in real Blender, with the built extension. From its median are taken
those of the same graph in an engine of its own, and of the same scene with the extension idle. The last column is
the part that is Blender's own: what a handler adds that only copies the same arrays out and in, with `foreach_get` and
`foreach_set`. The three take turns. The source has UVs, and the panel's settings are the defaults.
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
ROUNDS = [range(first, first + 16) for first in range(2, 98, 16)]
WARM_UP = 4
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
ALONG_NORMALS = GRAPH.replace("p + wp.vec3(0.0, 0.1 *", "p + inputs.normals[wp.tid()] * (0.1 *").replace(", 0.0)", ")")
ALONG_NORMALS = ALONG_NORMALS.replace('time = "float"', 'normals = "normalf[3][]", time = "float"')


def timed(show, frames):
    times = []
    for frame in frames:
        started = time.perf_counter()
        show(frame)
        times.append((time.perf_counter() - started) * 1000)
    return times[WARM_UP:]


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
    result, times, handlers = bpy.context.object, {}, bpy.app.handlers.frame_change_post
    vectors = np.random.default_rng(0).random(3 * SIDE**2, np.float32)

    def measure(case, reads=()):
        def copy(scene, depsgraph):
            mesh = source.evaluated_get(depsgraph).data
            for name in reads:
                data = mesh.vertex_normals if name == "normals" else mesh.attributes[name].data
                data.foreach_get("vector", vectors)
            result.data.attributes["position"].data.foreach_set("vector", vectors)
            result.data.vertices[0].co = vectors[:3]

        ways = {"idle": [], "bare": [copy], "live": list(handlers)}
        taken = {way: [] for way in ways}
        for frames in ROUNDS:
            for way, handlers[:] in ways.items():
                taken[way] += timed(scene.frame_set, frames)
        times[case] = [statistics.median(each) for each in taken.values()]
        point = result.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.vertices[SIDE**2 - 1].co.copy()
        scene.frame_set(1)
        assert result.data.vertices[SIDE**2 - 1].co != point, "the result does not follow the frame"

    measure("a still mesh")
    for frame, source.rotation_euler.x in ((1, 0.0), (100, 1.0)):
        source.keyframe_insert("rotation_euler", frame=frame)
    measure("a moving mesh")
    source.animation_data_clear()
    source.shape_key_add()
    key = source.shape_key_add()
    key.data.foreach_set("co", [0.5] * (3 * SIDE**2))
    for frame, key.value in ((1, 0.0), (100, 0.5)):
        key.keyframe_insert("value", frame=frame)
    measure("a deforming mesh", reads=["position"])
    (folder / "graph.treadle").write_text(ALONG_NORMALS)
    measure("a deforming mesh whose normals the graph reads", reads=["position", "normals"])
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
        alone = statistics.median(timed(lambda frame: engine.evaluate("out.geometry", frame), range(1, 100)))
        environment = os.environ | {"BLENDER_USER_RESOURCES": name}
        subprocess.run([home / "bin/python", __file__, name], env=environment, check=True, stdout=subprocess.DEVNULL)
        times = json.loads((folder / "times.json").read_text())
    columns = "in Blender | engine alone | Blender alone | the bridge adds | Blender's part"
    print(f"\n| {SIDE**2:,} points, ms a frame | {columns} |")
    print("|---|---|---|---|---|---|")
    for case, (idle, bare, live) in times.items():
        print(f"| {case} | {live:.1f} | {alone:.1f} | {idle:.1f} | {live - alone - idle:.1f} | {bare - idle:.1f} |")


if __name__ == "__main__":
    in_blender(Path(sys.argv[1])) if sys.argv[1:] else main()
