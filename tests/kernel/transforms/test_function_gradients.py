import numpy as np
import pytest

import treadle as wp


@wp.func
def energy(p: wp.vec3, power: int, k: float):
    total = wp.zeros(1)
    for _ in range(power):
        total[0] += wp.sin(k * p.x) * wp.length(p)
    return total[0]


@wp.func
def stretch(m: wp.mat22):
    _u, sigma, _v = wp.svd2(m)
    return sigma[0] * sigma[0] + sigma[1] * sigma[1]


@wp.func
def capped(x: float):
    return x


@wp.func_grad(capped)
def capped_gradient(x: float, incoming: float):
    wp.adjoint[x] += 7.0 * incoming


def test_grad_gives_the_gradient_by_each_argument():
    @wp.kernel
    def kernel(points: wp.array[wp.vec3], forces: wp.array[wp.vec3], slopes: wp.array[float]):
        i = wp.tid()
        forces[i], _, slopes[i] = wp.grad(energy)(points[i], i, 2.0)

    p, times = np.random.default_rng(0).random((5, 3)), np.arange(5)
    forces, slopes = wp.zeros(5, dtype=wp.vec3), wp.zeros(5)
    wp.launch(kernel, 5, [wp.array(p, dtype=wp.vec3), forces, slopes])
    size = np.linalg.norm(p, axis=1)
    expected = p * (np.sin(2 * p[:, 0]) / size)[:, None] + np.outer(2 * np.cos(2 * p[:, 0]) * size, [1, 0, 0])
    np.testing.assert_allclose(forces.numpy(), times[:, None] * expected, atol=1e-5)
    np.testing.assert_allclose(slopes.numpy(), times * p[:, 0] * np.cos(2 * p[:, 0]) * size, atol=1e-5)
    assert ".entry" in kernel.ptx()


def test_grad_works_in_plain_python_and_follows_rules():
    m = wp.mat22(1.0, 2.0, 3.0, 5.0)
    np.testing.assert_allclose(np.array(wp.grad(stretch)(m)), 2 * np.array(m), rtol=1e-5)
    assert wp.grad(capped)(1.0) == 7
    assert wp.grad(wp.mul)(2.0, 3.0) == (3, 2)


def test_a_tape_takes_a_gradient_for_a_constant(kernel_of):
    kernel = kernel_of("a: wp.array[float], out: wp.array[float]", "out[0] = a[0] * wp.grad(wp.exp)(a[0])")
    a, out = wp.ones(1, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 1, [a, out])
    tape.backward(out)
    assert a.grad.list() == [pytest.approx(np.e)]


def test_grad_refuses_arrays(kernel_of):
    with pytest.raises(wp.CompileError, match="takes only numbers"):
        wp.launch(kernel_of("a: wp.array[float]", "x = wp.grad(len)(a)"), 1, [wp.zeros(1)])


def test_a_kernels_options_come_before_its_modules(kernel_of):
    def double(a: wp.array[float], out: wp.array[float]):
        out[0] = 2.0 * a[0]

    def slope(kernel):
        a, out = wp.ones(1, requires_grad=True), wp.zeros(1, requires_grad=True)
        with wp.Tape() as tape:
            wp.launch(kernel, 1, [a, out])
        tape.backward(out)
        return a.grad.list()[0]

    plain = wp.kernel(module="forward only", name="twice", launch_bounds=64)(double)
    wp.set_module_options({"enable_backward": False}, "forward only")
    with pytest.warns(UserWarning, match="twice has enable_backward=False"):
        assert slope(plain) == 0
    assert slope(wp.Kernel(double, module="forward only", options={"enable_backward": True})) == 2
    with pytest.raises(TypeError, match="no option lanch_bounds"):
        wp.kernel(lanch_bounds=64)
