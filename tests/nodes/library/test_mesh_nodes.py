"""Mesh and volume operators, against plain loops and known volumes."""

import numpy as np
import pytest

import treadle as wp
from treadle_ogn import Bundle, NodeError
from treadle_ogn.toolkit import merged


def faces_of(geometry):
    ends = np.cumsum(geometry["faceVertexCounts"].numpy())[:-1]
    return [face.tolist() for face in np.split(geometry["faceVertexIndices"].numpy(), ends)]


def test_shapes_have_their_volumes(run, enclosed):
    assert enclosed(run("Tube", segments=4, radius=1, height=3, rings=2).geometry) == pytest.approx(6)
    assert enclosed(run("Tube", segments=4, radius=1, height=3, taper=0).geometry) == pytest.approx(2)
    assert enclosed(run("Torus", segments=90, sides=60).geometry) == pytest.approx(np.pi**2 * 0.15**2, rel=0.005)


def catmull_clark(points, faces):
    middles, sides = [points[face].mean(0) for face in faces], {}
    for at, face in enumerate(faces):
        for edge in zip(face, np.roll(face, 1), strict=True):
            sides.setdefault(frozenset(edge), []).append(middles[at])
    moved = []
    for i, point in enumerate(points):
        around = [middle for middle, face in zip(middles, faces, strict=True) if i in face]
        halves = [points[list(edge)].mean(0) for edge in sides if i in edge]
        moved.append((np.mean(around, 0) + 2 * np.mean(halves, 0) + (len(around) - 3) * point) / len(around))
    return np.array([*moved, *middles, *((points[list(edge)].sum(0) + sum(two)) / 4 for edge, two in sides.items())])


def test_subdivision_follows_catmull_and_clark(run, enclosed):
    cone = run("Tube", segments=5, rings=2, taper=0).geometry
    once, twice = (run("Subdivide", geometry=cone, levels=levels).geometry for levels in (1, 2))
    for coarse, fine in ((cone, once), (once, twice)):
        expected, found = catmull_clark(coarse["points"].numpy(), faces_of(coarse)), fine["points"].numpy()
        assert len(found) == len(expected) and np.linalg.norm(found - expected[:, None], axis=2).min(1).max() < 1e-6
    assert enclosed(twice) > 0
    for settings in ({"creaseAngle": 45}, {"smooth": False}):
        assert enclosed(run("Subdivide", geometry=run("Box").geometry, levels=2, **settings).geometry) == pytest.approx(
            1
        )


def test_subdivision_keeps_coordinates_on_a_sheet_and_rounds_a_curve(run):
    grid = run("Grid", dims=[2, 3]).geometry
    grid = grid.without("st").with_attribute(
        "st", grid["points"].numpy()[grid["faceVertexIndices"].numpy(), ::2], "corner"
    )
    fine = run("Subdivide", geometry=grid, levels=2).geometry
    corners = fine["points"].numpy()[fine["faceVertexIndices"].numpy()]
    np.testing.assert_allclose(fine["st"].numpy(), corners[:, ::2], atol=1e-6)
    loop = run("Subdivide", geometry=run("Circle", segments=4, radius=1).geometry, levels=6).geometry
    assert np.linalg.norm(loop["points"].numpy(), axis=1).max() == pytest.approx(2 / 3, abs=1e-3)


def test_a_soup_is_welded_and_cleaned_into_a_solid(run, mesh, enclosed):
    box = run("Box").geometry
    corners = box["points"].numpy()[box["faceVertexIndices"].numpy()]
    faces = [*np.arange(24).reshape(6, 4).tolist(), [0, 1, 2, 3], [0, 1, 1], [0, 1, 24]]
    faces[2].reverse()
    jitter = np.random.default_rng(0).uniform(-1e-5, 1e-5, corners.shape)
    soup = mesh(np.vstack([corners + jitter, [np.nan] * 3, [9, 9, 9]]), faces)
    solid = run("Clean", geometry=run("Weld", geometry=soup).geometry).geometry
    assert (solid.count("point"), solid.count("face")) == (8, 6) and enclosed(solid) == pytest.approx(1, abs=1e-3)


def test_extrusions_add_their_volumes(run, enclosed):
    box, sheet = run("Box").geometry, run("Grid", size=[1, 1], dims=[3, 2]).geometry
    top = run("Group", geometry=box, by="direction", domain="face").geometry
    for geometry, settings, volume in (
        (box, {"distance": 0.5}, 8),
        (box, {"distance": 0.5, "individual": True}, 4),
        (top, {"distance": 3, "inset": 0.25, "selection": "group"}, 1 + 1.75),
        (sheet, {"distance": 0.2, "keepBack": True}, 0.2),
        (sheet, {"distance": -0.2, "keepBack": True}, 0.2),
    ):
        assert enclosed(run("Extrude", geometry=geometry, **settings).geometry) == pytest.approx(volume, rel=1e-3)


def test_booleans_have_their_volumes_and_attributes(run, enclosed):
    first, second, third = (run("Box", center=center).geometry for center in ([0, 0, 0], [0.5] * 3, [0.5, 0.5, 0.25]))
    first, second = (each.with_attribute("height", each["points"].numpy()[:, 1].copy()) for each in (first, second))
    for operation, volume in (("subtract", 0.875), ("union", 1.875), ("intersect", 0.125)):
        result = run("Boolean", geometry=first, other=second, operation=operation).geometry
        assert enclosed(result) == pytest.approx(volume)
        points = result["points"].numpy()
        np.testing.assert_allclose(result["height"].numpy(), points[:, 1], atol=1e-6)
        a, b, c = points[np.transpose(faces_of(result))]
        assert ((result["normals"].numpy()[::3] * np.cross(b - a, c - a)).sum(1) > 0).all()
    assert enclosed(run("Boolean", geometry=first, other=merged([second, third])).geometry) == pytest.approx(1 - 0.1875)
    with pytest.raises(NodeError, match="not a closed solid"):
        run("Boolean", geometry=first, other=run("Grid").geometry)


@pytest.mark.parametrize(
    ("kind", "length"), [("Box", 0.1), ("Sphere", 0.06), ("Tube", 0.1), ("Torus", 0.08), ("Grid", 0.1)]
)
def test_remeshing_gives_even_triangles_of_the_same_shape(run, enclosed, kind, length):
    old = run(kind).geometry
    new = run("Remesh", geometry=old.with_attribute("rest", old["points"]), length=length).geometry
    corners = new["points"].numpy()[faces_of(new)]
    sides = np.roll(corners, 1, 1) - corners
    sizes = np.linalg.norm(sides, axis=2)
    angles = np.degrees(np.arccos(-(sides * np.roll(sides, 1, 1)).sum(2) / (sizes * np.roll(sizes, 1, 1))))
    assert sizes.mean() == pytest.approx(length, rel=0.12) and np.percentile(angles, 2) > 35 and angles.min() > 12
    np.testing.assert_allclose(new["rest"].numpy(), new["points"].numpy(), atol=0.1 * length)
    assert run("Measure", geometry=new).total == pytest.approx(run("Measure", geometry=old).total, rel=0.02)
    assert kind == "Grid" or enclosed(new) == pytest.approx(enclosed(old), rel=1e-4 if kind == "Box" else 0.06)


def sampled(run, volume, places):
    return run("SampleVolume", volume=volume, points=np.float32(places)).values.numpy()


VOXELS = np.indices((30, 30, 30)).reshape(3, -1).T - 10


def test_volumes_from_points_match_brute_force(run):
    points, places = np.random.default_rng(0).uniform(-0.3, 0.9, (20, 3)), VOXELS * 0.1
    cloud = Bundle({"points": np.float32(points), "velocities": np.tile(np.float32([1, 2, 3]), (20, 1))})
    distances = np.linalg.norm(places[:, None] - points, axis=2).min(1)
    settings = {"geometry": cloud, "voxelSize": 0.1, "width": 0.2}
    found = sampled(run, run("VolumeFromPoints", kind="distance", **settings).volume, places)
    np.testing.assert_allclose(found, np.minimum(distances - 0.1, 0.3), atol=1e-5)
    assert sampled(run, run("VolumeFromPoints", **settings).volume, places).sum() == pytest.approx(20 * 8, rel=0.01)
    found = sampled(run, run("VolumeFromPoints", kind="attribute", attribute="velocities", **settings).volume, points)
    np.testing.assert_allclose(found - (1, 2, 3), 0, atol=1e-4)
    assert run("VolumeFromPoints").volume.get_tile_count() == 0


def test_blur_and_combine_match_numpy(run):
    block = np.random.default_rng(0).random((9, 8, 7), np.float32)
    volume = run("VolumeFromArray", array=wp.array(block, float), voxelSize=1).volume
    expected = dense = np.pad(block, ((10, 11), (10, 12), (10, 13)))
    weights = np.exp(-0.5 * (np.arange(-6, 7) / 2) ** 2)
    for axis in range(3):
        expected = np.apply_along_axis(np.convolve, axis, expected, weights / weights.sum(), "same")
    blurred = run("BlurVolume", volume=volume, radius=2).volume
    np.testing.assert_allclose(sampled(run, blurred, VOXELS), expected.ravel(), atol=1e-5)
    other = run("VolumeFromArray", array=wp.array(block, float), voxelSize=1.5, origin=[-7, 0, 3], background=1).volume
    found = sampled(run, run("CombineVolumes", volume=volume, other=other, operation="subtract").volume, VOXELS)
    np.testing.assert_allclose(found, dense.ravel() - sampled(run, other, VOXELS), atol=1e-5)


def test_a_puff_goes_round_with_the_flow(run):
    x, y, z = np.indices((9, 9, 9)) * 5.0 - 20
    flow = wp.array(np.stack([-y, x, 0 * z], axis=-1), wp.vec3)
    velocity = run("VolumeFromArray", array=flow, voxelSize=5, origin=[-20] * 3).volume
    puff = run("VolumeFromPoints", geometry=Bundle({"points": np.float32([[10, 0, 0]])}), voxelSize=1, width=2).volume
    moved = run("AdvectVolume", volume=puff, velocity=velocity, deltaSeconds=np.pi / 2).volume
    values = sampled(run, moved, VOXELS)
    assert values.sum() == pytest.approx(8, rel=0.02) and moved.get_tile_count() <= 8
    np.testing.assert_allclose(values @ VOXELS / values.sum(), [0, 10, 0], atol=0.05)
