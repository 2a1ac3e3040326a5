import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import treadle as wp
import treadle_ogn
from treadle_ogn import Engine, Graph, NodeError, Registry, run_definition_tests

DOCS = Path(__file__).resolve().parents[2] / "docs"
BUILT_IN = [node_type for name, node_type in Registry.default().items() if name.startswith("treadle.")]


@pytest.mark.parametrize("node_type", [each for each in BUILT_IN if "tests" in each.raw], ids=lambda each: each.name)
def test_the_tests_in_each_definition(node_type):
    assert run_definition_tests(node_type) > 0


def test_every_library_type_has_tests():
    assert [each.name for each in BUILT_IN if "library" in each.path.parts[-3:] and not each.raw.get("tests")] == []


def test_every_built_in_type_loads_and_is_documented():
    assert Registry.default().errors == []
    for node_type in BUILT_IN:
        ports = [*node_type.inputs.values(), *node_type.outputs.values()]
        assert all(each.description for each in (node_type, *ports))


def test_the_node_reference_is_current():
    reference = runpy.run_path(str(DOCS / "make_node_reference.py"))["reference"]()
    assert (DOCS / "nodes.md").read_text(encoding="utf-8") == reference, "run python docs/make_node_reference.py"


def test_the_api_reference_is_complete_and_its_example_runs():
    text = (DOCS / "graph-api.md").read_text()
    assert [name for name in treadle_ogn.__all__ if f"`{name}" not in text] == []
    members = [name for kind in (Graph, Engine) for name in dir(kind) if not name.startswith("_")]
    assert [name for name in members if not re.search(rf"[`. ]{name}[`(]", text)] == []
    exec(re.search(r"```python\n(.*?)```", text, re.S)[1], {})


def test_time_follows_the_frame_and_the_rate():
    graph = Graph()
    graph.add("treadle.Time", "clock")
    graph.set_timeline(start=10, fps=50)
    engine = Engine(graph)
    assert engine.evaluate("clock.frame") == 10
    assert (engine.evaluate("clock.time", 12.5), engine.evaluate("clock.deltaSeconds")) == (0.25, 0.02)


def test_a_grid_covers_its_area_once_and_faces_up():
    graph = Graph()
    graph.add("treadle.Grid", inputs={"size": [3, 2], "dims": [5, 7], "center": [1, 2, 3]})
    mesh = Engine(graph).evaluate("grid.geometry")
    points = mesh["points"].numpy()
    quads = points[mesh["faceVertexIndices"].numpy().reshape(-1, 4)]
    areas = np.cross(quads[:, 2] - quads[:, 0], quads[:, 3] - quads[:, 1]) / 2
    np.testing.assert_allclose(areas, np.tile([0, 6 / 35, 0], (35, 1)), atol=1e-6)
    np.testing.assert_allclose([points.min(0), points.max(0)], [[-0.5, 2, 2], [2.5, 2, 4]])
    assert len(np.unique(quads.mean(1), axis=0)) == mesh.count("face") == 35
    assert (mesh["faceVertexCounts"].numpy() == 4).all()
    assert (mesh["normals"].numpy() == (0, 1, 0)).all()


def test_a_grid_refuses_a_wired_count_below_one():
    graph = Graph()
    graph.add("treadle.Constant", inputs={"type": "int[2]", "value": [3, -1]})
    graph.add("treadle.Grid")
    graph.connect("constant.value", "grid.dims")
    with pytest.raises(NodeError, match=r"inputs\.dims: .* 3 by -1"):
        Engine(graph).evaluate("grid.geometry")


@pytest.fixture
def graph():
    graph = Graph()
    graph.add("treadle.Grid", inputs={"dims": [2, 1]})
    graph.add("treadle.GetAttribute", "get", inputs={"name": "normals"})
    graph.add("treadle.SetAttribute", "set", inputs={"name": "new"})
    graph.connect("grid.geometry", "get.geometry")
    graph.connect("grid.geometry", "set.geometry")
    return graph


def test_attributes_move_without_copies(graph):
    graph.connect("get.value", "set.value")
    engine = Engine(graph)
    before, after = engine.evaluate("grid.geometry"), engine.evaluate("set.geometry")
    assert after["new"] is before["normals"]
    assert all(after[name] is before[name] for name in before)
    graph.set("set.domain", "face")
    with pytest.raises(NodeError, match="node 'set': 'new' has 6 elements, but the geometry has 2 faces"):
        engine.evaluate("set.geometry")
    graph.set("get.name", "normal")
    with pytest.raises(NodeError, match=r"node 'get': .*\n.*did you mean 'normals'"):
        engine.evaluate("set.geometry")


@pytest.mark.parametrize(
    ("value", "domain", "dtype", "count"),
    [
        (0.5, "point", wp.float32, 6),
        (3, "face", wp.int32, 2),
        (2**40, "face", wp.int64, 2),
        (True, "corner", wp.bool, 8),
        ([1.0, 2.0], "whole", wp.vec2, 1),
        (np.eye(4), "whole", wp.mat44d, 1),
    ],
)
def test_one_value_fills_a_domain(graph, value, domain, dtype, count):
    graph.set("set.value", value)
    graph.set("set.domain", domain)
    array = Engine(graph).evaluate("set.geometry")["new"]
    assert array.dtype is dtype
    np.testing.assert_array_equal(array.numpy(), [value] * count)


@pytest.mark.parametrize("value", [[1, 2, 3, 4, 5], [[1], 2], None])
def test_a_value_that_is_no_attribute_is_refused(graph, value):
    if value is not None:
        graph.set("set.value", value)
    with pytest.raises(NodeError, match=r"inputs\.value"):
        Engine(graph).evaluate("set.geometry")


@pytest.mark.parametrize(("typed", "label"), [("fuse", "Weld"), ("merge by d", "Weld"), ("curve to mesh", "Sweep")])
def test_a_node_is_found_by_its_name_in_other_programs(typed, label):
    from treadle_ui.canvas.fuzzy import search_score

    assert max(BUILT_IN, key=lambda each: search_score(typed, each.label, "", each.tags) or -1e9).label == label
