import os
from pathlib import Path

import numpy as np
import pytest
from pxr import Usd, UsdGeom

from treadle_ogn import Engine, Graph, NodeError

CORNERS = np.array([(-1, 0, -1), (1, 0, -1), (-1, 0, 1), (1, 0, 1)], float)
RISING = ".timeSamples = {0: (0, 0, 0), 10: (0, 20, 0)}"


def world_points(layer, path, time):
    composed = Usd.Stage.Open(str(layer))
    prim = UsdGeom.PointBased(composed.GetPrimAtPath(path))
    matrix = np.array(prim.ComputeLocalToWorldTransform(time))
    return np.array(prim.GetPointsAttr().Get(time)) @ matrix[:3, :3] + matrix[3, :3]


def test_reads_see_the_composed_stage_at_the_frame_and_follow_its_files(stage, tmp_path):
    asset = tmp_path / "asset.usda"
    asset.write_text('#usda 1.0\ndef Sphere "A" {\ndouble radius.timeSamples = {0: 1, 10: 2}\ndouble still = 3\n}\n')
    stage.prims.append('def "Ball" (references = @asset.usda@</A> (offset = 10)) {}')
    stage.prim("Lift", "Xform", 'def Scope "Child" {}', translate=RISING)
    ball = "rel inputs:prim = </World/Ball>"
    stage.node("radius", "ReadPrimAttribute", ball, 'token inputs:name = "radius"')
    stage.node("fixed", "ReadPrimAttribute", ball, 'token inputs:name = "radius"', "timecode inputs:usdTimecode = 12")
    stage.node("still", "ReadPrimAttribute", ball, 'token inputs:name = "still"')
    stage.node("place", "GetPrimLocalToWorldTransform", "rel inputs:prim = </World/Lift/Child>")
    engine = stage.imported().engine
    assert [engine.evaluate("radius.value", frame) for frame in (5, 15, 30)] == [1, 1.5, 2]
    assert (engine.evaluate("fixed.value", 30), engine.evaluate("place.matrix", 4)[3]) == (
        pytest.approx(1.2),
        (0, 8, 0, 1),
    )
    assert [engine.evaluate("still.value", frame) for frame in (1, 2)] == [3, 3]
    assert engine.status("still").runs == 1
    asset.write_text(asset.read_text().replace("still = 3", "still = 4.5"))
    os.utime(asset, (1e9, 1e9))
    assert engine.files_changed()
    assert engine.evaluate("still.value", 2) == 4.5


def test_a_missing_asset_is_noted_and_fails_only_what_needs_it(deformer, tmp_path):
    deformer.prims.append('def "Prop" (payload = @prop.usda@</A>) {}')
    deformer.node("prop", "ReadPrimAttribute", "rel inputs:prim = </World/Prop>", 'token inputs:name = "size"')
    result = deformer.imported()
    assert "prop.usda" in result.notes[0]
    (error,) = result.engine.run()
    assert (error.node, "no attribute 'size'" in error.message, "prop.usda" in error.message) == ("prop", True, True)
    (tmp_path / "prop.usda").write_text('#usda 1.0\ndef Cube "A" {\ndouble size = 7\n}\n')
    assert result.engine.files_changed()
    assert result.engine.evaluate("prop.value") == 7


def test_writes_obey_the_trust_rule_and_never_touch_the_source_or_a_strangers_file(
    deformer, tmp_path, tmp_path_factory
):
    result = deformer.imported()
    before, outside = deformer.file.read_bytes(), tmp_path_factory.mktemp("outside") / "a.usda"
    (tmp_path / "link.usda").symlink_to(deformer.file)
    (tmp_path / "other.usda").write_text("#usda 1.0\n")
    refusals = {"scene.usda": "reads it", "link.usda": "reads it", "other.usda": "no mark", str(outside): "needs trust"}
    for layer, message in refusals.items():
        result.graph.set("write.layer", layer)
        with pytest.raises(NodeError, match=message):
            result.engine.evaluate("write.execOut")
    assert not outside.exists()
    beside = Graph.from_text(result.graph.to_text(), path=result.graph.path)
    beside.set("write.layer", "other.usda")
    assert "not a layer" in str(*Engine(beside, trust=True).run())
    assert Engine(result.graph, trust=True).run(frame=0) == []
    assert world_points(outside, "/World/Out", 0)[1, 1] == pytest.approx(25 + 0.1 * np.sin(1))
    assert (deformer.file.read_bytes(), (tmp_path / "other.usda").read_text()) == (before, "#usda 1.0\n")


def test_a_layer_for_each_frame_and_the_geometry_to_look_at(deformer, tmp_path):
    result = deformer.imported()
    result.graph.set("write.layer", "frames/out.##.usda")
    for frame in (7, 8):
        geometry = result.engine.evaluate("write.geometry", frame)
        expected = world_points(tmp_path / "frames" / f"out.0{frame}.usda", "/World/Out", frame)
        np.testing.assert_allclose(geometry["points"].numpy(), expected, atol=1e-5)
        assert geometry["faceVertexIndices"].numpy().tolist() == [0, 2, 3, 1]


def test_a_damaged_layer_is_refused_and_kept_but_our_own_is_not_tried(deformer, tmp_path, monkeypatch):
    engine, layer = deformer.imported().engine, tmp_path / "scene.out.usdc"
    engine.evaluate("write.execOut", 1)
    with monkeypatch.context() as patch:
        patch.setattr("treadle_nodes.omnigraph.layers.try_stage", None)
        engine.evaluate("write.execOut", 2)
    damaged = (Path(__file__).parents[2] / "fixtures" / "damaged" / "crashing.usdc").read_bytes()
    layer.write_bytes(damaged)
    engine.trust = True
    with pytest.raises(NodeError, match=r"scene\.out\.usdc.*the file is corrupt"):
        engine.evaluate("write.execOut", 3)
    assert layer.read_bytes() == damaged


def test_a_value_that_does_not_fit_its_attribute_is_an_error(deformer):
    result = deformer.imported()
    result.graph.set("write.name", "faceVertexCounts")
    with pytest.raises(NodeError, match=r"Out\.faceVertexCounts: it holds int\[\]"):
        result.engine.evaluate("write.execOut")


def test_reading_what_a_node_writes_is_noted(deformer):
    deformer.nodes[-1] = deformer.nodes[-1].replace("/World/Out", "/World/In")
    (note,) = deformer.imported().notes
    assert "simulation zone" in note


def test_a_tick_with_a_period_gates_what_it_drives(deformer, tmp_path):
    deformer.nodes[0] = deformer.nodes[0].replace("framePeriod = 0", "framePeriod = 2")
    deformer.nodes[4] = deformer.nodes[4].replace("</World/Graph/loaded.outputs:execOut>, ", "")
    engine = deformer.imported().engine
    assert [engine.run(frame=frame) for frame in range(7)] == [[]] * 7
    composed = Usd.Stage.Open(str(tmp_path / "scene.out.usdc"))
    assert composed.GetAttributeAtPath("/World/Out.points").GetTimeSamples() == [0, 3, 6]


def test_prims_go_back_to_where_they_came_from_each_in_its_own_space(stage, tmp_path):
    stage.prim("A", translate=RISING, scale=(2, 1, -3))
    stage.prim("B", translate=(9, 0, 0))
    stage.prim("C")
    stage.node("read", "ReadPrimsV2", 'string inputs:pathPattern = "/World/* ^/World/C"')
    stage.node("write", "WritePrimsV2", "rel inputs:primsBundle <- read.primsBundle")
    result = stage.imported()
    result.graph.add("treadle.Transform", "move", inputs={"translate": (1, 2, 3)})
    result.graph.connect("read.geometry", "move.geometry")
    result.graph.connect("move.geometry", "write.geometry")
    assert (result.engine.run(frame=5), result.graph.get("write.prims")) == ([], ("/World/A", "/World/B"))
    layer = tmp_path / "scene.out.usdc"
    np.testing.assert_allclose(world_points(layer, "/World/A", 5), CORNERS * (2, 1, -3) + (1, 12, 3), atol=1e-5)
    np.testing.assert_allclose(world_points(layer, "/World/B", 5), CORNERS + np.array((10, 2, 3)), atol=1e-5)


@pytest.mark.parametrize(("shape", "size", "volume"), [("Sphere", "radius", 4 / 3 * np.pi * 27), ("Cube", "size", 27)])
def test_implicit_shapes_are_closed_and_face_outwards(stage, shape, size, volume):
    stage.prim("Shape", shape, f'double {size} = 3\ntoken visibility = "invisible"', (1, 2, 3), scale=(-2, 1, 1))
    stage.node("read", "ReadPrimsV2", "rel inputs:prims = </World/Shape>")
    geometry = stage.imported().engine.evaluate("read.geometry")
    quads = geometry["points"].numpy()[geometry["faceVertexIndices"].numpy().reshape(-1, 4)]
    enclosed = sum(np.linalg.det(quads[:, corners]).sum() for corners in ([0, 1, 2], [0, 2, 3])) / 6
    assert enclosed == pytest.approx(2 * volume, rel=0.02)
