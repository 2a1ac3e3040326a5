import numpy as np
import pytest

import treadle as wp

RNG = np.random.default_rng(3)
A, B = RNG.normal(size=(2, 19, 3))


def rodrigues(axis, angle, v):
    cosine, sine = np.cos(angle)[:, None], np.sin(angle)[:, None]
    return v * cosine + np.cross(axis, v) * sine + axis * (axis * v).sum(1, keepdims=True) * (1 - cosine)


@pytest.mark.parametrize(
    ("expression", "result", "expected"),
    [
        ("wp.dot(a, b)", wp.float64, (A * B).sum(1)),
        ("wp.cross(a, b)", wp.vec3d, np.cross(A, B)),
        ("wp.skew(a) * b", wp.vec3d, np.cross(A, B)),
        ("wp.normalize(a) + wp.normalize(b - b)", wp.vec3d, A / np.linalg.norm(A, axis=1, keepdims=True)),
        ("wp.outer(a, b)", wp.mat33d, A[:, :, None] * B[:, None]),
        ("wp.cw_mul(a, b) - wp.cw_div(a, b)", wp.vec3d, A * B - A / B),
        ("wp.lerp(wp.min(a, b), wp.abs(b), 0.25)", wp.vec3d, 0.75 * np.minimum(A, B) + 0.25 * np.abs(B)),
        ("wp.max(a) - wp.min(b)", wp.float64, A.max(1) - B.min(1)),
        ("wp.argmax(a) * 3 + wp.argmin(b)", wp.uint32, A.argmax(1) * 3 + B.argmin(1)),
        ("wp.trace(wp.diag(a)) + wp.ddot(wp.diag(a), wp.diag(b))", wp.float64, (A + A * B).sum(1)),
        ("wp.mat33d(a, b, -a)[1]", wp.vec3d, np.stack([A[:, 1], B[:, 1], -A[:, 1]], 1)),
    ],
)
def test_vectors(expression, result, expected, mapped):
    np.testing.assert_allclose(mapped(expression, result, A, B), expected, rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_matrices(size, mapped):
    (a, b), v, kind = (
        RNG.normal(size=(2, 19, size, size)),
        RNG.normal(size=(19, size)),
        wp.types.matrix((size, size), wp.float64),
    )
    np.testing.assert_allclose(mapped("wp.inverse(a) + wp.inverse(a - a)", kind, a), np.linalg.inv(a), rtol=1e-9)
    np.testing.assert_allclose(mapped("wp.determinant(a)", wp.float64, a), np.linalg.det(a), rtol=1e-9)
    np.testing.assert_allclose(
        mapped("a * wp.transpose(b) - a @ b", kind, a, b), a @ b.transpose(0, 2, 1) - a @ b, atol=1e-13
    )
    expected = np.einsum("nij,nj->ni", a, v) + 2 * np.einsum("ni,nij->nj", v, a)
    np.testing.assert_allclose(
        mapped("a * b + 2 * (b * a)", wp.types.vector(size, wp.float64), a, v), expected, atol=1e-13
    )


def test_transforms_by_matrix(mapped):
    m = RNG.normal(size=(19, 4, 4))
    turned = np.einsum("nij,nj->ni", m[:, :3, :3], A)
    np.testing.assert_allclose(mapped("wp.transform_vector(a, b)", wp.vec3d, m, A), turned)
    np.testing.assert_allclose(mapped("wp.transform_point(a, b)", wp.vec3d, m, A), turned + m[:, :3, 3])


@pytest.mark.parametrize(
    ("expression", "turns"),
    [
        ("wp.quat_rotate(Q, c)", 1),
        ("wp.quat_rotate_inv(Q, c)", -1),
        ("wp.quat_to_matrix(wp.normalize(Q * Q * 3.0)) * c", 2),
    ],
)
def test_quaternions_rotate_as_rodrigues_says(expression, turns, mapped):
    axis, angle = A / np.linalg.norm(A, axis=1, keepdims=True), RNG.uniform(-7, 7, 19)
    result = mapped(expression.replace("Q", "wp.quat_from_axis_angle(a, b)"), wp.vec3d, axis, angle, B)
    np.testing.assert_allclose(result, rodrigues(axis, turns * angle, B), atol=1e-13)


def test_quaternion_products_are_hamiltons():
    assert wp.quat(1, 0, 0, 0) * wp.quat(0, 1, 0, 0) == wp.quat(0, 0, 1, 0)


@pytest.mark.parametrize("scale", [1e-4, 1.0, 300.0])
@pytest.mark.parametrize("whole", ["a", "wp.quath(a[0], a[1], a[2], wp.float16(0))"])
def test_a_float16_length_survives_squares_that_do_not_fit(whole, scale, mapped):
    halves = (A * scale).astype(np.float16)
    expected = np.linalg.norm(halves.astype(float), axis=1)
    np.testing.assert_allclose(mapped(f"wp.length({whole})", wp.float16, halves), expected, rtol=2e-3)
