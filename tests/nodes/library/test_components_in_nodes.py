"""The library's nodes on curves, instances, volumes and strings, and on attributes that have a meaning."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treadle as wp
from treadle_ogn import Bundle, Engine, Graph
from treadle_ogn.toolkit import Instances, realized, transformed

U_SHAPE = [[x, 0, z] for x, z in ([0, 0], [0, 3], [1, 3], [1, 1], [2, 1], [2, 3], [3, 3], [3, 0])]


def shifted(*offsets):
    matrices = np.tile(np.eye(4), (len(offsets), 1, 1))
    matrices[:, :3, 3] = offsets
    return matrices


def cloud(count, seed, **shapes):
    rng = np.random.default_rng(seed)
    return Bundle(
        {name: np.float32(rng.uniform(0.5, 2, (count, *shape))) for name, shape in ({"points": (3,)} | shapes).items()}
    )


@pytest.fixture
def strands():
    points = np.float32([[0, 0, 0], [1, 0, 0], [0, 5, 0], [1, 5, 0], [3, 5, 0]])
    return Bundle(
        {"points": points, "curveVertexCounts": np.int32([2, 3]), "name": ["short", "long"]}, {"name": "curve"}
    )


@pytest.mark.parametrize(
    ("kind", "port", "settings"),
    [
        ("Scatter", "geometry", {}),
        ("FillWithParticles", "geometry", {"spacing": 0.25}),
        ("Emit", "source", {}),
        ("Normals", "geometry", {}),
        ("Triangulate", "geometry", {}),
        ("Smooth", "geometry", {}),
        ("Sort", "geometry", {}),
        ("Transform", "geometry", {"scale": [-1, 2, 3], "rotate": [10, 20, 30]}),
        ("SetAttribute", "geometry", {"name": "material", "value": "wood", "domain": "face"}),
        ("TransferAttributes", "source", {"geometry": cloud(9, 0)}),
        ("CopyToPoints", "target", {"geometry": cloud(2, 0)}),
        ("CopyToPoints", "geometry", {"target": cloud(2, 0, orientations=(4,))}),
        ("Project", "target", {"geometry": cloud(9, 0)}),
    ],
)
def test_instances_give_what_real_copies_give(run, kind, port, settings):
    pair = Bundle(instances=[Instances(run("Box").geometry, shifted([0, 0, 0], [3, 0, 0]))])
    got, expected = (realized(run(kind, **settings, **{port: each}).geometry) for each in (pair, realized(pair)))
    assert got.count("point") and set(got) == set(expected)
    for name in expected:
        assert_allclose(got[name].numpy(), expected[name].numpy(), atol=1e-5, err_msg=name)


def test_scatter_and_transfer_follow_curves(run, strands):
    points = run("Scatter", geometry=strands, count=20000).geometry
    x, y, _ = points["points"].numpy().T
    assert_array_equal(points.strings("name"), np.where(y == 0, "short", "long"))
    assert_allclose(np.histogram(x + 1.0 * (y > 0), 8, (0, 4))[0], 2500, rtol=0.08)
    probes = Bundle({"points": np.float32([[2, 4, 0], [0.5, 1, 0], [50, 0, 0]]), "name": ["a", "b", "c"]})
    found = run("TransferAttributes", geometry=probes, source=strands, names="name points", maxDistance=2).geometry
    assert found.strings("name").tolist() == ["long", "short", "c"]
    assert_allclose(found["points"].numpy(), [[2, 5, 0], [0.5, 0, 0], [50, 0, 0]], atol=1e-6)


def test_curves_are_smoothed_sorted_and_deleted(run, strands):
    smooth = run("Smooth", geometry=strands, iterations=1, strength=1).geometry
    assert smooth["points"].numpy()[:, 0].tolist() == [0, 1, 0, 1.5, 3]
    ordered = run("Sort", geometry=strands, attribute="points", component=0, descending=True).geometry
    assert_array_equal(ordered["points"].numpy()[ordered["curveVertexIndices"].numpy()], strands["points"].numpy())
    left = run("Delete", geometry=strands, mask=np.array([True, False]), domain="curve").geometry
    assert left.strings("name").tolist() == ["long"] and left["curveVertexIndices"].numpy().tolist() == [0, 1, 2]


def test_delete_removes_instances(run, strands):
    group = Instances(strands, shifted([1, 0, 0], [2, 0, 0]), Bundle({"mask": np.int32([1, 0]), "tag": ["a", "b"]}))
    for settings in ({}, {"mask": np.int32([1, 0]), "domain": "instance"}):
        (left,) = run("Delete", geometry=Bundle(instances=[group]), **settings).geometry.instances
        assert left.transforms.numpy()[:, 0, 3].tolist() == [2] and left.attributes.strings("tag").tolist() == ["b"]


def test_a_volume_travels_in_geometry(run, strands):
    volume = wp.Volume.load_from_numpy(np.ones((2, 2, 2), np.float32))
    holder = run("SetAttribute", name="density", value=volume).geometry
    moved = run("Transform", geometry=run("Merge", geometry=strands, geometry2=holder).geometry, translate=[9, 0, 0])
    found = run("GetAttribute", geometry=moved.geometry, name="density").value
    assert run("SampleVolume", volume=found, points=np.float32([[9.5, 0, 0], [0.5, 0, 0]])).values.numpy().tolist() == [
        1,
        0,
    ]
    assert run("GetAttribute", geometry=moved.geometry, name="name").value == ("short", "long")


@pytest.mark.parametrize(
    ("twig", "tree"),
    [
        ({"orientations": (4,), "scales": (3,)}, {"orientations": (4,), "scales": ()}),
        ({}, {"orientations": (4,), "scales": (3,)}),
        ({"normals": (3,), "widths": ()}, {"normals": (3,), "widths": (), "scales": ()}),
    ],
)
def test_nested_copies_compose(run, twig, tree):
    def copies(model, target):
        return run("CopyToPoints", geometry=model, target=target).geometry

    leaf, twig, tree = cloud(2, 0), cloud(3, 1, **twig), cloud(4, 2, **tree)
    inside_first, outside_first = copies(copies(leaf, twig), tree), copies(leaf, copies(twig, tree))
    assert_allclose(outside_first["points"].numpy(), inside_first["points"].numpy(), atol=2e-4)


def test_copies_on_transformed_points_are_transformed_copies(run):
    leaf, points = cloud(2, 0), cloud(3, 1, orientations=(4,), scales=(3,), widths=(), accelerations=(3,))
    moved = run("Transform", geometry=points, scale=[-2, 2, 2], rotate=[10, 20, 30], translate=[1, 2, 3])
    expected = transformed(run("CopyToPoints", geometry=leaf, target=points).geometry, np.transpose(moved.matrix))
    got = run("CopyToPoints", geometry=leaf, target=moved.geometry).geometry
    for name in ("points", "accelerations"):
        assert_allclose(got[name].numpy(), expected[name].numpy(), atol=2e-4)


def test_ids_stay_distinct(run):
    three = cloud(3, 0).with_attribute("ids", np.int32([5, 0, 2]))
    for result in (
        run("Merge", geometry=three, geometry2=cloud(2, 1), geometry3=three),
        run("CopyToPoints", geometry=three, target=cloud(2, 1)),
        run("CopyToPoints", geometry=cloud(2, 1), target=three),
    ):
        assert len(set(result.geometry["ids"].numpy())) == result.geometry.count("point")


def test_scattered_points_hold_to_a_deforming_surface(run):
    sheet = run("Grid").geometry
    sheet, bent = sheet.with_attribute("restPoints", sheet["points"]), sheet["points"].numpy().copy()
    bent[:, 1] = np.sin(9 * bent[:, 0])
    flat, moved = (run("Scatter", geometry=each).geometry for each in (sheet, sheet.with_attribute("points", bent)))
    assert_array_equal(moved["points"].numpy()[:, ::2], flat["points"].numpy()[:, ::2])
    assert moved["points"].numpy()[:, 1].max() > 0.9


def test_smoothing_and_setting_points_renew_normals(run):
    sphere = run("Sphere").geometry
    squashed = run("SetAttribute", geometry=sphere, value=sphere["points"].numpy() * np.float32([1, 0.2, 1])).geometry
    for each in (squashed, run("Smooth", geometry=squashed).geometry):
        assert_array_equal(each["normals"].numpy(), run("Normals", geometry=each).geometry["normals"].numpy())


@pytest.mark.parametrize("is_instanced", [False, True])
def test_the_gap_of_a_concave_face_is_open_to_queries_and_colliders(run, mesh, is_instanced):
    floor, above = mesh(U_SHAPE, [range(8)]), Bundle({"points": np.float32([[1.5, 0.2, 1.4], [0.5, 0.2, 1.4]])})
    floor = Bundle(instances=[Instances(floor, [np.eye(4)])]) if is_instanced else floor
    assert run("Project", geometry=above, target=floor, direction=[0, -1, 0]).hit.numpy().tolist() == [False, True]
    fallen = run("Granular", geometry=above, collider=floor, deltaSeconds=0.3, ground=False).geometry["points"].numpy()
    assert fallen[0, 1] < -0.1 and fallen[1, 1] > 0


def test_two_emitters_ids_hold_still_as_they_grow():
    graph = Graph()
    graph.add("treadle.Merge", "both")
    for name, port, rate, x in (("left", "geometry", 240, -1), ("right", "geometry2", 48, 1)):
        begin, end = graph.add_zone()
        graph.add("treadle.Emit", name, inputs={"rate": rate, "lifetime": 0.2, "center": [x, 0, 0]})
        for source, target in ((begin, f"{name}.geometry"), (name, f"{end}.geometry"), (end, f"both.{port}")):
            graph.connect(f"{source}.geometry", target)
    engine, births = Engine(graph), {}
    for frame in range(2, 12):
        both = engine.evaluate("both.geometry", frame)
        for number, birth, point in zip(
            *(both[name].numpy().tolist() for name in ("ids", "birthTime", "points")), strict=True
        ):
            assert births.setdefault((birth, point[0] > 0), number) == number
    assert len(set(births.values())) == len(births) == 120
