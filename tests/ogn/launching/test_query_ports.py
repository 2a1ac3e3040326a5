import numpy as np
import pytest

import treadle as wp
from treadle_ogn import Bundle, Engine, Graph, NodeError

CLOSEST = """
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    if inputs.collider != wp.uint64(0):
        hit = wp.mesh_query_point_no_sign(inputs.collider, inputs.points[i], 100.0)
        outputs.points[i] = wp.mesh_eval_position(inputs.collider, hit.face, hit.u, hit.v)
"""
NEIGHBOURS = """
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    for j in wp.hash_grid_query(inputs.near, inputs.points[i], inputs.reach):
        if wp.length(inputs.points[j] - inputs.points[i]) < inputs.reach:
            outputs.count[i] += 1
"""
POINTS = np.random.default_rng(1).uniform(-1, 1, (200, 3)).astype(np.float32)


def add_kernel(graph, name, code, inputs, outputs):
    ports = {"inputs": {"points": "pointf[3][]", **inputs}, "outputs": outputs}
    graph.add("treadle.Kernel", name, inputs={"codeStr": code, "dimSource": "points"}, ports=ports)
    graph.connect("cloud.geometry", f"{name}.geometry")


@pytest.fixture
def engine():
    graph = Graph()
    graph.add("treadle.HostInput", "cloud")
    graph.add("treadle.HostInput", "body")
    graph.add("treadle.Grid", "sheet", inputs={"dims": [5, 7]})
    graph.connect("sheet.geometry", "body.default")
    for name in ("snap", "twin"):
        add_kernel(graph, name, CLOSEST, {"collider": "mesh"}, {"points": "pointf[3][]"})
        graph.connect("body.geometry", f"{name}.collider")
    engine = Engine(graph)
    engine.supply("cloud", Bundle({"points": POINTS}))
    return engine


def test_a_mesh_is_built_once_and_refitted_when_only_points_move(engine, monkeypatch):
    calls = []

    def counting(original):
        def counted(*arguments, **named):
            earlier = calls.copy()
            original(*arguments, **named)
            calls[:] = [*earlier, original.__name__]  # Without those that it makes itself.

        return counted

    for method in ("__init__", "refit"):
        monkeypatch.setattr(wp.Mesh, method, counting(getattr(wp.Mesh, method)))
    engine.graph.set_keyframes("sheet.center", [(1, (0, 1, 0)), (3, (0, 3, 0))])
    for frame in (1, 2, 3):
        expected = np.clip(POINTS, (-0.5, frame, -0.5), (0.5, frame, 0.5))
        for name in ("snap", "twin"):
            np.testing.assert_allclose(engine.evaluate(f"{name}.points", frame).numpy(), expected, atol=2e-3)
        assert calls == ["__init__" if frame == 1 else "refit"]
        calls.clear()
    engine.graph.set("sheet.dims", [7, 5])
    engine.run(frame=3)
    assert calls == ["__init__"]


def test_a_refitted_mesh_gives_the_bits_of_a_new_one(engine):
    sheet = engine.evaluate("sheet.geometry")

    def crumpled(frame):
        noise = np.random.default_rng(frame).normal(0, 0.2, (sheet.count("point"), 3)).astype(np.float32)
        return sheet.with_attribute("points", sheet["points"].numpy() + noise)

    jumper = Engine(engine.graph)
    jumper.supply("cloud", Bundle({"points": POINTS}))
    for each in (engine, jumper):
        each.supply("body", crumpled)
    played = [engine.evaluate("snap.points", frame).numpy().tobytes() for frame in (1, 2, 3)]
    assert jumper.evaluate("snap.points", 3).numpy().tobytes() == played[-1]


def test_bad_and_empty_meshes(engine):
    for indices, counts, message in (
        ([0, 1, 900], [3], "uses point 900"),
        ([0, 1, 2], [4], "4 corners, but there are 3 indices"),
    ):
        engine.supply("body", Bundle({"points": POINTS, "faceVertexIndices": indices, "faceVertexCounts": counts}))
        with pytest.raises(NodeError, match=f"inputs.collider.*{message}"):
            engine.evaluate("snap.points")
    engine.supply("body", Bundle())
    with pytest.raises(NodeError, match="no faces"):
        engine.evaluate("snap.points")
    engine.graph.change_port("snap", "inputs", "collider", optional=True)
    np.testing.assert_array_equal(engine.evaluate("snap.points").numpy(), POINTS)


def test_a_grid_finds_what_brute_force_does(engine):
    graph = engine.graph
    add_kernel(graph, "near", NEIGHBOURS, {"near": {"type": "hashGrid", "size": "reach"}, "reach": "float"}, {})
    graph.add_port("near", "outputs", "count", "int[]")
    assert Graph.from_text(graph.to_text()).node("near") == graph.node("near")
    with pytest.raises(NodeError, match="cell size"):
        engine.evaluate("near.count")
    for reach, points in ((0.3, POINTS), (0.5, POINTS), (0.5, POINTS[:90] * 2)):
        graph.set("near.reach", reach)
        engine.supply("cloud", Bundle({"points": points}))
        expected = (np.linalg.norm(points[:, None] - points, axis=2) < reach).sum(axis=1)
        np.testing.assert_array_equal(engine.evaluate("near.count").numpy(), expected)


def test_a_missing_volume_travels_as_far_as_the_node_that_needs_it():
    graph = Graph()
    graph.add("treadle.Input", "fog", inputs={"type": "volume"})
    graph.add("treadle.Kernel", "use", ports={"inputs": {"fog": "volume"}})
    graph.connect("fog.value", "use.fog")
    (error,) = Engine(graph).run()
    assert (error.node, error.message) == ("use", "there is no volume")
    assert "takes bundle" in graph.wire_refusal("fog.value", "use.geometry")
    graph.change_port("use", "inputs", "fog", optional=True)
    assert Engine(graph).run() == []


def test_a_kernel_node_cannot_change_the_volume_on_its_wire():
    code = "@wp.kernel\ndef compute(inputs: Inputs, outputs: Outputs):\n    wp.volume_store(inputs.fog, 0, 0, 0, 1.0)"
    graph = Graph()
    graph.add("treadle.Kernel", "use", inputs={"codeStr": code}, ports={"inputs": {"fog": "volume"}})
    (error,) = Engine(graph).check()
    assert (error.message, error.cause.span.line) == ("an input volume is read-only", 3)


def test_a_refit_follows_what_the_kernel_does_and_not_its_words(engine, monkeypatch):
    built, build = [], wp.Mesh.__init__
    monkeypatch.setattr(wp.Mesh, "__init__", lambda *given, **named: built.append(build(*given, **named)))
    graph = engine.graph
    graph.set_keyframes("sheet.center", [(1, (0, 1, 0)), (9, (0, 9, 0))])
    boxes = "    for face in find(inputs.collider, wp.vec3(-9.0), wp.vec3(9.0)):\n        outputs.points[i][0] += 1.0\n"
    for code, count in ((CLOSEST + "# unwinding", 0), (f"find = wp.mesh_query_aabb{CLOSEST}{boxes}", 2), (CLOSEST, 0)):
        graph.set("snap.codeStr", code)
        engine.evaluate("snap.points", 1)
        built.clear()
        assert [engine.run(["snap"], frame) for frame in (2, 3)] == [[], []]
        assert len(built) == count


def test_winding_numbers_are_there_for_a_node_that_shares_its_mesh(engine):
    graph = engine.graph
    graph.add("treadle.Box", "box", inputs={"size": [1, 1, 1]})
    graph.connect("box.geometry", "body.default")
    query = "wp.mesh_query_point_sign_winding_number(inputs.collider, inputs.points[i], 9.0, 2.0, 1.5)"
    code = f"{CLOSEST.split('    if')[0]}    outputs.points[i] = wp.vec3({query}.sign)"
    graph.set("twin.codeStr", code)
    engine.evaluate("snap.points")
    # No winding number is above 1.5, but a mesh that has none is signed by rays, which find points inside.
    assert (abs(POINTS).max(axis=1) < 0.5).any() and (engine.evaluate("twin.points").numpy() == 1).all()
