import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treadle as wp
from treadle_ogn import Bundle, Engine, Graph, NodeError

SQUARE = [[0, 0, 0], [0, 0, 1], [1, 0, 1], [1, 0, 0]]
# Each node that reads geometry, with the ports that take it and the settings that make it do some work.
READERS = {
    "Transform": (["geometry"], {"scale": [-1, 2, 1]}),
    "Merge": (["geometry", "geometry2"], {}),
    "Normals": (["geometry"], {"domain": "corner"}),
    "Triangulate": (["geometry"], {}),
    "Scatter": (["geometry"], {}),
    "FillWithParticles": (["geometry"], {"jitter": 1}),
    "Emit": (["source"], {"randomSpeed": 1}),
    "Delete": (["geometry"], {"mask": False}),
    "CopyToPoints": (["geometry", "target"], {}),
    "TransferAttributes": (["geometry", "source"], {}),
    "Smooth": (["geometry"], {"pinBoundary": False}),
    "Project": (["geometry", "target"], {}),
    "Sort": (["geometry"], {}),
}


def read(run, kind, geometry):
    ports, settings = READERS.get(kind, (["geometry"], {}))
    return run(kind, **dict.fromkeys(ports, geometry), **settings).geometry


def arrays(geometry, *names):
    return [geometry[name].numpy() for name in names]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_a_sphere_and_a_box_are_closed_and_face_outwards(run, enclosed):
    sphere = run("Sphere", radius=2, segments=64, rings=48).geometry
    assert enclosed(sphere) == pytest.approx(32 / 3 * np.pi, rel=0.01)
    assert_allclose(*arrays(sphere, "points"), 2 * sphere["normals"].numpy())
    box = run("Box", size=[1, 2, 3], dims=[2, 3, 4], center=[5, 0, 0]).geometry
    assert enclosed(box) == pytest.approx(6) and box.count("point") == 3 * 4 * 5 - 1 * 2 * 3
    assert_allclose(box["normals"].numpy(), run("Normals", geometry=box, domain="face").geometry["normals"].numpy())


@pytest.mark.parametrize("scale", [(1, 2, 3), (-1, 2, 3)])
def test_normals_and_velocities_follow_a_transform(run, enclosed, scale):
    sphere = run("Normals", geometry=run("Sphere").geometry, domain="face").geometry
    sphere = sphere.with_attribute("velocities", sphere["points"])
    moved = run("Transform", geometry=sphere, scale=scale, rotate=[10, 20, 30], translate=[1, 2, 3]).geometry
    turn = np.reshape(wp.quat_to_matrix(wp.quat_rpy(*np.radians([10, 20, 30]).tolist())), (3, 3))
    expected = sphere["points"].numpy() * scale @ turn.T
    assert_allclose(arrays(moved, "points", "velocities"), [np.add(expected, [1, 2, 3]), expected], atol=1e-5)
    assert enclosed(moved) == pytest.approx(6 * enclosed(sphere), rel=1e-4)
    fresh = run("Normals", geometry=moved, domain="face").geometry
    assert_allclose(moved["normals"].numpy(), fresh["normals"].numpy(), atol=1e-4)
    assert moved["faceVertexCounts"].ptr == sphere["faceVertexCounts"].ptr


def test_merge_finds_a_domain_for_each_attribute(run, mesh, enclosed):
    box, sphere = run("Box").geometry, run("Sphere").geometry
    red = box.with_attribute("displayColor", np.float32([[1, 0, 0]]), "whole")
    blue = sphere.with_attribute("displayColor", np.float32([[0, 0, 1]]), "whole")
    both = run("Merge", geometry=red, geometry2=blue).geometry
    assert enclosed(both) == pytest.approx(1 + enclosed(sphere))
    expected = [box["normals"].numpy().repeat(4, 0), sphere["normals"].numpy()[sphere["faceVertexIndices"].numpy()]]
    assert_array_equal(both["normals"].numpy(), np.concatenate(expected))
    assert both["displayColor"].numpy()[7:9].tolist() == [[1, 0, 0], [0, 0, 1]]
    with pytest.raises(NodeError, match="'st' holds vec2f in one part and float32"):
        run("Merge", geometry=box, geometry2=mesh(SQUARE, [], st=np.zeros(4, np.float32)))


def test_normals_weigh_by_angle_and_keep_cusps(run):
    box = run("Triangulate", geometry=run("Box").geometry).geometry
    assert_allclose(run("Normals", geometry=box).geometry["normals"].numpy(), unit(box["points"].numpy()), atol=1e-6)
    sharp = run("Normals", geometry=box, domain="corner").geometry
    assert_allclose(sharp["normals"].numpy(), box["normals"].numpy().repeat(3, 0), atol=1e-6)


def test_concave_polygons_become_triangles_that_do_not_overlap(run, mesh):
    rng = np.random.default_rng(1)
    sizes = rng.integers(4, 30, 200)
    stars = [rng.uniform(0.1, 1, n) * np.exp(2j * np.pi * np.arange(n) / n) for n in sizes]
    flat = np.concatenate(stars)
    faces = np.split(np.arange(len(flat)), np.cumsum(sizes)[:-1])
    domains, extras = {"own": "corner", "face": "face"}, {"own": np.arange(len(flat)), "face": np.arange(200)}
    polygons = mesh(np.stack([flat.real, flat.imag, flat.real], axis=1), faces, domains, **extras)
    indices, own, face = arrays(run("Triangulate", geometry=polygons).geometry, "faceVertexIndices", "own", "face")
    a, b, c = flat[indices.reshape(-1, 3)].T
    areas = ((b - a).conj() * (c - a)).imag
    assert areas.min() > -1e-6 and (own == indices).all()
    assert_allclose(np.bincount(face, abs(areas)), [(s.conj() * np.roll(s, -1)).imag.sum() for s in stars], rtol=1e-4)


def test_scatter_goes_by_area_and_density_and_blends_attributes(run, mesh):
    points = np.float32([*SQUARE, [4, 0, 1], [4, 0, 0]])
    extras = {"x": points[:, 0].astype(float), "d": np.int32([3, 1])}
    strip = mesh(points, [[0, 1, 2, 3], [3, 2, 4, 5]], {"d": "face"}, **extras)
    cloud, x, face = arrays(run("Scatter", geometry=strip, count=40000).geometry, "points", "x", "sourceFace")
    assert_allclose(np.histogram2d(cloud[:, 0], cloud[:, 2], (8, 2))[0], 2500, rtol=0.08)
    assert_allclose(x, cloud[:, 0], atol=1e-5)
    assert_array_equal(face, x > 1)
    assert_array_equal(run("Scatter", geometry=strip, count=9).geometry["points"].numpy(), cloud[:9])
    dense = run("Scatter", geometry=strip, count=40000, densityAttribute="d").geometry
    assert dense["sourceFace"].numpy().mean() == pytest.approx(0.5, abs=0.01)


def test_particles_fill_overlapping_spheres(run):
    sphere = run("Sphere", segments=64, rings=32).geometry
    pair = run("Merge", geometry=sphere, geometry2=run("Transform", geometry=sphere, translate=[0.5, 0, 0]).geometry)
    (points,) = arrays(run("FillWithParticles", geometry=pair.geometry, spacing=0.04, jitter=1).geometry, "points")
    assert len(points) * 0.04**3 == pytest.approx(np.pi / 3 - 5 * np.pi / 96, rel=0.02)
    assert np.linalg.norm(points[:, None] - [[0, 0, 0], [0.5, 0, 0]], axis=2).min(axis=1).max() <= 0.5
    (deep,) = arrays(run("FillWithParticles", geometry=sphere, margin=0.2).geometry, "points")
    assert 0.27 < np.linalg.norm(deep, axis=1).max() <= 0.3


def test_emit_keeps_its_rate_and_ends_lives_in_a_zone():
    graph = Graph()
    begin, end = graph.add_zone()
    graph.set(f"{begin}.substeps", 3)
    graph.add("treadle.Emit", "emit", inputs={"rate": 100, "lifetime": 1, "radius": 1})
    for source, target in ((f"{begin}.geometry", "emit.geometry"), ("emit.geometry", f"{end}.geometry")):
        graph.connect(source, target)
    graph.connect(f"{begin}.deltaSeconds", "emit.deltaSeconds")
    engine = Engine(graph)
    assert engine.evaluate(f"{end}.geometry", 13)["ids"].numpy().tolist() == list(range(50))
    ids, age, points = arrays(engine.evaluate(f"{end}.geometry", 49), "ids", "age", "points")
    assert abs(len(ids) - 100) <= 1 and ids[-1] == 199 and 0.97 < age.max() < 1
    assert len(np.unique(points, axis=0)) == len(ids)
    graph.set("emit.maxCount", 20)
    assert engine.evaluate(f"{end}.geometry", 13).count("point") == 20


@pytest.mark.parametrize("domain", ["point", "face"])
def test_delete_keeps_each_attribute_with_its_element(run, domain):
    box = run("Box", dims=[3, 3, 3]).geometry
    mask = np.random.default_rng(2).random(box.count(domain)) < 0.3
    left = run("Delete", geometry=box.with_attribute("mask", mask, domain)).geometry
    quads = box["faceVertexIndices"].numpy().reshape(-1, 4)
    kept = ~(mask[quads].any(axis=1) if domain == "point" else mask)
    points, indices, normals, st = arrays(left, "points", "faceVertexIndices", "normals", "st")
    assert_array_equal(points[indices], box["points"].numpy()[quads[kept].ravel()])
    assert_array_equal(normals, box["normals"].numpy()[kept])
    assert_array_equal(st, box["st"].numpy()[kept.repeat(4)])
    assert len(points) == ((~mask).sum() if domain == "point" else len(set(quads[kept].flat)))


def test_copies_are_turned_scaled_and_coloured(run, enclosed):
    box, normals = run("Box").geometry, np.float32([[0, -1, 0], [0.6, 0, 0.8]])
    extras = {"scales": np.float32([[1, 2, 3], [-1, 1, 1]]), "widths": np.float32([1, 2]), "heat": np.int32([4, 5])}
    target = Bundle({"points": np.float32([[0, 0, 0], [9, 0, 0]]), "normals": normals, **extras})
    copies = run("CopyToPoints", geometry=box, target=target).geometry
    assert enclosed(copies) == pytest.approx(6 + 8, rel=1e-5)
    assert copies["heat"].numpy().tolist() == [4] * 8 + [5] * 8
    assert_allclose(copies["normals"].numpy()[[3, 9]], normals, atol=1e-6)
    fresh = run("Normals", geometry=copies, domain="face").geometry
    assert_allclose(copies["normals"].numpy(), fresh["normals"].numpy(), atol=1e-5)


def test_transfer_from_a_cloud_matches_brute_force(run):
    source, points = np.random.default_rng(3).random((2, 500, 3), np.float32)
    geometry = Bundle({"points": points, "n": np.full(500, -1)})
    cloud = Bundle({"points": source, "n": np.arange(500)})
    distances = np.linalg.norm(points[:, None] - source, axis=2)
    result = run("TransferAttributes", geometry=geometry, source=cloud, maxDistance=0.08).geometry
    assert_array_equal(result["n"].numpy(), np.where(distances.min(axis=1) < 0.08, distances.argmin(axis=1), -1))


def test_project_finds_the_closest_place_on_a_box(run):
    points = unit(np.random.default_rng(4).normal(size=(300, 3))).astype(np.float32)
    assert_allclose(
        run("Project", points=points, target=run("Box").geometry).points.numpy(), points.clip(-0.5, 0.5), atol=1e-6
    )


def test_noise_is_bounded_and_can_follow_normals(run):
    sphere = run("Sphere").geometry
    for along in (False, True):
        push = (
            run("NoiseDeform", geometry=sphere, alongNormals=along, frequency=5).points.numpy()
            - sphere["points"].numpy()
        )
        assert 0.03 < abs(push).max() < 0.15
        assert (abs(np.cross(push, sphere["normals"].numpy())).max() < 1e-6) == along
    box = run("Box").geometry  # Its normals are on its faces.
    push = (
        run("NoiseDeform", geometry=box, alongNormals=True, offset=[0.1, 0.2, 0.3]).points.numpy()
        - box["points"].numpy()
    )
    assert abs(push).max() > 0.001 and abs(np.cross(push, box["points"].numpy())).max() < 1e-6
    with pytest.raises(NodeError, match="add a Normals node"):
        run("NoiseDeform", geometry=box.without("normals"), alongNormals=True)


def test_smooth_matches_the_laplacian_and_can_keep_volume(run, enclosed):
    heat = np.random.default_rng(5).random((6, 6), np.float32)
    grid = run("Grid", dims=[5, 5]).geometry.with_attribute("heat", heat.flatten())
    for _ in range(3):
        heat[1:-1, 1:-1] = (
            heat[1:-1, 1:-1] / 2 + (heat[:-2, 1:-1] + heat[2:, 1:-1] + heat[1:-1, :-2] + heat[1:-1, 2:]) / 8
        )
    assert_allclose(
        run("Smooth", geometry=grid, attribute="heat", iterations=3).geometry["heat"].numpy(), heat.ravel(), rtol=1e-5
    )
    sphere = run("Sphere").geometry
    shrunk, kept = (enclosed(run("Smooth", geometry=sphere, preserveVolume=keep).geometry) for keep in (False, True))
    assert shrunk < 0.9 * enclosed(sphere) and kept == pytest.approx(enclosed(sphere), rel=0.02)


@pytest.mark.parametrize("kind", [*READERS, "NoiseDeform", "Random", "SampleVolume"])
def test_empty_geometry_gives_empty_geometry(run, mesh, kind):
    for empty in (Bundle(), mesh(np.zeros((0, 3)), [])):
        assert not read(run, kind, empty).count("point")


@pytest.mark.parametrize("kind", READERS)
def test_a_face_out_of_range_is_named(run, mesh, kind):
    with pytest.raises(NodeError, match="uses point 7, but there are 4 points"):
        read(run, kind, mesh(SQUARE, [[0, 1, 2], [0, 2, 7]]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [*READERS, "NoiseDeform"])
def test_a_nan_point_and_degenerate_faces_spoil_nothing_else(run, mesh, kind):
    faces = [[0, 1, 2, 3], [], [1], [1, 2], [2, 2, 2], [0, 1, 0, 1, 0], [0, 1, 4, 2]]
    result = read(run, kind, mesh([*SQUARE, [np.nan, 0, 0]], faces, heat=np.float32([1, 2, 3, 4, 5])))
    spoilt = {"Merge": 2, "CopyToPoints": 9, "Scatter": 0, "Emit": 0, "FillWithParticles": 0}.get(kind, 1)
    assert np.isnan(result["points"].numpy()).any(axis=1).sum() == spoilt
    assert all(np.isfinite(result[name].numpy()).all() for name in result if name != "points")


@pytest.mark.parametrize("kind", ["Normals", "Triangulate", "Scatter", "Smooth", "Emit"])
def test_results_repeat_bit_for_bit(run, kind):
    sphere = run("NoiseDeform", geometry=run("Sphere", segments=300, rings=200).geometry).geometry
    first, second = (read(run, kind, sphere) for _ in range(2))
    assert all(first[name].numpy().tobytes() == second[name].numpy().tobytes() for name in first)


def test_merge_joins_again_only_what_changed():
    graph = Graph()
    graph.add("treadle.Box", "box")
    graph.add("treadle.Sphere", "ball")
    graph.add("treadle.Merge", "both")
    graph.connect("box.geometry", "both.geometry")
    graph.connect("ball.geometry", "both.geometry2")
    engine = Engine(graph)
    first = engine.evaluate("both.geometry")
    for radius, rings in ((2, 16), (3, 16), (4, 16), (4, 5)):
        graph.set("ball.radius", radius)
        graph.set("ball.rings", rings)
        both, fresh = (each.evaluate("both.geometry") for each in (engine, Engine(graph)))
        assert (both["faceVertexIndices"] is first["faceVertexIndices"]) == (both["st"] is first["st"]) == (rings == 16)
        for name in fresh:
            assert_array_equal(both[name].numpy(), fresh[name].numpy())
