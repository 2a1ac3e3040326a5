"""A Wrangle, beside the same work in a Kernel node and in Blender's geometry nodes.

    ./with-uv python benchmarks/wrangle.py [--side 1000] [--blender PYTHON]

The input is a grid with `side` points each way. Each time is the median for evaluating the node again after one of its
values has changed, so what depends on the input alone may be kept. `--blender` names a Python that has `bpy`, such as
the one that `tests/blender/make-environment` makes.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time

ROUNDS = 7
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


def medians(*runs):
    """The runs take turns, so that a busy moment slows them alike."""
    times = [[] for _ in runs]
    for turn in range(ROUNDS + 2):
        for run, taken in zip(runs, times, strict=True):
            started = time.perf_counter()
            run(0.5 + 0.01 * turn)
            taken.append(time.perf_counter() - started)
    return [1000 * statistics.median(each[2:]) for each in times]


def in_treadle(name, side):
    import numpy as np

    from treadle_ogn import Engine, Graph
    from treadle_ogn.toolkit import topology_of

    wrangle, kernel, further = CASES[name]
    graph = Graph()
    graph.add("treadle.Grid", "grid", inputs={"size": [2, 2], "dims": [side - 1, side - 1]})
    graph.add("treadle.Sphere", "ball", inputs={"radius": RADIUS, "segments": SEGMENTS, "rings": RINGS})
    graph.add("treadle.Wrangle", "wrangle", inputs={"codeStr": wrangle})
    ports = {"inputs": {"points": "pointf[3][]", "amount": "float", **further}, "outputs": {"points": "pointf[3][]"}}
    graph.add("treadle.Kernel", "kernel", inputs={"codeStr": HEADING + kernel}, ports=ports)
    engine = Engine(graph)
    for node in ("wrangle", "kernel"):
        graph.connect("grid.geometry", f"{node}.geometry")
        if "geometry2" in further:
            graph.connect("ball.geometry", f"{node}.geometry2")
    if "starts" in further:
        for port, table in zip(further, topology_of(engine.evaluate("grid.geometry")).neighbours, strict=True):
            graph.connect(graph.add("treadle.Input", port, inputs={"type": "int[]"}) + ".value", f"kernel.{port}")
            engine.supply(port, table)

    def points(node, amount):
        graph.set(f"{node}.amount", amount)
        return engine.evaluate(f"{node}.geometry")["points"].numpy()

    assert np.allclose(points("wrangle", 0.3), points("kernel", 0.3), atol=1e-5)
    return medians(lambda amount: points("wrangle", amount), lambda amount: points("kernel", amount))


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
        nearest = node("GeometryNodeProximity", {0: target.outputs["Geometry"], 2: raised.outputs[0]})
        moves = {"Position": nearest.outputs["Position"]}
    moved = node("GeometryNodeSetPosition", {"Geometry": node("NodeGroupInput").outputs[0], **moves})
    node("NodeGroupOutput", {0: moved.outputs[0]})
    grid.modifiers.new(name, "NODES").node_group = tree

    def corner(value):
        amount.default_value = value
        return tuple(grid.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.vertices[0].co)

    assert corner(0.1) != corner(0.2) or name == "noise deformer"
    return medians(corner)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--side", type=int, default=1000)
    parser.add_argument("--blender", metavar="PYTHON")
    parser.add_argument("--as-blender", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_blender:
        print(json.dumps({name: in_blender(name, options.side) for name in CASES}), file=sys.stderr)
        return
    theirs = {}
    if options.blender:
        command = [options.blender, __file__, "--as-blender", "--side", str(options.side)]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
        theirs = json.loads(next(line for line in lines if line.startswith("{")))
    print(f"| {options.side**2:,} points, ms | Wrangle | Kernel node | Blender |\n|---|---|---|---|")
    for name in CASES:
        wrangle, kernel = in_treadle(name, options.side)
        print(f"| {name} | {wrangle:.1f} | {kernel:.1f} | {f'{theirs[name]:.0f}' if theirs else ''} |")


if __name__ == "__main__":
    main()
