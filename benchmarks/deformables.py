"""The time and memory of a garment and of a head of hair, at a tenth of full size and at full size.

usage: deformables.py [SCENE ...]

The garment is the `runner` example's dress. The hair grows on the `ponytail` example's head, in strands of 16 points,
which either pass through each other or collide. Each scene and size runs in a process of its own.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from treadle_data import example_path
from treadle_ogn import Engine, Graph

FRAMES = 24
GROOM = """
number, t = round(P.x), P.y
rise, angle = 1.0 - 0.9 * (number + 0.5) / float(count / 16), 2.39996 * number
way = vec3(cos(angle), 0.0, sin(angle)) * sqrt(1.0 - rise * rise) + vec3(0.0, rise, 0.0)
P = way * (0.1 + 0.15 * t) - vec3(0.0, 0.06, 0.04) * t * t
this.guide = True
"""


def garment(share):
    graph, side = Graph.load(example_path("runner")), np.sqrt(share)
    graph.set("tube.segments", round(270 * side))
    graph.set("tube.rings", round(186 * side) - 1)
    return graph


def hair(collides, share):
    graph, strands = Graph.load(example_path("ponytail")), round(10_000 * share)
    graph.set("many.segments", strands - 1)
    graph.set("many.end", [strands - 1, 0, 0])
    graph.set("groom.codeStr", GROOM)
    graph.set("hair.strandRadius", 0.0003 / np.sqrt(share))
    graph.set("hair.selfCollision", collides)
    return graph


SCENES = {"garment": garment, "hair": partial(hair, False), "colliding-hair": partial(hair, True)}


def measure(scene, share):
    """The points, the median and the mean seconds of a frame, and the most megabytes."""
    graph = SCENES[scene](share)
    for _ in range(1 + (share < 1)):  # The first run compiles.
        engine, seconds = Engine(graph), []
        for frame in range(1, FRAMES + 1):
            before = time.perf_counter()
            points = engine.evaluate("end.geometry", frame)["points"].numpy()
            seconds.append(time.perf_counter() - before)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return len(points), np.median(seconds[2:]), np.mean(seconds[2:]), memory


def main():
    print("| scene | points | median s a frame | mean | MB | mean over that at a tenth |\n|---|---|---|---|---|---|")
    for scene in sys.argv[1:] or SCENES:
        means = []
        for share in (0.1, 1.0):
            with ProcessPoolExecutor(1) as process:
                points, median, mean, memory = process.submit(measure, scene, share).result()
            means.append(mean)
            print(f"| {scene} | {points:,} | {median:.3f} | {mean:.3f} | {memory:.0f} | {mean / means[0]:.1f} |")


if __name__ == "__main__":
    main()
