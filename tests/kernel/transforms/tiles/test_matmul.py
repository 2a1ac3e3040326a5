import numpy as np
import pytest

import treadle as wp


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 2e-3), (np.float32, 1e-5)])
def test_matmul_and_its_gradients_with_a_transposed_operand(device, random, dtype, tolerance):
    a, b, c, weights = (random(*shape, dtype=dtype) for shape in [(17, 5), (17, 19), (5, 19), (5, 19)])
    arrays = [wp.array(each, requires_grad=True) for each in (a, b, c, c)]
    with wp.Tape() as tape:
        wp.matmul(arrays[0].transpose(), *arrays[1:], alpha=0.5, beta=2.0)
    tape.backward(grads={arrays[3]: wp.array(weights)})
    a, b, c, weights = (each.astype(float) for each in (a, b, c, weights))
    np.testing.assert_allclose(arrays[3].numpy(), 0.5 * a.T @ b + 2 * c, tolerance)
    for each, wanted in zip(arrays, [0.5 * b @ weights.T, 0.5 * a @ weights, 2 * weights, 0], strict=True):
        np.testing.assert_allclose(each.grad.numpy(), wanted, tolerance)


def test_a_product_of_large_tiles(device, random):
    a, b = random(65, 3, dtype=float), random(3, 64, dtype=float)
    np.testing.assert_allclose((wp.array(a) @ wp.array(b)).numpy(), a @ b, 1e-14)


def test_batches_the_operator_and_explicit_adjoints(device, random):
    a, b = random(3, 4, 5), random(3, 5, 2)
    left, right = wp.array(a), wp.array(b)
    product = left @ right
    np.testing.assert_allclose(product.numpy(), a @ b, 1e-6)
    adj_a, adj_c = wp.ones_like(left), wp.zeros_like(product)
    wp.adj_batched_matmul(left, right, product, adj_a, None, adj_c, product, beta=3.0)
    np.testing.assert_allclose(adj_a.numpy(), 1 + a @ b @ b.transpose(0, 2, 1), 1e-6)
    np.testing.assert_allclose(adj_c.numpy(), 3 * a @ b, 1e-6)


def test_the_result_may_be_an_operand(device, random):
    a = random(3, 3)
    x = wp.array(a, requires_grad=True)
    with wp.Tape() as tape:
        wp.matmul(x, x, x, x, beta=1.0)
    tape.backward(grads={x: wp.ones_like(x)})
    ones = np.ones((3, 3))
    np.testing.assert_allclose(x.numpy(), a @ a + a, 1e-6)
    np.testing.assert_allclose(x.grad.numpy(), ones @ a.T + a.T @ ones + ones, 1e-6)


def test_integers_empty_sums_and_an_ignored_c(device):
    a = np.arange(6, dtype=np.int32).reshape(2, 3)
    np.testing.assert_array_equal((wp.array(a) @ wp.array(a.T.copy())).numpy(), a @ a.T)
    d = wp.full((2, 2), np.nan, dtype=float)
    wp.matmul(wp.zeros((2, 0)), wp.zeros((0, 2)), d, d)
    np.testing.assert_array_equal(d.numpy(), 0)


def test_mistakes():
    a = wp.zeros((2, 3))
    with pytest.raises(ValueError, match="cannot be multiplied"):
        a @ a
    with pytest.raises(ValueError, match=r"has shape \(2, 2\), not \(2, 3\)"):
        wp.matmul(a, a.transpose(), a, a)
    with pytest.raises(TypeError, match="of one type"):
        a @ wp.zeros((3, 2), dtype=wp.float64)
    with pytest.raises(TypeError, match="arrays of numbers"):
        a @ wp.zeros((3, 2), dtype=wp.vec2)


@pytest.mark.parametrize(
    "body",
    [
        "t, out = wp.tile_load(a, (2, 2)), wp.tile_load(c, (2, 2))\n"
        "wp.tile_matmul(t, t, out, beta=beta[0])\nwp.tile_store(c, out)",
        "wp.tx.cta.gemm(c, a, a, beta=beta[0])",
    ],
)
@pytest.mark.parametrize("beta", [0.0, 2.0])
def test_a_beta_that_is_zero_when_it_runs_ignores_what_was_there(run, random, body, beta):
    a, c = random(2, 2), np.float32([[np.nan, np.inf], [1, -np.inf]])
    found = run(body, a=a, c=c, beta=np.float32([beta]))["c"]
    np.testing.assert_allclose(found, a @ a + (beta * c if beta else 0), 1e-6)
