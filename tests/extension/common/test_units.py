"""The up axis and the unit of results."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pxr import Usd, UsdGeom

from treadle_nodes.formats import FileError, save

POINTS = [(0, 0, 0), (1, 0, 0), (0, 0.5, 3)]
READ = 'nodes.{} = {{ type = "treadle.ReadGeometry", inputs = {{ path = "{}" }} }}\n'


def write_stage(name, up=None, unit=None, points=POINTS):
    stage = Usd.Stage.CreateInMemory()
    mesh = UsdGeom.Mesh.Define(stage, "/Mesh")
    mesh.CreatePointsAttr(points), mesh.CreateFaceVertexCountsAttr([3]), mesh.CreateFaceVertexIndicesAttr([0, 1, 2])
    if up:
        UsdGeom.SetStageUpAxis(stage, up), UsdGeom.SetStageMetersPerUnit(stage, unit)
    stage.GetRootLayer().Export(name)
    graph = Path(name).with_suffix(".treadle")
    graph.write_text("format = 1\ntimeline = { end = 2 }\n" + READ.format("out", name))
    return graph


def declared(path):
    stage = Usd.Stage.Open(str(Path(path).absolute()))
    stage.Reload()
    np.testing.assert_array_equal(UsdGeom.Mesh(stage.GetDefaultPrim()).GetPointsAttr().Get(1), POINTS)
    return UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("source", "flags", "expected"),
    [
        (("a.usda",), [], ("Y", 1)),
        (("a.usda", "Z", 0.01), [], ("Z", 0.01)),
        (("a.usdc", "Z", 0.01), ["--up", "y"], ("Y", 0.01)),
        (("a.usda",), ["--up", "Z", "--meters-per-unit", "0.3048"], ("Z", 0.3048)),
    ],
)
def test_results_declare_the_space_of_what_was_read(source, flags, expected, treadle):
    graph = write_stage(*source)
    assert treadle("run", graph, "--save", "out.geometry=out.usda", *flags).stderr == ""
    assert treadle("bake", graph, *flags).returncode == 0
    assert declared("out.usda") == declared("a.bake/geometry.usdc") == expected


def test_a_bake_is_declared_anew_without_baking_and_passes_its_space_on(treadle):
    graph = write_stage("a.usda")
    treadle("bake", graph)
    assert "2 were there already" in treadle("bake", graph, "--up", "Z").stdout
    assert "frames 1-3" in treadle("bake", graph, "--frames", 3).stdout
    graph.write_text("format = 1\n" + READ.format("out", "a.bake").replace("ReadGeometry", "ReadBake"))
    treadle("run", graph, "--frames", 1, "--save", "out.geometry=out.usdc")
    assert declared("a.bake/geometry.usdc") == declared("out.usdc") == ("Z", 1)


def test_stages_that_differ_are_a_warning(treadle):
    write_stage("b.usda", "Y", 0.01)
    graph = write_stage("a.usda", "Z", 0.01)
    graph.write_text(graph.read_text() + READ.format("other", "b.usda"))
    assert "unless you give --up" in treadle("run", graph, "--save", "out.geometry=out.usda").stderr
    assert declared("out.usda") == ("Y", 0.01)


def test_pictures_and_wedges_of_a_z_up_graph_stand_upright(treadle):
    turned = [(x, z, -y) for x, y, z in POINTS]
    for graph in (write_stage("z.usda", "Z", 1), write_stage("y.usda", "Y", 1, turned)):
        assert treadle("run", graph, "--save", f"out.geometry={graph.stem}#.png").returncode == 0
        assert treadle("wedge", graph, "--vary", "out.primPath=/Mesh", "--workers", 0).returncode == 0
    for name in ("{}2.png", "{}.wedge/0001/preview.png"):
        np.testing.assert_array_equal(Image.open(name.format("z")), Image.open(name.format("y")))
    assert declared("z.wedge/0001/geometry.usdc") == ("Z", 1)


def test_a_bad_space_is_refused(failure):
    for flag, value in (("--up", "X"), ("--meters-per-unit", 0), ("--meters-per-unit", "nan")):
        assert flag in failure("run", "example:ripple", "--save", "out.geometry=a.usda", flag, value)
    with pytest.raises(FileError, match="up axis"):
        save("a.usda", np.zeros((1, 3), np.float32), up="X")
