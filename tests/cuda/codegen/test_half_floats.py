import pickle

import numpy as np
import pytest

import treadle as wp

vec2bf = wp.types.vector(2, wp.bfloat16)


def nearest_bfloat(values):
    """By rounding to eight significant bits."""
    fraction, exponent = np.frexp(np.asarray(values, np.float32).astype(np.float64))
    return np.ldexp(np.rint(fraction * 256), exponent - 8)


def test_bfloat16_rounds_to_the_nearest_on_the_host_and_in_kernels(device):
    values = np.float32([*np.random.default_rng(0).normal(0, 100, 30), 257, 259, -0.0, 1e30, np.inf])
    on_host, in_kernel = wp.array(values, dtype=wp.bfloat16), wp.array(values).astype(wp.bfloat16)
    assert on_host.list() == in_kernel.list() == nearest_bfloat(values).tolist()
    assert wp.bfloat16(259.0) == 260
    assert np.isnan(wp.array(np.uint32([0x7F800001]).view(np.float32)).astype(wp.bfloat16).list()).all()


def test_bfloat16_arithmetic_arguments_and_atomics(device, kernel_of):
    kernel = kernel_of(
        "a: wp.array[wp.bfloat16], k: Pair, out: wp.array[Pair], total: wp.array[wp.bfloat16]",
        """
        i = wp.tid()
        out[i] = Pair(a[i] * k[0] + 0.1, wp.copysign(wp.round(wp.exp(a[i])), k[1]))
        total[0] += wp.bfloat16(1.0)
        """,
        Pair=vec2bf,
    )
    a = nearest_bfloat(np.linspace(-2, 5, 20))
    out, total = wp.zeros(20, dtype=vec2bf), wp.zeros(1, dtype=wp.bfloat16)
    wp.launch(kernel, 20, [wp.array(a, dtype=wp.bfloat16), vec2bf(3.0, -1.0), out, total])
    found = out.astype(float).numpy()
    assert np.array_equal(found[:, 0], nearest_bfloat(nearest_bfloat(3 * a) + nearest_bfloat(0.1)))
    assert np.array_equal(found[:, 1], -np.floor(nearest_bfloat(np.exp(a)) + 0.5))
    assert total.list() == [20]


def test_bfloat16_keeps_its_values_wherever_it_goes(device):
    @wp.struct
    class Pair:
        x: wp.bfloat16

    a = wp.array([[1.5, -2.0], [3.0, 0.25]], dtype=wp.bfloat16)
    assert a.numpy().tolist() == [[0x3FC0, 0xC000], [0x4040, 0x3E80]]
    for copy in (pickle.loads(pickle.dumps(a)), wp.from_dlpack(wp.to_dlpack(a)), wp.array(a, dtype=float)):
        assert copy.list() == [1.5, -2, 3, 0.25]
    assert wp.array([Pair(1.5)]).list()[0].x == 1.5
    assert wp.utils.array_sum(a) == 2.75
    assert str(a[0]) == "[ 1.5 -2. ]"
    if device.is_cpu:
        assert (a @ a).list() == [-3.75, -3.5, 5.25, -5.9375]


@pytest.mark.parametrize("half", [wp.float16, wp.bfloat16])
def test_the_gradient_of_a_half_array_is_summed_in_32_bits(device, kernel_of, half):
    body = "for _ in range(100):\n    out[wp.tid()] += float(a[1, 1:][0]) + 2.0 * float(a[0, 0])"
    kernel = kernel_of("a: wp.array2d[Half], out: wp.array[float]", body, Half=half)
    whole, out = wp.ones((2, 4), dtype=half, requires_grad=True), wp.zeros(40, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 40, [whole[::-1, ::2], out])
    tape.backward(grads={out: wp.ones(40)})
    assert whole.grad.list() == [0, 0, 4000, 0, 8000, 0, 0, 0]
