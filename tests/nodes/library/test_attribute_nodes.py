"""Attribute nodes and selections, against brute force and shapes whose measures are known."""

import numpy as np
import pytest

import treadle as wp
from treadle_ogn import Bundle, NodeError
from treadle_ogn.toolkit import Instances, merged, typed


def test_promoting_combines_the_values_that_meet(run, mesh):
    faces, heat = [(0, 1, 2), (0, 2, 3, 4)], np.float32([1, 5, 2, -3, 9])
    geometry = mesh(np.eye(5, 3), faces, heat=heat, hot=heat > 1)
    for method, function in (("mean", np.mean), ("minimum", min), ("maximum", max), ("sum", sum)):
        result = run("PromoteAttribute", geometry=geometry, name="heat", domain="face", method=method).geometry
        assert result["heat"].numpy().tolist() == pytest.approx([function(heat[list(face)]) for face in faces])
    counted = run("PromoteAttribute", geometry=geometry, name="hot", domain="whole", method="sum", newName="n").geometry
    assert counted["n"].numpy().tolist() == [3] and "hot" in counted


def test_renaming_and_removing_reach_into_instances(run, mesh):
    model = mesh(np.eye(3), [(0, 1, 2)], {"tag": "face"}, tag=["a"], heat=np.ones(3, np.float32))
    geometry = Bundle(instances=[Instances(model, np.eye(4)[None], Bundle({"tag": ["b"]}))])
    (group,) = run("RenameAttribute", geometry=geometry, name="tag", newName="label").geometry.instances
    assert [*group.model.strings("label"), *group.attributes.strings("label")] == [
        "a",
        "b",
    ] and "tag" not in group.model
    (group,) = run("RemoveAttributes", geometry=geometry, names="h*", invert=True).geometry.instances
    assert set(group.model) == set(model) - {"tag"} and not group.attributes
    with pytest.raises(NodeError, match="no attribute 'haet'"):
        run("RenameAttribute", geometry=model, name="haet", newName="x")


def test_groups_pick_what_their_tests_say(run):
    grid = run("Grid", size=[2, 2], dims=[10, 10]).geometry
    x, _, z = grid["points"].numpy().T
    for settings, expected in (
        ({"by": "box"}, np.maximum(abs(x), abs(z)) < 0.5),
        ({"by": "mesh", "region": run("Box").geometry}, np.maximum(abs(x), abs(z)) < 0.5),
        ({"by": "sphere", "invert": True}, np.hypot(x, z) > 0.5),
        ({"by": "attribute", "attribute": "points.z", "value": 0.3}, z > 0.3),
        ({"by": "boundary"}, np.maximum(abs(x), abs(z)) > 0.99),
    ):
        assert run("Group", geometry=grid, **settings).selection.numpy().tolist() == expected.tolist()
    assert run("Group", geometry=grid, by="random", chance=0.25).count == pytest.approx(30, abs=15)
    assert run("Group", geometry=run("Box").geometry, by="direction", domain="face").count == 1
    rim = run("Group", geometry=grid, by="boundary", domain="face").geometry
    assert (
        run("Group", geometry=rim, by="attribute", attribute="points.x", domain="face", combine="subtract").count == 18
    )


def test_selections_limit_transforms_and_deformers(run):
    group = run("Group", geometry=run("Grid", size=[2, 2], dims=[4, 4]).geometry, by="boundary")
    rim = group.selection.numpy()
    moved = run("Transform", geometry=group.geometry, selection="!group", translate=[0, 1, 0]).geometry
    assert moved["points"].numpy()[:, 1].tolist() == (~rim).tolist() and moved["normals"].numpy()[:, 1].min() < 0.9
    noisy = run("NoiseDeform", geometry=group.geometry, influence=group.selection, offset=[0.1, 0.2, 0.3]).points
    assert (noisy.numpy() != group.geometry["points"].numpy()).any(axis=1).tolist() == rim.tolist()


def test_blur_is_the_weighted_mean_within_the_radius(run):
    points, colors = np.random.default_rng(0).random((2, 200, 3), np.float32)
    weights = np.clip(1 - ((points[:, None] - points) ** 2).sum(2) / 0.09, 0, None) ** 2
    result = run("BlurAttribute", geometry=Bundle({"points": points, "displayColor": colors}), radius=0.3).geometry
    np.testing.assert_allclose(result["displayColor"].numpy(), weights @ colors / weights.sum(1)[:, None], atol=1e-5)


@pytest.mark.parametrize(("wrap", "mode"), [("repeat", "wrap"), ("clamp", "edge"), ("mirror", "symmetric")])
def test_a_picture_is_read_from_its_lower_left(run, wrap, mode):
    pixels = np.random.default_rng(0).random((3, 4, 4), np.float32)
    rows, columns = np.indices((9, 12)).reshape(2, -1)
    st = np.float32(np.stack([(columns + 0.5) / 4 - 1, 2 - (rows + 0.5) / 3], axis=1))
    geometry = Bundle({"points": np.zeros((len(st), 3), np.float32), "st": st})
    result = run("SampleImage", geometry=geometry, pixels=typed(pixels, wp.vec4), wrap=wrap).geometry
    expected = np.pad(pixels, ((3, 3), (4, 4), (0, 0)), mode)[rows, columns, :3]
    np.testing.assert_allclose(result["displayColor"].numpy(), expected, atol=1e-5)


def test_the_measures_of_a_ball_and_a_torus(run):
    ball = run("Sphere", radius=2, segments=64, rings=32, center=[50, 0, 0]).geometry
    for measure, total in (("area", 16 * np.pi), ("volume", 32 * np.pi / 3), ("gaussianCurvature", 4 * np.pi)):
        assert run("Measure", geometry=ball, measure=measure).total == pytest.approx(total, rel=0.005)
    np.testing.assert_allclose(run("Measure", geometry=ball, measure="curvature").values.numpy(), 0.5, rtol=0.02)
    assert run("Measure", geometry=run("Torus").geometry, measure="gaussianCurvature").total == pytest.approx(
        0, abs=1e-6
    )
    assert run("Measure", geometry=run("Circle", segments=6).geometry, measure="length").total == pytest.approx(3)


def test_pieces_are_numbered_in_order(run, mesh):
    bow = mesh(np.eye(6, 3), [(3, 4, 5), (1, 2, 3)])
    assert run("Connectivity", geometry=bow).geometry["piece"].numpy().tolist() == [0, 1, 1, 1, 1, 1]
    assert run("Connectivity", geometry=merged([bow, run("Box").geometry]), domain="face").count == 3


def test_distances_are_straight_on_a_plane_and_arcs_on_a_ball(run):
    grid = run("Grid", dims=[20, 30]).geometry
    points = grid["points"].numpy()
    found = run("SurfaceDistance", geometry=grid, point=100).geometry["distance"].numpy()
    np.testing.assert_allclose(found, np.linalg.norm(points - points[100], axis=1), atol=1e-3)
    side = grid.with_attribute("side", points[:, 0] == points[:, 0].min())
    found = run("SurfaceDistance", geometry=side, start="side").geometry["distance"].numpy()
    np.testing.assert_allclose(found, points[:, 0] - points[:, 0].min(), atol=1e-3)
    ball = run("Sphere", radius=1, segments=48, rings=24).geometry
    points = ball["points"].numpy()
    found = run("SurfaceDistance", geometry=merged([ball, grid]), point=400).geometry["distance"].numpy()
    errors = abs(found[: len(points)] - np.arccos(np.clip(points @ points[400], -1, 1)))
    assert errors.mean() < 0.015 and errors.max() < 2 * np.pi / 48
    assert (found[len(points) :] == -1).all()
