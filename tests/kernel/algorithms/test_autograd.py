import numpy as np
import pytest

import treadle as wp


@wp.kernel
def add_lengths(scale: float, points: wp.array[wp.vec2], total: wp.array[float]):
    wp.atomic_add(total, 0, scale * wp.length(points[wp.tid()]))


@wp.func
def square(x: float):
    return x * x


@wp.func_grad(square)
def wrong_slope(x: float, adj_ret: float):
    wp.adjoint[x] += x * adj_ret


@wp.kernel
def squares(a: wp.array[float], b: wp.array[float]):
    b[wp.tid()] = square(a[wp.tid()])


def test_both_jacobians_are_the_derivative_and_leave_the_arrays_alone():
    points, total = wp.array([[3, 4], [0, 2]], wp.vec2, requires_grad=True), wp.ones(1, requires_grad=True)
    points.grad.fill_(7)
    for found in (
        wp.autograd.jacobian(add_lengths, 2, [2.0, points], [total], [("points", "total")]),
        wp.autograd.jacobian_fd(add_lengths, 2, [2.0, points], [total], eps=1e-2),
    ):
        assert list(found) == [(1, 0)]
        np.testing.assert_allclose(found[1, 0].numpy(), [[1.2, 1.6, 0, 2]], atol=1e-3)
    assert (points.numpy().tolist(), total.list(), points.grad.numpy().min()) == ([[3, 4], [0, 2]], [1], 7)


def test_a_wrong_gradient_is_found_and_named():
    a, b = wp.ones(2, requires_grad=True), wp.zeros(2, requires_grad=True)
    with pytest.raises(ValueError, match=r"squares: b by a is 1 at \(0, 0\)"):
        wp.autograd.gradcheck(squares, 2, [a], [b])
    with wp.Tape() as tape:
        wp.launch(add_lengths, 1, [1.0, wp.ones(1, wp.vec2, requires_grad=True), a])
        wp.launch(squares, 2, [a, b])
    assert not wp.autograd.gradcheck_tape(tape, raise_exception=False)
    assert wp.autograd.gradcheck_tape(tape, blacklist_kernels=[squares.key])
