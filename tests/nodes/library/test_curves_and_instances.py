"""Curves, instances and liquid surfaces, against shapes whose measures are known."""

import numpy as np
import pytest

from treadle_ogn import Bundle, Engine, Graph, NodeError
from treadle_ogn.toolkit import merged, realized


def curve(*points, closed=False, **attributes):
    indices = np.int32([*range(len(points)), *[0] * closed])
    structure = {"curveVertexCounts": np.int32([len(indices)]), "curveVertexIndices": indices}
    return Bundle({"points": np.float32(points), **structure, **attributes})


def test_an_arc_has_its_radius_and_a_filled_one_faces_up(run):
    points = run("Circle", radius=2, arc=90, segments=3, center=[0, 1, 0], fill=True).geometry["points"].numpy()
    np.testing.assert_allclose(points[[0, 3, 4]], [[0, 1, 2], [2, 1, 0], [0, 1, 0]], atol=1e-6)
    assert np.cross(points, np.roll(points, -1, 0)).sum(0)[1] / 2 == pytest.approx(3)


def test_resampling_follows_the_length_along_each_curve(run):
    rng = np.random.default_rng(0)
    places, heat = np.float32(rng.normal(size=(7, 3))), np.float32(rng.normal(size=7))
    places[3] = places[2]
    both = merged([curve(*places, heat=heat), curve(*places, closed=True, heat=heat), run("Box").geometry])
    result = run("Resample", geometry=both, segments=20).geometry
    assert result["curveVertexCounts"].numpy().tolist() == [21, 21] and result.count("face") == 6
    for order, indices in zip(
        ([*range(7)], [*range(7), 0]), result["curveVertexIndices"].numpy().reshape(2, 21), strict=True
    ):
        along = np.append(0, np.cumsum(np.linalg.norm(np.diff(places[order], axis=0), axis=1)))
        goals = np.linspace(0, along[-1], 21)
        expected = np.stack([np.interp(goals, along, each) for each in (*places[order].T, heat[order])], axis=1)
        found = np.column_stack([result["points"].numpy(), result["heat"].numpy()])[indices]
        np.testing.assert_allclose(found, expected, atol=1e-5)
    assert indices[0] == indices[-1]


def test_a_sweep_keeps_its_section_round_corners_and_doubled_points(run, enclosed):
    path = curve((0, 0, 0), (2, 0, 0), (2, 3, 0), (2, 3, 1), (2, 3, 1), widths=np.full(5, 0.2, np.float32))
    assert enclosed(run("Sweep", geometry=path, sides=4).geometry) == pytest.approx(6 * 0.02, rel=1e-4)
    clockwise = curve((0, 0, 0), (1, 0, 0), (1, 0, 2), (0, 0, 2), closed=True)
    beam = run("Sweep", geometry=curve((0, 0, 0), (5, 0, 0)), profile=clockwise).geometry
    assert enclosed(beam) == pytest.approx(10) and beam["points"].numpy()[:, 1].max() == 2


def test_a_swept_knot_closes_without_a_jump(run, enclosed):
    t = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    places = np.stack([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)], axis=1)
    tube = run("Sweep", geometry=curve(*places, closed=True), radius=0.1, sides=4).geometry
    spokes = tube["points"].numpy()[::4] - places
    assert np.linalg.norm(spokes - np.roll(spokes, 1, 0), axis=1).max() < 0.02
    assert enclosed(tube) == pytest.approx(0.02 * np.linalg.norm(places - np.roll(places, 1, 0), axis=1).sum(), 1e-2)


def test_curves_cover_each_wanted_edge_once(run):
    grid = run("Grid", dims=[3, 2]).geometry
    for geometry, edges, count in (
        (grid, "all", 17),
        (grid, "boundary", 10),
        (grid, "sharp", 0),
        (run("Box").geometry, "sharp", 12),
    ):
        result = run("CurvesFromEdges", geometry=geometry, edges=edges).geometry
        lines = np.split(result["curveVertexIndices"].numpy(), np.cumsum(result["curveVertexCounts"].numpy())[:-1])
        found = [frozenset(line[at : at + 2]) for line in lines for at in range(len(line) - 1)]
        assert len(found) == len(set(found)) == count and not result.count("face")
        assert edges != "boundary" or (len(lines) == 1 and lines[0][0] == lines[0][-1])


def test_trails_follow_ids_whether_played_or_jumped_to():
    graph = Graph()
    graph.add("treadle.HostInput", "source")
    graph.add("treadle.Trail", "trail", inputs={"length": 2})
    graph.connect("source.geometry", "trail.geometry")

    def points(frame):
        ids = np.arange(frame + 2, frame - 1, -1, dtype=np.int32)
        return Bundle({"points": np.float32([(each, frame, 0) for each in ids]), "ids": ids})

    for frames in ([5], [1, 2, 3, 4, 5]):
        engine = Engine(graph)
        engine.supply("source", points)
        *_, trails = (engine.evaluate("trail.geometry", frame) for frame in frames)
        assert trails["curveVertexCounts"].numpy().tolist() == [1, 2, 3]
        assert trails["points"].numpy()[:, :2].tolist() == [[7, 5], [6, 5], [6, 4], [5, 5], [5, 4], [5, 3]]


def test_instances_lie_where_copies_do(run):
    target = run("Scatter", geometry=run("Sphere").geometry, count=20).geometry
    target = target.with_attribute("widths", np.linspace(0.1, 1, 20, dtype=np.float32))
    box = run("Box").geometry
    instances = run("Instance", geometry=box, target=target, scale=0.5).geometry
    assert not instances.count("point")
    real, copies = (
        run("Realize", geometry=instances).geometry,
        run("CopyToPoints", geometry=box, target=target, scale=0.5),
    )
    for name in ("points", "normals", "copyIndex"):
        np.testing.assert_allclose(real[name].numpy(), copies.geometry[name].numpy(), atol=1e-5)


def test_models_are_picked_by_number_by_name_or_at_random(run, mesh):
    kit = mesh(np.eye(5, 3), [(0, 1, 2), (1, 2, 3, 4)], {"name": "face"}, name=["tri", "quad"])
    target = Bundle({"points": np.zeros((3, 3), np.float32), "kind": ["tri", "tri", "quad"], "n": np.int32([0, 3, 2])})
    for pick, counts in (("kind", [4, 3, 3]), ("n", [4, 4, 3])):
        result = realized(run("Instance", geometry=kit, target=target, pieces="name", pick=pick).geometry)
        assert result["faceVertexCounts"].numpy().tolist() == counts and result.count("point") == sum(counts)
    with pytest.raises(NodeError, match="no model is named 'quad'"):
        run("Instance", geometry=kit, target=target, pick="kind")
    many = Bundle({"points": np.zeros((900, 3), np.float32)})
    groups = run("Instance", geometry=kit, geometry2=kit, geometry4=kit, target=many).geometry.instances
    assert [len(each) for each in groups] == pytest.approx([300] * 3, abs=50)


def lattice(*shape):
    return np.indices(shape).reshape(3, -1).T + 0.5


def liquid(run, cells, width=0.1, **settings):
    points = np.float32(cells * width)
    arrays = {
        "points": points,
        "widths": np.full(len(points), width, np.float32),
        "velocities": points * 0 + np.float32([1, 2, 3]),
    }
    return run("MeshFromParticles", geometry=Bundle(arrays), **settings).geometry


@pytest.mark.parametrize("jitter", [0, 1])
@pytest.mark.parametrize("shape", [(1, 1, 1), (12, 1, 1), (10, 1, 10), (9, 10, 11)])
def test_a_liquid_has_the_volume_of_its_particles(run, enclosed, shape, jitter):
    cells = lattice(*shape)
    surface = liquid(run, cells + jitter * np.random.default_rng(0).uniform(-0.5, 0.5, cells.shape) - 3)
    assert enclosed(surface) == pytest.approx(len(cells) * 1e-3, rel=0.02)
    np.testing.assert_allclose(surface["velocities"].numpy() - (1, 2, 3), 0, atol=1e-4)


def test_a_ball_of_liquid_is_round_and_far_drops_cost_nothing(run, enclosed):
    cells = lattice(16, 16, 16) - 8
    cells = cells[np.linalg.norm(cells, axis=1) < 8]
    surface = liquid(run, np.vstack([cells, [3000, 3000, -3000]]))
    points = surface["points"].numpy()
    is_ball = points[:, 0] < 10
    radii = np.linalg.norm(points[is_ball], axis=1)
    assert radii.mean() == pytest.approx(0.1 * np.cbrt(len(cells) * 3 / 4 / np.pi), rel=0.005) and radii.std() < 0.012
    assert ((surface["normals"].numpy()[is_ball] * points[is_ball]).sum(1) / radii).min() > 0.95
    assert np.linalg.norm(points[~is_ball] - (300, 300, -300), axis=1).mean() == pytest.approx(0.062, rel=0.15)


def test_a_bubble_stays_and_a_gap_goes(run, enclosed):
    cells = lattice(16, 16, 16) - 8
    for radius, has_hollow in ((4, True), (1.7, False)):
        kept = cells[np.linalg.norm(cells, axis=1) > radius]
        surface = liquid(run, kept)
        assert enclosed(surface) == pytest.approx(len(kept) * 1e-3, rel=0.01)
        assert (np.linalg.norm(surface["points"].numpy(), axis=1).min() < 0.5) == has_hollow


def test_voxels_that_are_too_fine_are_refused(run):
    with pytest.raises(NodeError, match="the limit is"):
        liquid(run, lattice(2, 2, 2), voxelSize=1e-5)


def test_a_crowded_clump_deep_in_a_liquid_leaves_no_hollow(run, enclosed):
    cells = lattice(24, 24, 24) - 12
    clump = np.random.default_rng(0).uniform(-1, 1, (300, 3))
    surface = liquid(run, np.random.default_rng(1).permutation(np.vstack([cells, clump])))
    assert enclosed(surface) == pytest.approx(len(cells) * 1e-3, rel=0.01)
    assert abs(surface["points"].numpy() + 0.05).max(axis=1).min() > 1.05


@pytest.mark.parametrize("kind", ["CopyToPoints", "Instance"])
def test_copies_follow_normals_that_are_on_faces(run, kind):
    box, tip = run("Box").geometry, Bundle({"points": np.float32([[0, 1, 0]])})
    tips = realized(run(kind, geometry=tip, target=box).geometry)["points"].numpy()
    np.testing.assert_allclose(tips, box["points"].numpy() * (1 + 2 / 3**0.5), atol=1e-6)


def test_an_attribute_of_instances_can_be_promoted(run):
    target = Bundle({"points": np.zeros((2, 3), np.float32), "kind": np.int32([3, 4])})
    boxes = run("Instance", geometry=run("Box").geometry, target=target).geometry
    promoted = run("PromoteAttribute", geometry=boxes, name="kind", domain="face").geometry
    assert promoted["kind"].numpy().tolist() == [3] * 6 + [4] * 6
