"""The engine: fusion, the cost of a node, growth with size, and the start of `treadle run`.

Run `python benchmarks/engine.py` on a machine that is doing nothing else.
"""

import itertools
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.resources import files
from pathlib import Path

from treadle_ogn import Engine, Graph

HEAD = "@wp.kernel\ndef compute(inputs: Inputs, outputs: Outputs):\n    i = wp.tid()\n    p = inputs.points[i]\n    "
PORTS = {"inputs": {"points": "pointf[3][]", "time": "float"}, "outputs": {"points": "pointf[3][]"}}
DEFORMERS = [
    "outputs.points[i] = p + wp.vec3(0.01 * inputs.time, 0.2, 0.0)",
    "outputs.points[i] = p * 1.1",
    "outputs.points[i] = wp.quat_rotate(wp.quat_rpy(0.1, inputs.time, 0.0), p)",
    "outputs.points[i] = p + wp.vec3(0.0, 0.05 * wp.sin(8.0 * p[0] + inputs.time), 0.0)",
    "outputs.points[i] = wp.vec3(p[0] + 0.3 * p[1], p[1], p[2])",
    "if p[1] < 0.0:\n        outputs.points[i] = wp.vec3(p[0], -0.5 * p[1], p[2])",
    "outputs.points[i] = wp.lerp(p, wp.normalize(p), 0.25)",
    "outputs.points[i] = wp.cw_mul(p, wp.vec3(1.0 + 0.2 * p[1], 1.0, 1.0 + 0.2 * p[1]))",
    "outputs.points[i] = wp.min(wp.max(p, wp.vec3(-0.9)), wp.vec3(0.9))",
    "outputs.points[i] = p - wp.vec3(0.0, 0.1, 0.01 * inputs.time)",
]


def chain(bodies, points):
    """Kernel nodes in a row, of which the last is `out`. All of them read the time."""
    graph, side, last = Graph(), round(math.sqrt(points)) - 1, "grid"
    graph.add("treadle.Grid", "grid", inputs={"dims": (side, side)})
    graph.add("treadle.Time", "clock")
    for at, body in enumerate(bodies):
        name = f"n{at}" if at < len(bodies) - 1 else "out"
        graph.add("treadle.Kernel", name, ports=PORTS, inputs={"codeStr": HEAD + body, "dimSource": "points"})
        graph.connect(f"{last}.geometry", f"{name}.geometry")
        graph.connect("clock.time", f"{name}.time")
        last = name
    return graph


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def typical(*actions, repeats=15):
    """The median seconds of each action, after three runs to warm up. They take turns."""
    rounds = [list(map(timed, actions)) for _ in range(3 + repeats)]
    return [statistics.median(each) for each in zip(*rounds[3:], strict=True)]


def playing(engine):
    frames = itertools.count(1)
    return lambda: engine.evaluate("out.points", next(frames))


def fusion():
    graph = chain(DEFORMERS, 4_000_000)
    fused, plain = playing(Engine(graph)), playing(Engine(graph, fuse=False))
    quick, slow = typical(fused, plain)
    if fused().numpy().tobytes() != plain().numpy().tobytes():
        sys.exit("the fused and unfused results differ")
    yield "ten deformers on 4M points", f"{quick * 1e3:.1f} ms fused, {slow * 1e3:.1f} ms unfused: {slow / quick:.1f}x"


def node_costs():
    for count in (100, 1000):
        (frame,) = typical(playing(Engine(chain(DEFORMERS[:1] * count, 16))), repeats=300_000 // count)
        yield f"each of {count:,} Kernel nodes that run, on 16 points", f"{frame / count * 1e6:.1f} µs"
    for count in (10, 10_000):
        engine = Engine(chain(DEFORMERS[:1] * count, 16))
        (idle,) = typical(lambda engine=engine: engine.evaluate("out.points", 1), repeats=200)
        yield f"evaluating {count:,} nodes that are current", f"{idle * 1e6:.1f} µs in all"


def actions_on_a_chain(count, folder):
    path = folder / f"{count}.treadle"
    chain(DEFORMERS[:1] * count, 16).save(path)
    graph, values = Graph.load(path), itertools.count(1)
    engine = Engine(graph)

    def edit():
        graph.set("grid.size", (next(values), 1))
        engine.evaluate("out.points")

    return lambda: Graph.load(path), lambda: Engine(graph).evaluate("out.points"), edit


def growth():
    with tempfile.TemporaryDirectory() as folder:
        few, many = (actions_on_a_chain(count, Path(folder)) for count in (1000, 10_000))
        for what, short, long in zip(("load", "first evaluation", "edit and evaluate"), few, many, strict=True):
            yield f"{what}, a chain of 1,000 and of 10,000 nodes", _grown(*typical(short, long, repeats=3))
    graphs = [chain(DEFORMERS, count) for count in (1_000_000, 10_000_000)]
    first = typical(*(lambda graph=graph: Engine(graph).evaluate("out.points") for graph in graphs), repeats=3)
    yield "first evaluation of the deformers, 1M and 10M points", _grown(*first)
    yield "a frame of them", _grown(*typical(*(playing(Engine(graph)) for graph in graphs)))


def _grown(small, large):
    return f"{small * 1e3:,.1f} and {large * 1e3:,.1f} ms: {large / small:.1f}x"


def start_up():
    times, settings = {}, os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # An installed package has its bytecode.
    for name in sorted(each.stem for each in Path(str(files("treadle_data"))).rglob("*.treadle")):
        command = [sys.executable, "-m", "treadle_cli", "run", f"example:{name}", "--frames", "2"]
        (times[name],) = typical(
            partial(subprocess.run, command, env=settings, check=True, capture_output=True), repeats=3
        )
    yield "`treadle run` to frame 2, cached", ", ".join(f"{name} {each:.2f} s" for name, each in times.items())


PARTS = {each.__name__: each for each in (fusion, node_costs, growth, start_up)}

if __name__ == "__main__":
    print("| what | measured |\n|---|---|")
    for part in sys.argv[1:] or PARTS:
        for row in PARTS[part]():
            print("| {} | {} |".format(*row), flush=True)
