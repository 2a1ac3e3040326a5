import numpy as np
import pytest

import treadle as wp
from treadle.optim import linear

SLOPES = np.random.default_rng(0).normal(size=(5, 4, 3))


@pytest.mark.parametrize("is_captured", [False, True])
def test_adam_follows_its_formula_even_with_gaps_and_in_replays(is_captured):
    whole, slope = wp.ones(8, wp.vec3), wp.zeros(4, wp.vec3)
    adam = wp.optim.Adam([whole[::2]], lr=0.1)
    with wp.ScopedCapture() as capture:
        adam.step([slope])
    expected, mean, square = 1, 0, 0
    for t, each in enumerate(SLOPES, 1):
        slope.assign(each)
        wp.capture_launch(capture.graph) if is_captured else adam.step([slope])
        mean, square = 0.9 * mean + 0.1 * each, 0.999 * square + 0.001 * each**2
        expected -= 0.1 * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
    np.testing.assert_allclose(whole.numpy()[::2], expected, rtol=1e-5)
    assert (whole.numpy()[1::2] == 1).all() and adam.t == 5
    with pytest.raises(ValueError, match="gradient"):
        adam.step([wp.zeros(4)])


@pytest.mark.parametrize(("momentum", "dampening", "nesterov"), [(0, 0.5, False), (0.9, 0.2, False), (0.9, 0, True)])
def test_sgd_follows_its_formula(momentum, dampening, nesterov):
    values, expected, speed = wp.ones((4, 3), wp.float64), 1, None
    sgd = wp.optim.SGD([values], 0.1, momentum, dampening, 0.01, nesterov)
    for each in SLOPES:
        sgd.step([wp.array(each)])
        slope = each + 0.01 * expected
        speed = slope if speed is None or not momentum else momentum * speed + (1 - dampening) * slope
        expected -= 0.1 * (slope + momentum * speed if nesterov else speed)
    np.testing.assert_allclose(values.numpy(), expected, rtol=1e-12)


def system(is_symmetric):
    random = np.random.default_rng(1)
    noise = random.normal(size=(60, 60)) * (random.random((60, 60)) < 0.2)
    return (noise @ noise.T if is_symmetric else noise) + np.diag(np.linspace(5, 90, 60)), random.normal(size=60)


@pytest.mark.parametrize("ptype", ["id", "diag"])
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("solve", [linear.cg, linear.cr, linear.bicgstab, linear.gmres])
def test_solvers_agree_with_numpy(solve, is_sparse, ptype):
    host, b = system(solve in (linear.cg, linear.cr))
    matrix, x, heard = wp.array(host), wp.ones(40, wp.vec3d)[::2], []
    if is_sparse:
        places = [wp.array(each, int) for each in host.nonzero()]
        matrix = wp.sparse.bsr_from_triplets(60, 60, *places, wp.array(host[host != 0]))
        matrix = wp.sparse.bsr_copy(matrix, block_shape=(3, 3))
    options = {"M": linear.preconditioner(matrix, ptype), "callback": lambda *each: heard.append(each)}
    count, left, goal = solve(matrix, wp.array(b), x, tol=1e-10, maxiter=200, **options)
    np.testing.assert_allclose(x.numpy().ravel(), np.linalg.solve(host, b), atol=1e-9)
    assert left <= goal == pytest.approx(1e-10 * np.linalg.norm(b))
    assert heard[-1] == (count, left, goal) and count < (30 if ptype == "diag" else 70)


@pytest.mark.parametrize("solve", [linear.cg, linear.cr, linear.bicgstab, linear.gmres])
def test_solvers_end_on_easy_and_hopeless_systems(solve):
    b, x = wp.ones(4, wp.float64), wp.zeros(4, wp.float64)
    assert solve(wp.zeros((4, 4), wp.float64), b, x)[:2] == (0, 2.0) and x.list() == [0] * 4
    assert solve(wp.full(4, 2, wp.float64), b, x)[:2] == (1, 0.0) and x.list() == [0.5] * 4
    with pytest.raises(ValueError, match="cannot multiply"):
        solve(wp.zeros((3, 3), wp.float64), b, x)


def test_a_captured_solve_takes_each_new_right_side():
    host, values = system(True)
    b, x = wp.zeros(60, wp.float64), wp.zeros(60, wp.float64)
    with wp.ScopedCapture() as capture:
        count, square, goal = linear.cg(wp.array(host), b, x, maxiter=200, check_every=0)
    for each in (values, values[::-1]):
        b.assign(each)
        wp.capture_launch(capture.graph)
        np.testing.assert_allclose(host @ x.numpy(), each, atol=1e-10)
        assert count.list()[0] > 0 and square.list() <= goal.list()
