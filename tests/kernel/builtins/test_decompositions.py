"""The factorings, against NumPy, on usual, degenerate and badly scaled matrices."""

import numpy as np
import pytest

import treadle as wp

TOLERANCES = {wp.float16: 4e-3, wp.float32: 4e-6, wp.float64: 1e-14}


def matrices(size, kind):
    rng = np.random.default_rng(size)
    usual = rng.normal(size=(400, size, size))
    turns = np.linalg.qr(usual)[0]
    graded = turns * 10.0 ** rng.uniform(-12, 0, (400, 1, size)) @ turns[::-1]
    reach = float(np.finfo(kind._numpy_).max) ** 0.7
    parts = [usual, turns, turns + 1e-4 * usual, graded, rng.integers(-1, 2, usual.shape), usual * reach]
    return np.concatenate([*parts, usual[:, :1] * usual[:, :, :1], usual / reach]).astype(kind._numpy_)


def factor(kernel_of, name, given, kind, results):
    size = given.shape[1]
    kinds = {"M": wp.mat((size, size), kind), "V": wp.vec(size, kind)}
    parameters = "".join(f", out{at}: wp.array[{each}]" for at, each in enumerate(results))
    targets = ", ".join(f"out{at}[i]" for at in range(len(results)))
    kernel = kernel_of(f"a: wp.array[M]{parameters}", f"i = wp.tid()\n{targets} = wp.{name}(a[i])", **kinds)
    outputs = [wp.zeros(len(given), dtype=kinds[each]) for each in results]
    wp.launch(kernel, len(given), [wp.array(given, dtype=kinds["M"]), *outputs])
    return [each.numpy().astype(float) for each in outputs]


def assert_close(found, expected, like, kind):
    scale = np.abs(like.astype(float)).max(axis=(1, 2)).reshape(-1, *[1] * (found.ndim - 1))
    assert np.max(np.abs(found - expected) / np.maximum(scale, np.finfo(kind._numpy_).tiny)) <= TOLERANCES[kind]


def assert_orthonormal(q, kind, rotation=True):
    assert np.abs(q @ q.swapaxes(1, 2) - np.eye(q.shape[1])).max() <= TOLERANCES[kind]
    assert not rotation or np.all(np.linalg.det(q) > 0)


@pytest.mark.parametrize("kind", TOLERANCES)
@pytest.mark.parametrize("size", [2, 3])
def test_singular_values(size, kind, kernel_of):
    a = matrices(size, kind)
    u, sigma, v = factor(kernel_of, f"svd{size}", a, kind, "MVM")
    assert_close(u * sigma[:, None] @ v.swapaxes(1, 2), a, a, kind)
    assert_close(np.abs(sigma), np.linalg.svd(a.astype(float), compute_uv=False), a, kind)
    assert np.all(sigma[:, :2] >= 0)
    assert_orthonormal(u, kind, rotation=size == 3)
    assert_orthonormal(v, kind)


@pytest.mark.parametrize("kind", TOLERANCES)
def test_qr(kind, kernel_of):
    a = matrices(3, kind)
    q, r = factor(kernel_of, "qr3", a, kind, "MM")
    assert_close(q @ r, a, a, kind)
    assert not np.tril(r, -1).any()
    assert_orthonormal(q, kind)


@pytest.mark.parametrize("kind", TOLERANCES)
def test_eigenvalues(kind, kernel_of):
    a = matrices(3, kind)
    a = a + a.swapaxes(1, 2)
    q, d = factor(kernel_of, "eig3", a, kind, "MV")
    assert_close(q * d[:, None] @ q.swapaxes(1, 2), a, a, kind)
    assert_close(np.sort(d), np.linalg.eigvalsh(a.astype(float)), a, kind)
    assert_orthonormal(q, kind)


def test_results_can_be_written_to_given_variables_in_plain_python():
    q, d = wp.mat33(), wp.vec3()
    wp.eig3(wp.diag(wp.vec3(1, 3, 2)), q, d)
    assert d == (1, 3, 2)
    assert q == np.eye(3)


def test_nan_does_not_hang():
    assert wp.isnan(wp.svd3(wp.mat33(wp.nan))[1])


@pytest.mark.parametrize(
    "expression",
    [
        "wp.trace(wp.svd3(m)[0] * wp.transpose(wp.svd3(m)[2])) + wp.svd3(m)[1][1]",
        "wp.qr3(m)[0][1, 2] + wp.eig3(m + wp.transpose(m))[1][0]",
        "wp.erfinv(0.3 * m[0, 0]) + wp.erfc(m[1, 1]) + wp.erfcinv(0.1 * wp.abs(m[2, 2]))",
    ],
)
def test_gradients_through_iterations_match_finite_differences(expression, kernel_of):
    kernel = kernel_of(
        "a: wp.array[wp.mat33d], out: wp.array[wp.float64]", f"m = a[wp.tid()]\nout[wp.tid()] = {expression}"
    )
    steps = 1e-6 * np.eye(9).reshape(9, 3, 3)
    start = np.random.default_rng(0).normal(size=(3, 3))
    a = wp.array([start, *(start + steps), *(start - steps)], dtype=wp.mat33d, requires_grad=True)
    out = wp.zeros(len(a), dtype=wp.float64, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, len(a), [a, out])
    differences = (out.numpy()[1:10] - out.numpy()[10:]) / 2e-6
    tape.backward(grads={out: wp.ones_like(out)})
    np.testing.assert_allclose(a.grad.numpy()[0].ravel(), differences, atol=1e-6)
