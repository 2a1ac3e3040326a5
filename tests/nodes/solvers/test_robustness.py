import numpy as np
import pytest

from treadle_ogn import NodeError

SOLVERS = ["Cloth", "Granular", "Liquid", "Matter", "Particles", "Whitewater", "Flock", "Wave", "Smoke"]


@pytest.fixture
def sheet(shapes):
    return shapes.made("Grid", size=[0.2, 0.2], dims=[4, 4], center=[0, 1, 0])


@pytest.mark.parametrize("solver", SOLVERS)
def test_empty_geometry_gives_no_points(simulate, solver):
    assert "points" not in simulate(solver, {}, collider={}).after(1)


@pytest.mark.parametrize("solver", SOLVERS)
def test_bad_points_and_faces_are_named(simulate, sheet, solver):
    spoiled = sheet["points"].copy()
    spoiled[3, 1] = np.nan
    with pytest.raises(NodeError, match="not finite at point 3"):
        simulate(solver, sheet | {"points": spoiled}).after(1)
    with pytest.raises(NodeError, match=r"collider.*not finite at point 3"):
        simulate(solver, sheet, collider=sheet | {"points": spoiled}).after(1)
    with pytest.raises(NodeError, match=r"collider.*uses point 25"):
        simulate(solver, sheet, collider=sheet | {"faceVertexIndices": sheet["faceVertexIndices"] + 1}).after(1)


@pytest.mark.parametrize("solver", ["Cloth", "Wave"])
def test_a_surface_needs_faces_with_area_but_may_have_some_without(simulate, sheet, solver):
    with pytest.raises(NodeError, match="no faces"):
        simulate(solver, {"points": sheet["points"]}).after(1)
    with pytest.raises(NodeError, match=r"no area|no faces with area"):
        simulate(solver, sheet | {"points": 0 * sheet["points"]}).after(1)
    with pytest.raises(NodeError, match="80 corners, but there are 64 indices"):
        simulate(solver, sheet | {"faceVertexCounts": sheet["faceVertexCounts"] + 1}).after(1)
    sheet["faceVertexIndices"][:4] = 1
    sheet["points"][12] = sheet["points"][13]
    assert np.isfinite(simulate(solver, sheet).after(3)["points"]).all()


def test_faces_with_no_counts_are_triangles(simulate, shapes):
    mesh = shapes.made("Grid", dims=[1, 1], center=[0, 1, 0]) | {"faceVertexIndices": [0, 2, 3, 0, 3, 1]}
    counted = simulate("Cloth", mesh | {"faceVertexCounts": [3, 3]}).after(2)
    del mesh["faceVertexCounts"]
    np.testing.assert_array_equal(simulate("Cloth", mesh).after(2)["points"], counted["points"])
    assert simulate("Granular", {"points": [[0, 1.05, 0]]}, collider=mesh).after(6)["points"][0, 1] > 1


@pytest.mark.parametrize("solver", ["Granular", "Liquid"])
def test_particles_born_at_one_place_part_gently(simulate, solver):
    points = simulate(solver, {"points": np.full((20, 3), 5.0)}).after(2)["points"]
    assert 0.04 < np.ptp(points, axis=0).max() < 1


def test_a_wired_number_is_held_to_its_limits(simulate, sheet):
    grains = simulate("Granular", sheet)
    grains.graph.add("treadle.Constant", inputs={"type": "float", "value": -1})
    grains.graph.connect("constant.value", "solver.radius")
    with pytest.raises(NodeError, match=r"radius.*at least"):
        grains.after(1)


@pytest.mark.parametrize(("solver", "steps"), [("Smoke", 0), ("Liquid", 0), ("Liquid", 1), ("Whitewater", 1)])
def test_an_empty_zone_shows_nothing_of_its_collider(simulate, sheet, solver, steps):
    assert not simulate(solver, {}, collider=sheet).after(steps)
