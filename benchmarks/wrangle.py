"""A Wrangle, beside the same work in a Kernel node and in Blender's geometry nodes; and how its cost grows.

    ./with-uv python benchmarks/wrangle.py [--side 1000] [--blender PYTHON]

The input is a grid with `side` points each way. The first table has that grid and one with ten times the points, each
in a process of its own. The first run rewrites the text and builds the normals, neighbours or tree, with the machine
code already cached. Memory is the process's peak, less what that was before the grid was made.

In the second, each time is the median for evaluating the node again after one of its values has changed, so what
depends on the input alone may be kept. `--blender` names a Python that has `bpy`; the default is the one that
`tests/blender/make-environment` makes.
"""

import argparse
import json
import math
import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

BPY_ENVIRONMENT = Path(os.environ.get("TREADLE_BPY_ENV") or Path.home() / ".cache" / "treadle-bpy")
MOST_ROUNDS, LEAST_ROUNDS, PATIENCE = 15, 3, 6.0
HEADING = "@wp.kernel\ndef compute(inputs: Inputs, outputs: Outputs):\n    i = wp.tid()\n    p = inputs.points[i]\n"
# name: the Wrangle, the Kernel node, and that one's further ports
CASES = {
    "noise deformer": (
        "P += N * param.amount * noise(4.0 * P)",
        "    outputs.points[i] = p + inputs.normals[i] * inputs.amount * wp.noise(wp.rand_init(0), 4.0 * p)",
        {"normals": "normalf[3][]"},
    ),
    "neighbour blur": (
        "total, around = vec3(), neighbours(geo, index)\nfor j in around:\n    total += geo.P[j]\n"
        "P = lerp(P, total / float(len(around)), param.amount)",
        "    total = wp.vec3()\n    for k in range(inputs.starts[i], inputs.starts[i + 1]):\n"
        "        total += inputs.points[inputs.members[k]]\n"
        "    outputs.points[i] = wp.lerp(p, total / float(inputs.starts[i + 1] - inputs.starts[i]), inputs.amount)",
        {"starts": "int[]", "members": "int[]"},
    ),
    "nearest surface": (
        "P = closest(geo2, P + vec3(0, param.amount, 0)).points",
        "    hit = wp.mesh_query_point_no_sign(inputs.geometry2, p + wp.vec3(0.0, inputs.amount, 0.0), wp.inf)\n"
        "    outputs.points[i] = wp.mesh_eval_position(inputs.geometry2, hit.face, hit.u, hit.v)",
        {"geometry2": "mesh"},
    ),
}
SEGMENTS, RINGS, RADIUS = 128, 64, 0.4


def milliseconds(run, *arguments):
    started = time.perf_counter()
    run(*arguments)
    return 1000 * (time.perf_counter() - started)


def medians(*runs, least=LEAST_ROUNDS):
    """The runs take turns, so that a busy moment slows them alike. Slow ones get fewer rounds."""
    rounds = []
    while len(rounds) < least or (len(rounds) < MOST_ROUNDS and sum(map(sum, rounds)) < 1000 * PATIENCE):
        rounds.append([milliseconds(run, 0.5 + 0.01 * len(rounds)) for run in runs])
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


class Scene:
    """One case, as a node named wrangle and one named kernel."""

    def __init__(self, name, side):
        from treadle_ogn import Engine, Graph

        wrangle, kernel, self.further = CASES[name]
        self.graph = graph = Graph()
        graph.add("treadle.Grid", "grid", inputs={"size": [2, 2], "dims": [side - 1, side - 1]})
        graph.add("treadle.Sphere", "ball", inputs={"radius": RADIUS, "segments": SEGMENTS, "rings": RINGS})
        graph.add("treadle.Wrangle", "wrangle", inputs={"codeStr": wrangle})
        inputs = {"points": "pointf[3][]", "amount": "float", **self.further}
        ports = {"inputs": inputs, "outputs": {"points": "pointf[3][]"}}
        graph.add("treadle.Kernel", "kernel", inputs={"codeStr": HEADING + kernel}, ports=ports)
        for node in ("wrangle", "kernel"):
            graph.connect("grid.geometry", f"{node}.geometry")
            if "geometry2" in self.further:
                graph.connect("ball.geometry", f"{node}.geometry2")
        self.engine = Engine(graph)
        self.grid = self.engine.evaluate("grid.geometry")

    def supply_neighbours(self):
        from treadle_ogn.toolkit import topology_of

        for port, table in zip(self.further, topology_of(self.grid).neighbours, strict=True):
            source = self.graph.add("treadle.Input", port, inputs={"type": "int[]"})
            self.graph.connect(f"{source}.value", f"kernel.{port}")
            self.engine.supply(port, table)

    def points(self, node, amount):
        self.graph.set(f"{node}.amount", amount)
        return self.engine.evaluate(f"{node}.geometry")["points"].numpy()


def in_treadle(name, side):
    import numpy as np

    scene = Scene(name, side)
    if "starts" in scene.further:
        scene.supply_neighbours()
    assert np.allclose(scene.points("wrangle", 0.3), scene.points("kernel", 0.3), atol=1e-5)
    return medians(partial(scene.points, "wrangle"), partial(scene.points, "kernel"))


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def cost(name, side):
    """The first run, a later one, and the memory."""
    Scene(name, 300).points("wrangle", 0.3)
    before, scene = peak_megabytes(), Scene(name, side)
    first = milliseconds(scene.points, "wrangle", 0.49)
    return first, *medians(partial(scene.points, "wrangle"), least=1), peak_megabytes() - before


def in_blender(name, side):
    import bpy

    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.ops.mesh.primitive_uv_sphere_add(segments=SEGMENTS, ring_count=RINGS, radius=RADIUS)
    ball = bpy.context.object
    bpy.ops.mesh.primitive_grid_add(x_subdivisions=side - 1, y_subdivisions=side - 1, size=2, calc_uvs=False)
    grid, tree = bpy.context.object, bpy.data.node_groups.new(name, "GeometryNodeTree")
    for way in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=way, socket_type="NodeSocketGeometry")

    def node(kind, wires=(), **settings):
        made = tree.nodes.new(kind)
        for key, value in settings.items():
            setattr(made, key, value)
        for port, source in dict(wires).items():
            tree.links.new(source, made.inputs[port])
        return made

    amount, place = node("ShaderNodeValue").outputs[0], node("GeometryNodeInputPosition").outputs[0]
    if name == "noise deformer":
        noise = node("ShaderNodeTexNoise")
        noise.inputs["Scale"].default_value, noise.inputs["Detail"].default_value = 4, 0
        height = node("ShaderNodeMath", {0: noise.outputs[0], 1: amount}, operation="MULTIPLY").outputs[0]
        normal = node("GeometryNodeInputNormal").outputs[0]
        moves = {"Offset": node("ShaderNodeVectorMath", {0: normal, 3: height}, operation="SCALE").outputs[0]}
    elif name == "neighbour blur":
        blur = node("GeometryNodeBlurAttribute", {"Value": place, "Weight": amount}, data_type="FLOAT_VECTOR")
        moves = {"Position": blur.outputs[0]}
    else:
        target = node("GeometryNodeObjectInfo")
        target.inputs[0].default_value = ball
        raised = node("ShaderNodeVectorMath", {0: place, 1: node("ShaderNodeCombineXYZ", {2: amount}).outputs[0]})
        nearest = node("GeometryNodeProximity", {0: target.outputs["Geometry"]})
        tree.links.new(raised.outputs[0], next(each for each in nearest.inputs if each.type == "VECTOR"))
        moves = {"Position": nearest.outputs["Position"]}
    moved = node("GeometryNodeSetPosition", {"Geometry": node("NodeGroupInput").outputs[0], **moves})
    node("NodeGroupOutput", {0: moved.outputs[0]})
    grid.modifiers.new(name, "NODES").node_group = tree

    def corner(value):
        amount.default_value = value
        return tuple(grid.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.vertices[0].co)

    first = corner(0.1)
    (taken,) = medians(corner)
    last = tuple(grid.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.vertices[0].co)
    assert first != last or name == "noise deformer"
    return taken


def in_child(program, *arguments):
    """What this script reports from another process."""
    done = subprocess.run([program, __file__, *map(str, arguments)], capture_output=True, text=True, check=False)
    if not (lines := [line for line in done.stdout.splitlines() if line.startswith("{")]):
        sys.exit(f"{program} failed:\n{done.stderr}")
    return json.loads(lines[0])


def compare(side, blender):
    theirs = in_child(blender, "--as-blender", "--side", side) if blender else {}
    print(f"\n| {side**2:,} points, ms | Wrangle | Kernel node | Blender {theirs.get('version', '')} | times as fast |")
    print("|---|---|---|---|---|")
    for name in CASES:
        wrangle, kernel = in_treadle(name, side)
        peer = f"{theirs[name]:.0f} | {theirs[name] / wrangle:.1f}" if theirs else "|"
        print(f"| {name} | {wrangle:.1f} | {kernel:.1f} | {peer} |", flush=True)


def grow(side):
    sides = side, round(side * math.sqrt(10))
    print(f"| {sides[0] ** 2:,} and {sides[1] ** 2:,} points | first run, ms | again, ms | memory, MB |")
    print("|---|---|---|---|")
    for name in CASES:
        costs = [in_child(sys.executable, "--cost-of", name, "--side", each)[name] for each in sides]
        cells = [f"{few:,.0f} and {many:,.0f} ({many / max(few, 1e-3):.1f}x)" for few, many in zip(*costs, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--side", type=int, default=1000)
    parser.add_argument("--blender", metavar="PYTHON", default=shutil.which("python", path=BPY_ENVIRONMENT / "bin"))
    parser.add_argument("--as-blender", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--cost-of", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_blender:
        import bpy

        times = {name: in_blender(name, options.side) for name in CASES}
        print("\n" + json.dumps(times | {"version": bpy.app.version_string}), flush=True)
    elif options.cost_of:
        print(json.dumps({options.cost_of: cost(options.cost_of, options.side)}))
    else:
        grow(options.side)  # First, since a child's peak starts as the size of its parent.
        compare(options.side, options.blender)


if __name__ == "__main__":
    main()
