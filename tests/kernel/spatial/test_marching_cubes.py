import numpy as np
import pytest

import treadle as wp


def surface(field, threshold=0.0, **bounds):
    cubes = wp.MarchingCubes(*field.shape, **bounds)
    cubes.surface(wp.array(field, float), threshold)
    return cubes.verts.numpy(), cubes.indices.numpy().reshape(-1, 3)


def assert_watertight(points, faces):
    """Each edge is used once in each direction, and each point by some face."""
    edges = {*map(tuple, np.stack([faces, np.roll(faces, 1, 1)], -1).reshape(-1, 2).tolist())}
    assert len(edges) == faces.size
    assert edges == {(b, a) for a, b in edges}
    assert len(np.unique(faces)) == len(points)


def test_a_sphere_has_its_radius_and_volume_and_faces_outwards():
    field = np.linalg.norm(np.mgrid[-1:1:40j, -1:1:33j, 0:2:47j] - np.reshape([0, 0, 1], (3, 1, 1, 1)), axis=0)
    points, faces = surface(field, 0.8, lower=(-1, -1, -1), upper=(1, 1, 1))
    assert_watertight(points, faces)
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 0.8, atol=1e-3)
    assert np.linalg.det(points[faces]).sum() / 6 == pytest.approx(4 / 3 * np.pi * 0.8**3, rel=0.01)


@pytest.mark.parametrize("values", [np.linspace(-1, 1, 100), [-1, 0, 1], [-1, -np.inf, np.inf, np.nan]])
def test_noise_is_watertight_in_every_case(values):
    points, faces = surface(np.pad(np.random.default_rng(0).choice(values, (20, 19, 21)), 1, constant_values=1))
    assert len(faces) > 10_000
    assert np.isfinite(points).all()
    assert_watertight(points, faces)


def test_a_plane_reaches_the_sides_of_the_field():
    points, faces = surface(np.indices((4, 5, 6))[1], 2.25)
    assert (len(points), len(faces), set(points[:, 1])) == (4 * 6, 2 * 3 * 5, {2.25})


@pytest.mark.parametrize("field", [np.ones((3, 3, 3)), np.zeros((0, 3, 3)), np.reshape([-1, 1, 1, 1], (1, 2, 2))])
def test_no_surface(field):
    assert [len(each) for each in surface(field)] == [0, 0]


def test_gradients_reach_the_field():
    field = wp.array(np.indices((2, 2, 2))[0], float, requires_grad=True)
    with wp.Tape() as tape:
        points, _ = wp.MarchingCubes.extract(field, 0.25)
    tape.backward(grads={points: wp.ones_like(points)})
    assert field.grad.numpy().tolist() == [[[-0.75] * 2] * 2, [[-0.25] * 2] * 2]


def test_a_field_of_the_wrong_shape_is_refused():
    with pytest.raises(wp.GeometryError, match=r"\(2, 2, 2\), not \(2, 2, 3\)"):
        wp.MarchingCubes(2, 2, 2).surface(wp.zeros((2, 2, 3)), 0.0)
