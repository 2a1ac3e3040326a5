"""What 100,000 moving instances cost a frame in Blender, and to write as USD, for a small model and a large one.

    ./with-uv tests/blender/make-environment
    ./with-uv python benchmarks/blender_instances.py

A frame is the median of `scene.frame_set` in real Blender, with the built extension. The time of the graph is in it.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COUNT = 100_000
SEGMENTS = (8, 512)
GRAPH = """
format = 2
nodes.land = {{ type = "treadle.Grid" }}
nodes.spots = {{ type = "treadle.Scatter", wires.geometry = "land.geometry", inputs.count = {count} }}
nodes.moved = {{ type = "treadle.Wrangle", wires.geometry = "spots.geometry", inputs.codeStr = "P.y += time" }}
nodes.model = {{ type = "treadle.Sphere", inputs = {{ segments = {segments}, rings = {segments} }} }}
nodes.out = {{ type = "treadle.Instance", wires = {{ geometry = "model.geometry", target = "moved.geometry" }} }}
"""


def median_ms(work):
    times = []
    for frame in range(2, 14):
        started = time.perf_counter()
        work(frame)
        times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


def in_blender(folder):
    import bpy

    bpy.ops.extensions.package_install_files(
        filepath=str(folder / "treadle.zip"), repo="user_default", enable_on_install=True
    )
    for segments in SEGMENTS:
        bpy.ops.wm.read_homefile(use_empty=True)
        bpy.ops.treadle.add(filepath=str(folder / f"{segments}.treadle"))
        (folder / f"{segments}.ms").write_text(f"{median_ms(bpy.context.scene.frame_set):.1f}")
        assert sum(each.is_instance for each in bpy.context.evaluated_depsgraph_get().object_instances) == COUNT


def usd_ms(graph, path):
    from treadle_nodes.formats import FrameWriter, load
    from treadle_ogn import Engine, Graph

    engine = Engine(Graph.load(graph))
    with FrameWriter(path) as writer:
        taken = median_ms(lambda frame: writer.write(engine.evaluate("out.geometry", frame), frame))
    assert [len(each) for each in load(path, frame=5).instances] == [COUNT]
    return taken


def main():
    from treadle_cli import main as treadle

    home = Path(os.environ.get("TREADLE_BPY_ENV") or Path.home() / ".cache" / "treadle-bpy")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for segments in SEGMENTS:
            (folder / f"{segments}.treadle").write_text(GRAPH.format(count=COUNT, segments=segments))
        treadle(["blender", "build", "-o", str(folder / "treadle.zip")])
        environment = os.environ | {"BLENDER_USER_RESOURCES": name}
        subprocess.run([home / "bin/python", __file__, name], env=environment, check=True, stdout=subprocess.DEVNULL)
        print("\n| faces in the model | in Blender, ms a frame | to USD |\n|---|---|---|")
        for segments in SEGMENTS:
            to_usd = usd_ms(folder / f"{segments}.treadle", folder / f"{segments}.usdc")
            print(f"| {segments**2:,} | {(folder / f'{segments}.ms').read_text()} | {to_usd:.1f} |")


if __name__ == "__main__":
    in_blender(Path(sys.argv[1])) if sys.argv[1:] else main()
