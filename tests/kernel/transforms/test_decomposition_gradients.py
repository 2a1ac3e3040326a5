"""Functions of a matrix that are smooth although its singular vectors or eigenvectors are not."""

import numpy as np
import pytest

import treadle as wp

SVD = "u, s, v = wp.svd3(m)\n"
BODIES = {
    "rebuilt": SVD + "m = u * wp.diag(s) * wp.transpose(v)",
    "rotation": SVD + "m = u * wp.transpose(v)",
    "stress": SVD + "m = u * wp.diag(wp.cw_mul(s, s) - type(s)(1.0)) * wp.transpose(v) * m",
    "stretch": SVD + "m = v * wp.diag(type(s)(wp.log(s.x), wp.log(s.y), wp.log(s.z))) * wp.transpose(v)",
    "energy": SVD + "gap = m - u * wp.transpose(v)\nm = m * (wp.ddot(gap, gap) + s.x * s.y * s.z)",
    "steps": """u, s, v = m, m[0], m
for step in range(a.shape[0] // a.shape[0] + 1):
    if step < 5:
        wp.svd3(m, u, s, v)
    m = u * wp.diag(s * wp.length_sq(s) + wp.cw_mul(s, wp.cw_mul(s, s))) * wp.transpose(v)""",
    "eigen": "q, d = wp.eig3(m)\nm = q * wp.diag(type(d)(wp.sin(d.x), wp.sin(d.y), wp.sin(d.z))) * wp.transpose(q)",
    "plane": """u, s, v = wp.svd2(m[:2, :2])
m[:2, :2] = u * wp.diag(wp.cw_mul(s, wp.cw_mul(s, s)) + s) * wp.transpose(v)""",
    "qr": "q, r = wp.qr3(m)\nm = q * r",
}
EVERYWHERE = ("rebuilt", "steps", "eigen", "plane", "qr")
"""The others need a positive determinant."""


def matrices(name):
    rng = np.random.default_rng(3)
    left, right = (q * np.linalg.det(q) for q in np.linalg.qr(rng.normal(size=(2, 3, 3)))[0])
    diagonals = [(1, 1, 1), (1, 2, 3), (2, 2, 1), (1, 2, 1), *((1, 1 + 0.1**k, 1 - 0.1**k) for k in range(2, 12))]
    if name in EVERYWHERE:
        diagonals += [(0, 0, 0), (1, 0, 0), (1, 1, 0), (1, 1, -1), (2, -1, 1), (-1, -1, -1)]
    plain = np.array([np.diag(each) for each in diagonals])
    return np.concatenate([plain, left @ plain, left @ plain @ right, left @ plain @ left.T])


def made(kernel_of, body, kind):
    parameters = "a: wp.array[M], out: wp.array[M]"
    return kernel_of(parameters, f"m = a[wp.tid()]\n{body}\nout[wp.tid()] = m", M=wp.mat((3, 3), kind))


def differences(kernel, start, weights):
    steps = 1e-5 * np.eye(9).reshape(9, 1, 3, 3)
    a = wp.array(np.reshape([start + steps, start - steps], (-1, 3, 3)), dtype=wp.mat33d)
    wp.launch(kernel, len(a), [a, out := wp.zeros_like(a)])
    ahead, behind = (out.numpy().reshape(2, 9, -1, 3, 3) * weights).sum(axis=(3, 4))
    return ((ahead - behind) / 2e-5).T.reshape(-1, 3, 3)


def gradient(kernel, start, weights, kind, **options):
    a = wp.array(start, dtype=wp.mat((3, 3), kind), requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, len(a), [a, out := wp.zeros_like(a)], **options)
    tape.backward(grads={out: wp.array(np.broadcast_to(weights, start.shape), dtype=a.dtype)})
    return a.grad.numpy()


WEIGHTS = np.array([[0.0, 0.75, -0.5], [0.25, 0.0, 1.0], [-1.0, 0.5, 0.0]])


@pytest.mark.parametrize("name", BODIES)
def test_at_repeated_and_axis_aligned_values(name, kernel_of):
    start, exact = matrices(name), made(kernel_of, BODIES[name], wp.float64)
    kernels = {wp.float64: (exact, 1e-6)}
    if name != "steps":
        kernels[wp.float32] = made(kernel_of, BODIES[name], wp.float32), 1e-3
    for weights in (WEIGHTS, WEIGHTS + np.diag([0.3, -0.6, 0.2])):
        wanted = differences(exact, start, weights)
        sizes = np.abs(wanted).max(axis=(1, 2), keepdims=True).clip(1)
        for kind, (kernel, tolerance) in kernels.items():
            assert np.abs((gradient(kernel, start, weights, kind) - wanted) / sizes).max() < tolerance


def test_in_a_kernel_whose_threads_cooperate(kernel_of):
    body = BODIES["rebuilt"] + "\nm = wp.untile(wp.tile(m, preserve_type=True))"
    found = gradient(made(kernel_of, body, wp.float32), matrices("rebuilt"), WEIGHTS, wp.float32, block_dim=4)
    assert np.abs(found - WEIGHTS).max() < 1e-3


def test_vectors_of_close_values_keep_their_steep_gradient(kernel_of):
    kernel = made(kernel_of, "m = wp.eig3(m)[0]", wp.float32)
    found = gradient(kernel, np.diag([1, 1 + 2.0**-13, 3])[None], np.diag([1.0, 0.0], 1), wp.float32)
    assert found[0, 0, 1] == found[0, 1, 0] == pytest.approx(2.0**12)


def test_a_side_that_was_not_chosen_passes_nothing(kernel_of):
    body = "u, s, v = wp.svd3(m / m[0, 0])\nm = wp.where(m[0, 0] == 0.0, m, u * wp.transpose(v))"
    assert (gradient(made(kernel_of, body, wp.float32), np.zeros((1, 3, 3)), WEIGHTS, wp.float32) == WEIGHTS).all()


def test_factors_that_another_kernel_multiplies_are_right_or_refused(kernel_of):
    factors = "u: wp.array[wp.mat33], s: wp.array[wp.vec3], v: wp.array[wp.mat33], a: wp.array[wp.mat33]"
    split = kernel_of(factors, "u[0], s[0], v[0] = wp.svd3(a[0])")

    def through(start, product):
        u, v, a, out = (wp.array([start], dtype=wp.mat33, requires_grad=True) for _ in range(4))
        with wp.Tape() as tape:
            wp.launch(split, 1, [u, s := wp.zeros(1, dtype=wp.vec3, requires_grad=True), v, a])
            wp.launch(kernel_of(factors, f"a[0] = {product}"), 1, [u, s, v, out])
        tape.backward(grads={out: wp.array([weights], dtype=wp.mat33)})
        return a.grad.numpy()[0]

    weights, rebuilt = WEIGHTS + np.eye(3), "u[0] * wp.diag(s[0]) * wp.transpose(v[0])"
    np.testing.assert_allclose(through(np.diag([1, 2, 3]), rebuilt), weights, atol=1e-5)
    np.testing.assert_allclose(through(np.eye(3), "u[0] * wp.transpose(v[0])"), (weights - weights.T) / 2, atol=1e-5)
    np.testing.assert_allclose(through(np.eye(3), "wp.diag(s[0])"), np.eye(3), atol=1e-5)
    with pytest.raises(wp.KernelError, match="multiplied together in the same kernel"):
        through(np.eye(3), rebuilt)


@pytest.mark.parametrize(
    ("stored", "product"),
    [
        ("u, wp.diag(s), v", "out[0] * out[1] * wp.transpose(out[2])"),
        ("u * wp.diag(s), v, a[0]", "out[0] * wp.transpose(out[1])"),
        (
            "wp.outer(u[:, 0], v[:, 0]), wp.outer(u[:, 1], v[:, 1]) * s.y + wp.outer(u[:, 2], v[:, 2]) * s.z, root",
            "out[0] * out[2][0, 0] ** 2.0 + out[1]",
        ),
        ("u * root, v * root, a[0]", "out[0] * wp.transpose(out[1])"),
    ],
)
def test_stored_factors_are_refused_even_where_the_values_get_no_gradient(stored, product, kernel_of):
    parameters = "a: wp.array[wp.mat33], out: wp.array[wp.mat33]"
    root = "root = wp.diag(wp.vec3(wp.sqrt(s.x), wp.sqrt(s.y), wp.sqrt(s.z)))"
    split = kernel_of(parameters, f"u, s, v = wp.svd3(a[0])\n{root}\nout[0], out[1], out[2] = {stored}")
    join = kernel_of(parameters, f"a[0] = {product}")

    def through(start):
        a, parts, whole = (wp.array([start] * count, dtype=wp.mat33, requires_grad=True) for count in (1, 3, 1))
        with wp.Tape() as tape:
            wp.launch(split, 1, [a, parts])
            wp.launch(join, 1, [whole, parts])
        tape.backward(grads={whole: wp.array([WEIGHTS], dtype=wp.mat33)})
        return a.grad.numpy()[0]

    for distinct in ([1, 2, 3], [1, 1.0005, 0.9995]):
        np.testing.assert_allclose(through(np.diag(distinct)), WEIGHTS, atol=2e-3)
    with pytest.raises(wp.KernelError, match="multiplied together in the same kernel"):
        through(np.eye(3))


@pytest.mark.parametrize("on_a_tape", [False, True])
def test_stored_factors_are_refused_where_their_use_is_out_of_sight(on_a_tape, kernel_of):
    parameters = "u: wp.array[wp.mat33], s: wp.array[wp.vec3], v: wp.array[wp.mat33], a: wp.array[wp.mat33]"
    split = kernel_of(parameters, "u[0], s[0], v[0] = wp.svd3(a[0])")
    u, v, a = (wp.array([np.eye(3)], dtype=wp.mat33, requires_grad=True) for _ in range(3))
    arguments = [u, wp.zeros(1, dtype=wp.vec3, requires_grad=True), v, a]
    with wp.Tape() as tape:
        wp.launch(split, 1, arguments)
    u.grad.assign([WEIGHTS])
    v.grad.assign([WEIGHTS.T])
    with pytest.raises(wp.KernelError, match="multiplied together in the same kernel"):
        tape.backward() if on_a_tape else wp.launch(split, 1, arguments, adjoint=True)


def test_columns_that_a_loop_stores_are_refused_and_those_that_it_sums_are_right(kernel_of):
    parameters = "a: wp.array[wp.mat33], parts: wp.array[wp.mat33], values: wp.array[float], n: int"
    start = "u, s, v = wp.svd3(a[0])\ntotal = wp.mat33()\nfor k in range(n):\n    part = wp.outer(u[:, k], v[:, k])\n"
    stores = kernel_of(parameters, start + "    parts[k], values[k] = part, s[k]")
    sums = kernel_of(parameters, start + "    total += part * s[k]\nparts[0], values[0] = total, 1.0")
    join = kernel_of(parameters, "a[0] += parts[wp.tid()] * values[wp.tid()]")

    def through(split):
        a, parts, whole = (wp.zeros(count, wp.mat33, requires_grad=True) for count in (1, 3, 1))
        a.assign([np.eye(3)])
        with wp.Tape() as tape:
            wp.launch(split, 1, [a, parts, values := wp.zeros(3, requires_grad=True), 3])
            wp.launch(join, 3, [whole, parts, values, 3])
        tape.backward(grads={whole: wp.array([WEIGHTS], dtype=wp.mat33)})
        return a.grad.numpy()[0]

    np.testing.assert_allclose(through(sums), WEIGHTS, atol=2e-3)
    with pytest.raises(wp.KernelError, match="multiplied together in the same kernel"):
        through(stores)
