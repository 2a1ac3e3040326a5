import numpy as np
import pytest

import treadle as wp

EXPRESSIONS = [
    "a + b - 2.0",
    "1 - a * b",
    "a / b + 3.0 / a - b / 2",
    "-a * (0.1 - 0.3j) + b.real * 1j",
    "a**2 + a**b",
    "wp.conj(a) * a.imag",
    "wp.exp(a) + wp.log(b)",
    "wp.sqrt(a) + wp.sin(b) * wp.cos(a)",
    "wp.abs(a) + 1j * wp.angle(b)",
]


@pytest.mark.parametrize(("kind", "tolerance"), [(wp.complex64, 1e-5), (wp.complex128, 1e-13)])
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_arithmetic_matches_numpy(expression, kind, tolerance, mapped):
    a, b = np.random.default_rng(0).normal(size=(2, 200, 2)).view(complex)[..., 0].astype(wp.dtype_to_numpy(kind))
    expected = eval(expression, {"wp": np, "a": a.astype(complex), "b": b.astype(complex)})
    np.testing.assert_allclose(mapped(expression, kind, a, b, types=[kind] * 2), expected, tolerance, tolerance)


def test_division_and_size_do_not_overflow():
    huge = wp.complex64(3e30, 4e30)
    assert complex(huge / huge) == pytest.approx(1)
    assert wp.abs(huge) == pytest.approx(5e30)


def test_parts_can_be_assigned(kernel_of):
    out = wp.zeros(1, dtype=wp.complex128)
    body = "z = wp.complex128(0.1j)\nz.real = 2.0\nout[0] = z\nout[0].imag += 1.0\nassert z != 2 and z == 2 + 0.1j"
    wp.launch(kernel_of("out: wp.array[wp.complex128]", body), 1, [out])
    assert out.numpy().tolist() == [2 + 1.1j]


def test_plain_python():
    z = wp.complex128(1 + 2j)
    assert (z * z, 1j * z, z - 1, wp.conj(z), wp.complex64(2.0)) == (-3 + 4j, -2 + 1j, 2j, 1 - 2j, 2)
    assert (z.real, z.imag, complex(z)) == (1, 2, 1 + 2j)


@pytest.mark.parametrize("expression", ["z < z", "z % z", "z + wp.complex128(z)", "z * wp.tid()", "z.x", "float(z)"])
def test_what_has_no_meaning_is_refused(expression, kernel_of):
    with pytest.raises(wp.CompileError):
        wp.launch(kernel_of("z: wp.complex64", f"w = {expression}"), 1, [1j])
