"""Stencils with shifted, clamped and wrapped indices, whose checks the compiler moves out of the inner loop."""

import random

import numpy as np
import pytest

import treadle as wp
from treadle.runtime.launch import launch_on


def index_text(rng, name, size):
    text = name
    for _ in range(rng.randint(0, 3)):
        shift = rng.choice([1, 2, 15, 17, 40, "shift"])
        forms = ["({} + {})", "({} - {})", "max({}, {} - 2)", f"min({{}}, {size} - {{}})", f"(({{}} + {{}}) % {size})"]
        text = rng.choice(forms).format(text, shift)
    return text


class Wrapping(np.ndarray):
    """Integers whose % keeps the sign of its left side, as a kernel's does."""

    __mod__ = lambda self, size: np.fmod(self, size)  # noqa: E731


@pytest.mark.parametrize("seed", range(24))
def test_a_stencil_reads_what_numpy_does_or_faults_where_it_would(seed, kernel_of, processors):
    rng = random.Random(seed)
    reads = [
        f"a[{index_text(rng, 'i', 'rows') if seed % 3 == 0 else 'i'}, {index_text(rng, 'j', 'columns')}]"
        for _ in range(2)
    ]
    start = "i, j = wp.tid()" if seed % 2 else "i, j = 0, wp.tid()"
    body = f"{start}\nrows, columns = a.shape\nout[i, j] = {reads[0]}\nif j % 3 == 0:\n    out[i, j] += {reads[1]}"
    kernel = kernel_of("a: wp.array2d[int], shift: int, out: wp.array2d[int]", body)
    for columns in (5, 16, 48, 49, 131):
        for spare, shift in ((0, 0), (0, 3), (60, 1), (60, 2**31 - 20), (60, -35)):
            shape = (3 if seed % 2 else 1, columns)
            a = np.arange((shape[0] + spare) * (columns + spare), dtype=np.int32).reshape(-1, columns + spare)
            i, j = np.indices(shape, np.int32).view(Wrapping)
            names = {"a": a, "shift": np.int32(shift), "max": np.maximum, "min": np.minimum}
            names |= {"rows": np.int32(a.shape[0]), "columns": np.int32(a.shape[1])}
            out = np.zeros(shape, np.int32)
            arguments = (
                processors[1 + seed % 3 if seed < 8 else 3],
                kernel,
                shape if seed % 2 else columns,
                [a, shift, out],
            )
            try:
                with np.errstate(over="ignore"):
                    expected = eval(reads[0], names | {"i": i, "j": j})
                    expected[:, ::3] += eval(reads[1], names | {"i": i[:, ::3], "j": j[:, ::3]})
            except IndexError:
                with pytest.raises(wp.KernelError):
                    launch_on(*arguments)
            else:
                launch_on(*arguments)
                np.testing.assert_array_equal(out, expected, body)
