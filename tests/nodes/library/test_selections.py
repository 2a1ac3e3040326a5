"""One meaning of a selection, in every node that takes one."""

from itertools import pairwise

import numpy as np
import pytest

from treadle_ogn import Bundle, Engine, Graph, NodeError, make_editable
from treadle_ogn.toolkit import merged, realized, topology_of


def faces_of(geometry):
    ends = np.cumsum(geometry["faceVertexCounts"].numpy())[:-1]
    return np.split(geometry["points"].numpy()[geometry["faceVertexIndices"].numpy()], ends)


@pytest.mark.parametrize("mask", [np.float32([0, 0.2, -1, 1]), np.int32([0, 1, -1, 7]), np.bool_([0, 1, 1, 1])])
@pytest.mark.parametrize(("selection", "expected"), [("mask", [0, 1, 1, 1]), (" ! mask", [1, 0, 0, 0])])
def test_a_selection_picks_what_is_not_zero(run, mask, selection, expected):
    grid = run("Grid", dims=[2, 2]).geometry.with_attribute("mask", mask, "face")
    marked = run("Wrangle", geometry=grid, over="face", selection=selection, codeStr="this.ran = 1").geometry
    raised = run("Extrude", geometry=grid, selection=selection).geometry
    assert marked["ran"].numpy().tolist() == raised["extrudeFront"].numpy()[:4].tolist() == expected


def test_a_condition_is_told_where_it_belongs(run):
    with pytest.raises(NodeError, match="name of an attribute"):
        run("Extrude", geometry=run("Box").geometry, selection="P.y > 0")


@pytest.mark.parametrize("kind", ["Extrude", "Subdivide", "Triangulate", "Transform"])
def test_a_group_on_the_points_of_instances_picks_whole_copies(run, kind):
    target = Bundle({"points": np.float32([[0, 0, 0], [10, 0, 0]]), "chosen": np.bool_([0, 1])})
    copies = run("Instance", geometry=run("Box").geometry, target=target).geometry
    settings = {"translate": [0, 1, 0]} if kind == "Transform" else {}
    before, after = (
        faces_of(realized(x)) for x in (copies, run(kind, geometry=copies, selection="chosen", **settings).geometry)
    )
    for side, is_same in ((lambda x: x < 5, True), (lambda x: x > 5, False)):
        old, new = ([face.tolist() for face in faces if side(face[0, 0])] for faces in (before, after))
        assert new and (old == new) == is_same


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("Subdivide", {"levels": 2}), ("Subdivide", {"smooth": False}), ("Remesh", {"length": 0.1}), ("Triangulate", {})],
)
def test_changing_some_faces_leaves_no_cracks(run, enclosed, kind, settings):
    ball = run("Subdivide", geometry=run("Box").geometry, levels=2).geometry
    old = faces_of(ball)
    is_top = np.array([face[:, 1].mean() > 0.1 for face in old])
    ball = ball.with_attribute("top", is_top, "face").with_attribute("place", np.concatenate(old), "corner")
    result = run(kind, geometry=ball, selection="top", **settings).geometry
    new, is_changed = faces_of(result), result["top"].numpy()
    assert enclosed(result) == pytest.approx(enclosed(ball), rel=0.03) and is_changed.sum() > is_top.sum()
    kept = [face for face, changed in zip(new, is_changed, strict=True) if not changed]
    for before, after in zip([face for face, top in zip(old, is_top, strict=True) if not top], kept, strict=True):
        assert all((after == point).all(axis=1).any() for point in before)
        outlines = [np.linalg.norm(face - np.roll(face, 1, 0), axis=1).sum() for face in (before, after)]
        assert outlines[0] == pytest.approx(outlines[1], rel=1e-4)
    corners = np.repeat(~is_changed, result["faceVertexCounts"].numpy())
    np.testing.assert_allclose(result["place"].numpy()[corners], np.concatenate(kept), atol=1e-5)
    assert len(np.unique(result["faceVertexIndices"].numpy())) == result.count("point")


def test_the_end_of_a_strip_is_joined_along_the_right_edge(run):
    strip = run("Grid", dims=[2, 1]).geometry.with_attribute("end", np.bool_([1, 0]), "face")
    result = run("Subdivide", geometry=strip, selection="end", levels=2, smooth=False).geometry
    assert result["faceVertexCounts"].numpy().tolist() == [7] + [4] * 16
    assert run("Measure", geometry=result).total == pytest.approx(run("Measure", geometry=strip).total)


@pytest.mark.parametrize(("kind", "counts"), [("Resample", [21, 2]), ("Subdivide", [3, 2]), ("Sweep", [2])])
def test_only_the_selected_curves_change(run, kind, counts):
    line = Bundle({"points": np.float32([[0, 0, 0], [1, 0, 0]]), "curveVertexCounts": np.int32([2])})
    lines = merged([line, line]).with_attribute("second", np.bool_([0, 1]), "curve")
    result = run(kind, geometry=lines, selection="second").geometry
    assert topology_of(result).curves.counts.numpy().tolist() == counts
    assert result["second"].numpy().any()


def test_smoothing_moves_each_point_its_share_of_the_way(run):
    box, weights = run("Box").geometry, np.float32([0, 0.25, 1, 1, 0, 0, 0.5, 1])
    settings = {"geometry": box.with_attribute("mask", weights), "iterations": 1, "preserveVolume": False}
    whole, part = (
        run("Smooth", selection=x, **settings).geometry["points"].numpy() - box["points"].numpy() for x in ("", "mask")
    )
    assert whole.all() and np.allclose(part, whole * weights[:, None], atol=1e-6)


@pytest.mark.parametrize("kind", ["NoiseDeform", "Project"])
@pytest.mark.parametrize("selection", ["mask", "!mask"])
def test_a_deformer_moves_each_point_its_share_of_the_way(run, kind, selection):
    mask, influence = np.float32([0, 0.25, 1, 1, 0, 0, 0.5, 1]), np.float32([1, 1, 1, 0.5, 1, 0.5, 0.5, 1])
    box = run("Box").geometry.with_attribute("mask", mask)
    settings = {"target": run("Grid").geometry} if kind == "Project" else {"offset": [0.1, 0.2, 0.3]}
    whole = run(kind, geometry=box, **settings).points.numpy() - box["points"].numpy()
    part = run(kind, geometry=box, selection=selection, influence=influence, **settings).geometry["points"].numpy()
    weights = influence * (mask if selection == "mask" else 1 - mask)
    assert whole.any(axis=1).all() and np.allclose(part - box["points"].numpy(), whole * weights[:, None], atol=1e-6)
    assert not run(kind, geometry=Bundle(), selection=selection, **settings).geometry.count("point")
    with pytest.raises(NodeError, match=r"(?s)selection.*did you mean 'mask'"):
        run(kind, geometry=box, selection="masks", **settings)


def test_an_edited_deformer_follows_its_selection_and_has_its_gradient():
    graph = Graph()
    graph.add("treadle.Grid", "grid", inputs={"dims": [2, 2]})
    graph.add("treadle.Wrangle", "mask", inputs={"codeStr": "this.mask = param.level", "level": 0.25})
    graph.add("treadle.NoiseDeform", "noise", inputs={"selection": "!mask", "offset": [0.1, 0.2, 0.3]})
    graph.add("treadle.Wrangle", "height", inputs={"codeStr": "this.height = P.y"})
    graph.add("treadle.GetAttribute", "heights", inputs={"name": "height"})
    graph.add("treadle.Reduce", "loss", inputs={"operation": "sum"})
    for source, target in pairwise(["grid", "mask", "noise", "height", "heights"]):
        graph.connect(f"{source}.geometry", f"{target}.geometry")
    graph.connect("heights.value", "loss.values")
    engine = Engine(graph)
    before = engine.evaluate("loss.result")
    make_editable(graph, "noise")
    assert before != 0 and engine.evaluate("loss.result") == before
    assert engine.gradient("loss.result", ["mask.level"]).inputs["mask.level"] == pytest.approx(
        -before / 0.75, rel=1e-4
    )
    graph.set("mask.level", 0.5)
    assert engine.evaluate("loss.result") == pytest.approx(before / 1.5, rel=1e-4)


def test_scattering_follows_the_weights_of_faces(run):
    strip = run("Grid", dims=[3, 1]).geometry.with_attribute("mask", np.float32([0.25, 0, 1]), "face")
    faces = run("Scatter", geometry=strip, selection="mask", count=4000).geometry["sourceFace"].numpy()
    assert np.bincount(faces) == pytest.approx([800, 0, 3200], rel=0.1)


@pytest.mark.parametrize("kind", ["CopyToPoints", "Instance"])
def test_only_selected_points_get_copies(run, kind):
    target = run("Line", segments=3).geometry.with_attributes({"pick": np.bool_([0, 1, 0, 1]), "name": list("abcd")})
    dot = Bundle({"points": np.zeros((1, 3), np.float32)})
    copies = realized(run(kind, geometry=dot, target=target, selection="pick").geometry)
    assert copies["copyIndex"].numpy().tolist() == [1, 3] and copies.strings("name").tolist() == ["b", "d"]
    np.testing.assert_allclose(copies["points"].numpy(), target["points"].numpy()[1::2])


def test_cleaning_leaves_what_is_not_selected(run, mesh):
    points = [[0, 0, 0], [0, 0, 1], [1, 0, 1], [1, 0, 0], [2, 0, 0], [9, 9, 9]]
    faulty = mesh(points, [(0, 1, 1, 2, 3), (0, 3, 4), (0, 1, 2), (0, 1, 2)])
    both = merged([faulty, faulty]).with_attribute("first", np.arange(8) < 4, "face")
    result = run("Clean", geometry=both, selection="first", orient=False).geometry
    assert result["faceVertexCounts"].numpy().tolist() == [4, 3, 5, 3, 3, 3]
    assert result.count("point") == 11 and list(result) == list(both)
