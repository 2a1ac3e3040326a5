"""A graph works in metres with Y up, and near an origin."""

import numpy as np
import pytest
from pxr import Usd, UsdGeom

import treadle as wp
from treadle_nodes.formats import load, save
from treadle_ogn import Bundle, Engine, Graph
from treadle_ogn.toolkit import Instances, composed, converted, realized, to_graph_space

STAGE = '#usda 1.0\n(\nmetersPerUnit = 0.01\nupAxis = "Z"\n)\ndef Points "P" {\npoint3f[] points = [(0, 200, 100)]\n}\n'
GRAPH = """format = {}
[nodes]
read = {{ type = "treadle.ReadGeometry", inputs = {{ path = "cm.usda" }} }}
host = {{ type = "treadle.HostInput", inputs = {{ path = "cm.usda" }} }}
prims = {{ type = "treadle.ReadPrims", inputs = {{ path = "cm.usda", prims = ["/P"] }} }}
[nodes.write]
type = "treadle.WriteGeometry"
inputs = {{ path = "out.usda", up = "Z", metersPerUnit = 0.01 }}
wires = {{ geometry = "read.geometry" }}
[nodes.over]
type = "treadle.WritePrims"
inputs = {{ path = "cm.usda", prims = ["/P"], layer = "over.usda" }}
wires = {{ geometry = "prims.geometry" }}
"""
SURVEY = np.array([[512345.61, 5432109.11, 300], [512345.62, 5432109.21, 300], [512345.63, 5432109.24, 301]])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("version", "point"), [(1, [0, 200, 100]), (2, [0, 1, -2])])
def test_new_graphs_convert_and_stored_ones_keep_their_results(version, point, tmp_path):
    (tmp_path / "cm.usda").write_text(STAGE)
    saved = Graph.from_text(GRAPH.format(version)).to_text()
    assert saved.startswith("format = 2")
    engine = Engine(Graph.from_text(saved))
    assert engine.run() == []
    for name in ("read", "host", "prims"):
        np.testing.assert_allclose(engine.evaluate(f"{name}.geometry")["points"].numpy(), [point])
    for name in ("out.usda", "over.usda"):
        np.testing.assert_allclose(load(name, frame=1, convert=False)["points"].numpy(), [[0, 200, 100]])


def test_a_change_of_space_restates_turns_and_scales_so_that_copies_stay_right():
    random, change = np.random.default_rng(0), to_graph_space("Z", 0.01)
    places, turns, scales, corners = (random.normal(size=(2, size)).astype("f") for size in (3, 4, 3, 3))
    spots = Bundle({"points": places, "orientations": turns, "scales": scales})

    def copies(model, spots):
        return Bundle(instances=[Instances(model, composed(*(spots[name].numpy() for name in spots)))])

    model = Bundle({"points": corners})
    expected = realized(copies(model, spots))["points"].numpy() @ change[:3, :3].T
    for found in (converted(copies(model, spots), change), copies(converted(model, change), converted(spots, change))):
        np.testing.assert_allclose(realized(found)["points"].numpy(), expected, atol=1e-7)


def world(geometry):
    return geometry["points"].numpy() + geometry["origin"].numpy()


@pytest.mark.parametrize("name", ["b.ply", "b.obj", "b.usda", "b.usdc"])
def test_survey_coordinates_keep_their_millimetres_through_merge_and_the_writers(name):
    graph = Graph()
    graph.add("treadle.Merge", "both")
    for port, points in (("geometry", SURVEY), ("geometry2", SURVEY + 900)):
        np.savetxt(f"{port}.obj", points, "v %.3f %.3f %.3f")
        graph.connect(graph.add("treadle.ReadGeometry", inputs={"path": f"{port}.obj"}) + ".geometry", f"both.{port}")
    save(name, Engine(graph).evaluate("both.geometry"))
    np.testing.assert_allclose(world(load(name)), [*SURVEY, *(SURVEY + 900)], atol=2e-4, rtol=0)
    assert "origin" not in load(name, convert=False)
    if "usd" in name:
        stage = Usd.Stage.Open(name)
        cloud = UsdGeom.Points(stage.GetDefaultPrim())
        first = np.array(cloud.GetPointsAttr().Get()[0]) + np.array(cloud.ComputeLocalToWorldTransform(1))[3, :3]
        np.testing.assert_allclose(first, SURVEY[0], atol=2e-4, rtol=0)


def test_a_volume_is_written_at_its_origin():
    volume = wp.Volume.load_from_numpy(np.ones((1, 1, 1), np.float32), (1, 0, 0))
    origin = wp.array([[512000.0, 0, 0]], dtype=wp.vec3d)
    save("a.vdb", Bundle({"origin": origin}, {"origin": "whole"}, volumes={"heat": volume}))
    assert tuple(load("a.vdb").volumes["heat"].get_grid_info().translation) == (512001, 0, 0)


@pytest.mark.parametrize("kind", ["CopyToPoints", "Instance"])
def test_copies_on_a_survey_are_written_where_it_is(kind):
    np.savetxt("a.obj", SURVEY, "v %.3f %.3f %.3f")
    graph = Graph()
    graph.add(f"treadle.{kind}", "copies")
    graph.connect(graph.add("treadle.ReadGeometry", inputs={"path": "a.obj"}) + ".geometry", "copies.target")
    graph.connect(graph.add("treadle.Box") + ".geometry", "copies.geometry")
    save("b.ply", Engine(graph).evaluate("copies.geometry"))
    np.testing.assert_allclose(world(load("b.ply")).reshape(3, -1, 3).mean(axis=1), SURVEY, atol=2e-4, rtol=0)


@pytest.mark.parametrize("solver", ["Particles", "Cloth"])
def test_a_collider_with_another_origin_is_met_where_it_is(solver, tmp_path):
    """The two files lie either side of the place where the origin changes."""
    for name, half, x, y in (("sheet", 0.1, 500_499.5, 1.1), ("table", 2, 500_500.5, 1)):
        corners = "".join(f"v {x + a * half} {y} {b * half}\n" for a, b in ((-1, -1), (-1, 1), (1, 1), (1, -1)))
        (tmp_path / f"{name}.obj").write_text(corners + "f 1 2 3 4\n")
    text = f"""format = 2
        nodes.sheet = {{ type = "treadle.ReadGeometry", inputs.path = "sheet.obj" }}
        nodes.table = {{ type = "treadle.ReadGeometry", inputs.path = "table.obj" }}
        nodes.begin = {{ type = "treadle.SimulationBegin", wires.geometry = "sheet.geometry" }}
        nodes.step.type = "treadle.{solver}"
        nodes.step.wires = {{ geometry = "begin.geometry", collider = "table.geometry" }}
        nodes.out.type = "treadle.SimulationEnd"
        nodes.out.wires = {{ zone = "begin.zone", geometry = "step.geometry" }}"""
    engine = Engine(Graph.from_text(text, path=tmp_path / "a.treadle"))
    origins = [engine.evaluate(f"{name}.geometry")["origin"].numpy()[0, 0] for name in ("sheet", "table")]
    assert origins == [500_000, 501_000]
    np.testing.assert_allclose(
        engine.evaluate("out.geometry", 12)["points"].numpy()[:, :2].mean(0), [499.5, 1.03], atol=0.04
    )
