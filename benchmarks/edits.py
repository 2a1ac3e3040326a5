"""The time from a change of kernel code to the new result, on 36,000 points. No edit is in any cache."""

import importlib.util
import itertools
import os
import tempfile
from pathlib import Path

import numpy as np

POINTS = np.random.default_rng(7).uniform(-0.1, 0.1, (36_000, 3)).astype(np.float32)
CODE = """
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    p = inputs.points[i]
    lift = inputs.height * wp.sin({frequency}.0 * p[0] + inputs.time)
    outputs.points[i] = p + wp.vec3(0.0, lift, 0.0)
    outputs.heat[i] = wp.abs(lift)
    wp.atomic_add(outputs.total, 0, wp.abs(lift))
"""
GRAPH = """
format = 1
[nodes.mesh]
type = "treadle.ReadGeometry"
inputs = { path = "points.obj" }
[nodes.ripple]
type = "treadle.Kernel"
wires = { geometry = "mesh.geometry" }
inputs = { dimSource = "points", height = 0.01, time = 0.5 }
ports.inputs = { points = "pointf[3][]", time = "float", height = "float" }
ports.outputs = { points = "pointf[3][]", total = "float", heat = { type = "float[]", size = "launch" } }
"""
WARP_STRUCTS = """
import warp as wp
wp.set_module_options({"enable_backward": False})
@wp.struct
class Inputs:
    points: wp.array(dtype=wp.vec3)
    time: float
    height: float
@wp.struct
class Outputs:
    points: wp.array(dtype=wp.vec3)
    total: wp.array(dtype=float)
    heat: wp.array(dtype=float)
"""


def through_the_engine(folder):
    from treadle_ogn import Engine, Graph

    (folder / "points.obj").write_text("".join(f"v {x:.9g} {y:.9g} {z:.9g}\n" for x, y, z in POINTS))
    (folder / "ripple.treadle").write_text(GRAPH)
    graph = Graph.load(folder / "ripple.treadle")
    engine = Engine(graph, device="cpu")

    def evaluate(code):
        graph.set("ripple.codeStr", code)
        return engine.evaluate("ripple.points", frame=1).numpy()

    return evaluate


def through_warp(folder):
    """As its own Kernel node does it: the code becomes a module, here without gradients so that it builds sooner."""
    import warp as wp

    points, numbers = wp.array(POINTS, dtype=wp.vec3, device="cpu"), itertools.count()

    def evaluate(code):
        path = folder / f"edit{next(numbers)}.py"
        path.write_text(WARP_STRUCTS + code)
        specification = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(specification)
        specification.loader.exec_module(module)
        inputs, outputs = module.Inputs(), module.Outputs()
        inputs.points, inputs.time, inputs.height = points, 0.5, 0.01
        outputs.points = wp.empty_like(points)
        outputs.total, outputs.heat = (wp.zeros(size, dtype=float, device="cpu") for size in (1, len(points)))
        wp.launch(module.compute, dim=len(points), inputs=[inputs, outputs], device="cpu")
        return outputs.points.numpy()

    return evaluate


def edit():
    folder, frequencies, results = tempfile.TemporaryDirectory(), itertools.count(80), []
    evaluate = {"treadle": through_the_engine, "warp": through_warp}[os.environ["KERNEL_LIBRARY"]](Path(folder.name))

    def step():
        results[:] = [evaluate(CODE.format(frequency=next(frequencies))), folder]

    return step, lambda: results[0]
