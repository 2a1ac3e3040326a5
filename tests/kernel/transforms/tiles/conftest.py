"""`device` runs a test on the CPU, on the PTX interpreter and on a real GPU, as it does in tests/cuda."""

import numpy as np
import pytest

import treadle as wp

from ....cuda.conftest import assemble, device, fake, gpu, install, lasting_fake, pytest_generate_tests  # noqa: F401


@pytest.fixture
def random():
    generator = np.random.default_rng(7)
    return lambda *shape, dtype=np.float32: generator.uniform(0.5, 2, shape).astype(dtype)


@pytest.fixture(scope="session")
def prepare(kernel_of):
    """A kernel with this body and these NumPy arrays as its parameters, and the arrays on the device."""

    def make(body, given, names=None, requires_grad=False):
        arrays = {
            name: each if isinstance(each, wp.array) else wp.array(each, requires_grad=requires_grad)
            for name, each in given.items()
        }
        kinds = {f"T{name}": wp.array(dtype=each.dtype, ndim=each.ndim) for name, each in arrays.items()}
        return kernel_of(", ".join(f"{name}: T{name}" for name in arrays), body, **kinds, **(names or {})), arrays

    return make


@pytest.fixture(scope="session")
def run(prepare):
    """Launch such a kernel in blocks, or with `threads` as a plain launch, and give its arrays as it leaves them."""

    def launch(body, dim=1, block_dim=32, threads=None, names=None, **given):
        kernel, arrays = prepare(body, given, names)
        start = wp.launch_tiled if threads is None else wp.launch
        start(kernel, threads or dim, list(arrays.values()), block_dim=block_dim)
        return {name: each.numpy() for name, each in arrays.items()}

    return launch


@pytest.fixture
def check(run):
    """Compare expressions that give tiles with what NumPy says of each, all in one kernel."""

    def compare(setup, cases, **options):
        wanted = {f"out{at}": np.atleast_1d(value) for at, value in enumerate(cases.values())}
        stores = "".join(f"\nwp.tile_store({name}, {text})" for name, text in zip(wanted, cases, strict=True))
        found = run(setup + stores, **options, **{name: np.full_like(value, 99) for name, value in wanted.items()})
        for text, (name, value) in zip(cases, wanted.items(), strict=True):
            np.testing.assert_allclose(found[name], value, rtol=2e-5, atol=1e-6, err_msg=text)

    return compare
