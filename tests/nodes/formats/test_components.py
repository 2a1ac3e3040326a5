"""No writer drops a component without a word. USD's own library judges what is written."""

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pxr import Usd, UsdGeom

from treadle_nodes.formats import FrameWriter, load, save
from treadle_ogn import Bundle, Engine, Graph
from treadle_ogn.toolkit import Instances, composed, realized, unflatten

PARTS = Path(__file__).parents[2] / "fixtures" / "format2" / "parts"
LEAF = Bundle({"points": np.eye(3, dtype=np.float32), "faceVertexIndices": np.int32([0, 1, 2])})


@pytest.fixture(scope="module")
def everything():
    runpy.run_path(str(PARTS / "Parts.py"))["compute"](None, outputs := SimpleNamespace(), None)
    return outputs.geometry


def saved(path, geometry):
    save(path, geometry, warn=(warnings := []).append)
    return warnings


def mesh_points(prim, time):
    """Those of every mesh at or below a prim, through all instancers."""
    if instancer := UsdGeom.PointInstancer(prim):
        (model,) = instancer.GetPrototypesRel().GetTargets()
        points = mesh_points(prim.GetStage().GetPrimAtPath(model), time)
        matrices = instancer.ComputeInstanceTransformsAtTime(time, time) if instancer.GetInstanceCount(time) else []
        return [each.Transform(point) for each in matrices for point in points]
    own = UsdGeom.Mesh(prim).GetPointsAttr().Get(time) if prim.IsA(UsdGeom.Mesh) else None
    return [*(own or ()), *(point for child in prim.GetChildren() for point in mesh_points(child, time))]


@pytest.mark.parametrize("suffix", [".usda", ".usdc"])
def test_usd_holds_curves_nested_instances_and_strings(everything, tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    assert saved(path, everything) == []
    stage = Usd.Stage.Open(str(path))
    root = stage.GetDefaultPrim()
    assert {each.GetTypeName() for each in root.GetChildren()} == {"Mesh", "BasisCurves", "PointInstancer", "Volume"}
    curves = UsdGeom.BasisCurves(root.GetChild("Curves"))
    assert (curves.GetTypeAttr().Get(), list(curves.GetCurveVertexCountsAttr().Get())) == ("linear", [3, 2])
    np.testing.assert_array_equal(curves.GetPointsAttr().Get(), everything["points"].numpy()[3:])
    for prim, name, values, interpolation in (
        ("Curves", "age", [1.5, 2.5], "uniform"),
        ("Surface", "material", ['=café "oak"'], "uniform"),
        ("Instances1", "name", ["first", "second"], "vertex"),
    ):
        primvar = UsdGeom.PrimvarsAPI(root.GetChild(prim)).GetPrimvar(name)
        assert (list(primvar.Get()), primvar.GetInterpolation()) == (values, interpolation)
    expected = np.delete(realized(everything)["points"].numpy(), np.s_[3:8], axis=0)
    assert sorted(map(tuple, mesh_points(root, 1))) == sorted(map(tuple, expected.tolist()))


@pytest.mark.parametrize("suffix", [".usda", ".usdc"])
def test_usd_instances_turn_mirror_shear_come_and_go(tmp_path, suffix):
    random = np.random.default_rng(0)
    sizes = random.uniform(0.5, 2, (5, 3)) * [[1, 1, 1], [-1, 1, 1], [1, 1, 0], [1, -1, -1], [0, 0, 0]]
    turned = composed(random.normal(size=(5, 3)), random.normal(size=(5, 4)), sizes)
    sheared = turned @ turned[0]
    frames = [LEAF, *(Bundle(instances=[Instances(LEAF, each)]) for each in (turned, sheared, turned[:2])), LEAF]
    with FrameWriter(path := tmp_path / f"a{suffix}") as writer:
        for frame, geometry in enumerate(frames):
            writer.write(geometry, frame)
    stage = Usd.Stage.Open(str(path))
    for frame, geometry in enumerate(frames):
        found = np.array(mesh_points(stage.GetDefaultPrim(), frame))
        np.testing.assert_allclose(found, realized(geometry)["points"].numpy(), atol=1e-5)


def test_a_write_node_gathers_components_over_several_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_NODE_PATH", str(PARTS))
    monkeypatch.chdir(tmp_path)
    graph = Graph()
    graph.add("treadle.WriteGeometry", "write", inputs={"path": "a.usdc"})
    graph.connect(graph.add("parts.Parts") + ".geometry", "write.geometry")
    assert [Engine(graph).run(frame=frame) for frame in (1, 2)] == [[], []]
    assert repr(load("a.usdc", frame=1)) == repr(load("a.usdc", frame=2))
    assert list(load("a.usdc", frame=1).volumes) == ["density"]
    stage = Usd.Stage.Open("a.usdc")
    assert len(mesh_points(stage.GetDefaultPrim(), 2)) == 15


def test_obj_has_lines_and_real_copies(everything, tmp_path):
    path = tmp_path / "a.obj"
    assert saved(path, everything) == ["OBJ cannot hold volumes, so these are left out: density"]
    lines = path.read_text().splitlines()
    assert [line for line in lines if line.startswith("l ")] == ["l 4 5 6", "l 7 8"]
    assert sum(line.startswith("f ") for line in lines) == 5
    assert "v 20 1 2" in lines


def test_ply_says_what_it_leaves_out(everything, tmp_path):
    warnings = " ".join(saved(path := tmp_path / "a.ply", everything))
    assert all(word in warnings for word in ("volumes", "curves", "'material'", "'name'"))
    assert (load(path).count("point"), load(path).count("face")) == (20, 5)


def test_npz_holds_everything(everything, tmp_path):
    path = tmp_path / "a.npz"
    assert saved(path, everything) == []
    with np.load(path) as archive:
        back = unflatten(json.loads(str(archive["layout"])), archive)
    assert (repr(back), back.strings("material").tolist()) == (repr(everything), ['=café "oak"'])
    saved(path, everything.with_components((), {}))
    with np.load(path) as archive:
        assert archive["material"].tolist() == ['=café "oak"']


def test_obj_lines_groups_and_materials_read_back(tmp_path):
    text = "v 0 0 0\nv 1 0 0\nv 0 1 0\no left arm\nusemtl oak\nf 1 2 3\nl 1 -1 2\ng a\nf 1 2 3\no leg\nf 1 2 3\n"
    (path := tmp_path / "a.obj").write_text(text)
    for _ in range(2):
        geometry = load(path)
        assert geometry["curveVertexIndices"].numpy().tolist() == [0, 2, 1]
        assert geometry.strings("name").tolist() == ["left arm", "left arm", "leg"]
        assert geometry.strings("group").tolist() == ["", "a", "a"]
        assert "material" not in geometry
        save(path, geometry)
    save(path, geometry.with_attribute("name", ["a\nv 1 1 1", "b\\", "#"], "face"))
    assert (load(path).count("point"), load(path).count("face")) == (3, 3)
