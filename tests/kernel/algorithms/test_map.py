import operator
from types import SimpleNamespace

import numpy as np
import pytest

import treadle as wp
from treadle.frontend.lowering import compile_count

A = np.arange(1, 7, dtype=np.float64).reshape(2, 1, 3)
B = np.array([[2.0], [4.0]])


@pytest.mark.parametrize("name", ["add", "truediv", "pow"])
def test_arithmetic_on_arrays_is_numpys(name):
    apply, a = getattr(operator, name), wp.array(A)
    np.testing.assert_allclose(apply(a, wp.array(B)).numpy(), apply(A, B), rtol=1e-14)
    np.testing.assert_allclose(apply(0.1, a).numpy(), apply(0.1, A), rtol=1e-14)
    assert getattr(operator, f"i{name}")(a, 3) is a
    np.testing.assert_allclose(a.numpy(), apply(A, 3), rtol=1e-14)


def test_an_update_reads_its_inputs_as_they_were():
    a = wp.array(np.arange(5, dtype=np.int32))
    a -= a[::-1]
    assert a.list() == [-4, -2, 0, 2, 4]
    picked = a[wp.array([0, 0, 4], dtype=int)]
    picked += 1
    assert a.list() == [-3, -2, 0, 2, 5]
    assert isinstance(a + np.ones(5), np.ndarray)


def test_map_takes_any_rank_and_gives_several_arrays():
    deep = np.arange(12, dtype=np.float32).reshape(1, 2, 1, 2, 3)
    lengths, points = wp.map(lambda x, v: (x * wp.length(v), v * x), wp.array(deep), wp.vec2(3.0, 4.0))
    assert np.array_equal(lengths.numpy(), 5 * deep)
    assert np.array_equal(points.numpy(), deep[..., None] * [3, 4])
    assert (-wp.full((), 2.0)).numpy() == -2


def test_a_lambda_is_compiled_once_for_the_values_that_it_uses():
    def scaled(k):
        return wp.map(lambda x: x * k, wp.ones(1)).list()

    assert scaled(2.0) == [2]
    before = compile_count()
    assert (scaled(2.0), compile_count()) == ([2], before)
    assert scaled(3.0) == [3]
    settings = SimpleNamespace()
    for settings.k in (4.0, 5.0):
        first, second = (lambda x: x * settings.k), (lambda x: x + settings.k)
        assert [wp.map(each, wp.ones(1)).list()[0] for each in (first, second)] == [settings.k, settings.k + 1]


def test_a_gradient_is_summed_over_a_broadcast():
    a, b = wp.array(A, requires_grad=True), wp.array(B, requires_grad=True)
    with wp.Tape() as tape:
        out = a * b
        out *= out
    tape.backward(grads={out: wp.ones_like(out)})
    np.testing.assert_allclose(a.grad.numpy(), (2 * A * B * B).sum(1, keepdims=True))
    np.testing.assert_allclose(b.grad.numpy(), (2 * A * A * B).sum((0, 2))[:, None])


def test_map_refuses_what_does_not_fit():
    a = wp.zeros(3)
    with pytest.raises(ValueError, match="do not broadcast"):
        a + wp.zeros(2)
    with pytest.raises(ValueError, match="at least one array"):
        wp.map(wp.sin, 1.0)
    with pytest.raises(TypeError, match=r"array of float32 with shape \(3,\)"):
        wp.map(wp.sin, a, out=wp.zeros(3, dtype=int))
    with pytest.raises(wp.CompileError):
        a + wp.zeros(3, dtype=wp.float64)
