"""Cloth against known answers, and its contact against a brute-force search for crossings."""

import numpy as np
import pytest

import treadle as wp
from treadle_ogn import Bundle, NodeError

FREE = {"ground": False, "selfCollision": False}
WEIGHTLESS = {"gravity": [0, 0, 0], "ground": False, "drag": 0, "damping": 0}


def triangles(mesh):
    quads = mesh["faceVertexIndices"].reshape(-1, 4)
    return np.concatenate([quads[:, :3], quads[:, [0, 2, 3]]])


def joined(one, other):
    other = other | {"faceVertexIndices": other["faceVertexIndices"] + len(one["points"])}
    return {name: np.concatenate([one[name], other[name]]) for name in one}


def crossings(points, faces, other_points, other_faces):
    """How many edges of the first mesh pass through faces of the second."""
    ends = points.astype(float)[np.unique(np.sort(faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)]
    a, b, c = other_points[other_faces.T][:, None] - ends[:, :1]
    edge, normal = ends[:, 1:] - ends[:, :1], np.cross(b - a, c - a)
    u, v, w = ((edge * np.cross(*pair)).sum(axis=2) for pair in ((a, b), (b, c), (c, a)))
    straddles = (normal * a).sum(axis=2) * (normal * (a - edge)).sum(axis=2) < -1e-20
    return int((straddles & (u * v > 0) & (v * w > 0)).sum())


@pytest.mark.parametrize(("rows", "fps", "far", "split"), [(8, 24, 0, False), (40, 60, 1000, False), (20, 12, 0, True)])
def test_a_hanging_strip_obeys_hookes_law(simulate, shapes, rows, fps, far, split):
    strip = shapes.made("Grid", size=[2 / rows, 1], dims=[2, rows], center=[far, far, far])
    strip["pins"] = 1 * (strip["points"][:, 2] < far - 0.499)
    if split:
        strip |= {"faceVertexIndices": triangles(strip).ravel(), "faceVertexCounts": np.full(4 * rows, 3)}
    cloth = simulate("Cloth", strip, gravity=[0, 0, 10], stretchStiffness=50, shearStiffness=0, damping=20, **FREE)
    cloth.graph.set_timeline(fps=fps)
    assert cloth.after(fps)["points"][-3:, 2].mean() - far - 0.5 == pytest.approx(0.2 * 10 / (2 * 50), rel=0.03)


@pytest.mark.parametrize(("cells", "fps"), [(6, 24), (16, 60)])
def test_a_cantilever_droops_as_a_beam_does(simulate, shapes, cells, fps):
    cell = 0.2 / (cells + 0.5)  # The clamp is between the two pinned rows.
    strip = shapes.made("Grid", size=[2 * cell, (cells + 1) * cell], dims=[2, cells + 1])
    strip["pins"] = 1.0 * (np.arange(len(strip["points"])) < 6)
    cloth = simulate("Cloth", strip, bendStiffness=30_000, damping=30, **FREE)
    cloth.graph.set_timeline(fps=fps)
    assert -cloth.after(fps // 2)["points"][-1, 1] == pytest.approx(0.2 * 9.81 * 0.2**4 / (8 * 0.03), rel=0.04)


def test_a_slack_strip_hangs_in_a_catenary(simulate, shapes):
    strip = shapes.made("Grid", size=[0.05, 1], dims=[1, 20])
    strip["pins"] = 1.0 * (abs(strip["points"][:, 2]) > 0.499)
    scale = 0.4
    span = 2 * scale * np.arcsinh(0.5 / scale)

    def targets(frame):
        return {"points": strip["points"] * [1, 1, np.interp(frame, [1, 8], [1, span])]}

    _, y, z = simulate("Cloth", strip, targets=targets, damping=10, **FREE).after(36)["points"].T
    np.testing.assert_allclose(y, scale * (np.cosh(z / scale) - np.cosh(span / 2 / scale)), atol=0.003)


@pytest.mark.parametrize("on_mesh", [True, False])
@pytest.mark.parametrize("friction", [0.3, 0.6])
def test_cloth_slides_or_sticks_on_a_slope_as_coulomb_says(simulate, shapes, friction, on_mesh):
    sheet = shapes.made("Grid", size=[0.2, 0.2], dims=[4, 4], center=[0, 0.01, 0])
    floor = {"collider": shapes.made("Grid", size=[2, 2], dims=[23, 23]), "ground": False} if on_mesh else {}
    slid = simulate("Cloth", sheet, gravity=[4, -8, 0], friction=friction, damping=0, **floor).after(12)["points"]
    distance = max(4 - 8 * friction, 0) * 0.5**2 / 2
    np.testing.assert_allclose(slid - sheet["points"], [[distance, 0, 0]] * 25, atol=0.0005 + 0.03 * distance)


@pytest.mark.parametrize("substeps", [1, 4])
def test_a_hosts_wall_pushes_at_its_own_speed_from_the_first_step(simulate, shapes, substeps):
    wall = shapes.made("Grid", size=[2, 2], dims=[1, 1])

    def collider(frame):
        return wall | {"points": wall["points"] + [0, (frame - 1) / 4 - 0.05, 0]}

    cloth = simulate("Cloth", shapes.made("Grid", dims=[3, 3]), collider=collider, **WEIGHTLESS)
    cloth.graph.set("begin.substeps", substeps)
    np.testing.assert_allclose(cloth.after(3)["velocities"], [[0, 6, 0]] * 16, atol=0.3)


def test_layers_that_fall_on_a_thin_post_cross_nothing_and_keep_their_bits(simulate, shapes):
    post = shapes.made("Box", size=[0.01, 1, 0.01], center=[0.013, 0, 0.021])
    both = joined(*(shapes.made("Grid", size=[0.6, 0.6], dims=[n, n], center=[0, 0.5 + n / 50, 0]) for n in (7, 10)))
    cloth, faces = simulate("Cloth", both, collider=post, ground=False), triangles(both)
    for steps in range(4, 17, 2):
        points = cloth.after(steps)["points"]
        assert not crossings(points, faces, points, faces)
        assert not crossings(post["points"], triangles(post), points, faces)
        assert not crossings(points, faces, post["points"], triangles(post))
    assert points[:, 1].max() > 0.5
    wp.set_thread_count(1)
    try:
        assert simulate("Cloth", both, collider=post, ground=False).after(16)["points"].tobytes() == points.tobytes()
    finally:
        wp.set_thread_count(None)


def test_a_fast_ball_does_not_get_through_thin_cloth(simulate, shapes):
    ball = shapes.made("Sphere", radius=0.3)

    def collider(frame):
        return ball | {"points": ball["points"] + [0, 0.3 * frame, 0]}

    sheet = shapes.made("Grid", dims=[20, 20], center=[0, 0.65, 0])
    cloth = simulate("Cloth", sheet, collider=collider, thickness=0.001, ground=False)
    assert np.linalg.norm(cloth.after(5)["points"] - [0, 1.8, 0], axis=1).min() > 0.296


def test_cloth_that_starts_crossed_or_on_a_surface_stays_calm(simulate, shapes):
    sheet = shapes.made("Grid", size=[0.4, 0.4], dims=[7, 7])
    crossed = joined(sheet, sheet | {"points": sheet["points"][:, [1, 0, 2]] + np.float32([0.01, 0.01, 0.013])})
    assert abs(simulate("Cloth", crossed, **WEIGHTLESS).after(6)["velocities"]).max() < 0.5
    for floor in ({}, {"collider": shapes.made("Grid", dims=[1, 1]), "ground": False}):
        cloth = simulate("Cloth", sheet, **floor)
        assert max(cloth.after(steps)["points"][:, 1].max() for steps in range(1, 7)) < 0.015
        np.testing.assert_allclose(cloth.after(6)["points"][:, 1], 0.01, atol=5e-4)


def test_panels_hold_together_where_they_meet_and_are_sewn_by_curves(simulate, shapes):
    def panels(gap):
        return joined(*(shapes.made("Grid", size=[0.2, 0.2], dims=[4, 4], center=[0, 0, z]) for z in (0, 0.2 + gap)))

    hung = simulate("Cloth", panels(0) | {"pins": 1.0 * (np.arange(50) < 5)}, ground=False).after(12)["points"]
    assert (hung[20:25] == hung[25:30]).all() and -0.41 < hung[:, 1].min() < -0.1
    threads = {"curveVertexCounts": [2] * 5, "curveVertexIndices": np.arange(20, 30).reshape(2, 5).T.ravel()}
    cloth = simulate("Cloth", panels(0.25) | threads, **WEIGHTLESS)
    for steps, gap in ((6, 0.125), (18, 0.009)):
        sewn = cloth.after(steps)["points"]
        np.testing.assert_allclose(np.linalg.norm(sewn[25:30] - sewn[20:25], axis=1), gap, atol=0.003)


def test_attached_points_sag_by_their_painted_rate_behind_moving_targets(simulate, shapes):
    sheet = shapes.made("Grid", dims=[1, 1])
    both = joined(sheet, sheet | {"points": sheet["points"] + [2, 0, 0]})

    def targets(frame):
        return {"points": both["points"] + [0, 0, 0.1 * (frame - 1)]}

    painted = both | {"attachmentScale": np.repeat([1.0, 0.5], 4)}
    lag = simulate("Cloth", painted, targets=targets, attachment=30, **FREE).after(18)["points"] - targets(19)["points"]
    np.testing.assert_allclose(lag, [[0, -9.81 / rate**2, 0] for rate in np.repeat([30, 15], 4)], atol=0.002)


@pytest.mark.parametrize(("fabric", "density"), [("cotton", 0.4), ("silk", 0.1)])
def test_pressure_lifts_cloth_by_its_painted_mass(simulate, shapes, fabric, density):
    sheet = shapes.made("Grid", dims=[2, 2]) | {"densityScale": np.full(9, 2.0)}
    rising = simulate("Cloth", sheet, fabric=fabric, pressure=1, **WEIGHTLESS).after(6)["velocities"]
    np.testing.assert_allclose(rising[:, 1].mean(), 0.25 / density, rtol=0.02)
    with pytest.raises(NodeError, match="'densityScale' must hold"):
        simulate("Cloth", sheet | {"densityScale": np.full(9, -1.0)}).after(1)


@pytest.mark.parametrize("kind", [bool, np.uint8, np.int64, np.float64])
def test_pins_may_be_of_any_type(simulate, shapes, kind):
    sheet = Bundle(shapes.made("Grid", dims=[1, 1]) | {"pins": np.array([1, 1, 0, 0], kind)})
    heights = simulate("Cloth", sheet, **FREE).after(2)["points"][:, 1]
    assert (heights[:2] == 0).all() and (heights[2:] < 0).all()


def test_a_fin_and_an_explosion_give_a_result(simulate, shapes):
    sheet = shapes.made("Grid", dims=[4, 4], center=[0, 1, 0])
    fin = {
        "points": [*sheet["points"], [0, 1.2, 0]],
        "faceVertexCounts": [*sheet["faceVertexCounts"], 3],
        "faceVertexIndices": [*sheet["faceVertexIndices"], 11, 12, 25],
        "velocities": 1e4 * np.random.default_rng(0).normal(size=(26, 3)),
    }
    assert np.isfinite(simulate("Cloth", fin).after(2)["points"]).all()
