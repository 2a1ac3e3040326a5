"""How the time to read a file grows with its size: the processor's time for a usual size, and for ten times that.

./with-uv python benchmarks/reading.py
"""

import math
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import treadle as wp
from treadle_nodes.formats import load, save
from treadle_ogn import Bundle, Engine, Graph
from treadle_ogn.toolkit import Instances

PRIM = """def Mesh "m{0}" {{
    point3f[] points = [(0, 0, 0), (1, 0, 0), (0, 1, 0)]
    int[] faceVertexCounts = [3]
    int[] faceVertexIndices = [0, 1, 2]
    double3 xformOp:translate = ({0}, 0, 0)
    uniform token[] xformOpOrder = ["xformOp:translate"]
}}
"""


def grid(faces):
    graph = Graph()
    graph.add("treadle.Grid", "out", inputs={"dims": [round(math.sqrt(faces))] * 2})
    return Engine(graph).evaluate("out.geometry")


def mesh(path, count):
    save(path, grid(count))


def hair(path, count):
    points = np.random.default_rng(0).random((8 * count, 3), np.float32)
    save(path, Bundle({"points": points, "curveVertexCounts": np.full(count, 8, np.int32)}))


def instances(path, count):
    matrices = np.tile(np.eye(4), (count, 1, 1))
    matrices[:, :3, 3] = np.random.default_rng(0).random((count, 3))
    save(path, Bundle(instances=[Instances(grid(100), matrices)]))


def voxels(path, count):
    save(path, wp.Volume.load_from_numpy(np.random.default_rng(0).random([round(count ** (1 / 3))] * 3, np.float32)))


def prims(path, count):
    path.write_text("#usda 1.0\n" + "".join(map(PRIM.format, range(count))))


CASES = [
    *((suffix, "faces", mesh, 50_000) for suffix in (".usdc", ".obj", ".ply", ".abc")),
    (".usdc", "curves", hair, 20_000),
    (".usdc", "instances", instances, 100_000),
    (".usda", "prims", prims, 100),
    (".vdb", "voxels", voxels, 1_000_000),
]


def milliseconds(work):
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1000


def main():
    wp.set_thread_count(1)
    print("| file | ms | ten times the size | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for suffix, what, write, count in CASES:
            if suffix == ".abc" and not find_spec("alembic3d"):
                continue
            times = []
            for size in (count, 10 * count):
                write(path := Path(folder, f"{what}{size}{suffix}"), size)
                times.append(min(milliseconds(partial(load, path)) for _ in range(2)))
            print(f"| {suffix}, {count:,} {what} | {times[0]:.0f} | {times[1]:.0f} | {times[1] / times[0]:.1f} |")


if __name__ == "__main__":
    main()
