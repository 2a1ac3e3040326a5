"""What the machine can do at best, and the least that each workload must do."""

import numba
import numpy as np
from workloads import launching, wp

STREAM_BYTES = 96_000_000
CHAINS, PASSES, THREADS = 12, 4000, 8192

BYTES_MOVED = {"integrate": 4e6 * 48, "ripple": 1e6 * 24, "wave": 2048**2 * 12, "splat": 1e6 * 12, "matrices": 5e5 * 72}
"""Each byte that is read, and each that is written, once."""
OPERATIONS = {"nbody": 8192**2 * 19, "raymarch": 1024**2 * 17.8 * 27}
"""Float operations, with a root or a division as one. A ray takes 17.8 steps on average."""


@numba.njit(parallel=True)
def negate(values):
    for i in numba.prange(len(values)):
        values[i] = -values[i]


def bandwidth():
    """Read and write 96 MB in place, in Numba."""
    values = np.ones(STREAM_BYTES // 4, np.float32)
    return lambda: negate(values), lambda: values[:1]


Chains = wp.types.vector(CHAINS, float)


@wp.kernel
def churn(out: wp.array(dtype=float), passes: int):
    chains = Chains()
    for k in range(CHAINS):
        chains[k] = float(wp.tid() + k)
    for _ in range(passes):
        for k in range(CHAINS):
            chains[k] = chains[k] * 0.5 + 1.0
    out[wp.tid()] = wp.length_sq(chains)


def arithmetic():
    """Independent multiplications and additions in registers, unfused, on every lane and core."""
    out = wp.zeros(THREADS, dtype=float)
    return launching(churn, THREADS, [out, PASSES], out)


WORK = {"bandwidth": 2 * STREAM_BYTES, "arithmetic": 2 * CHAINS * PASSES * THREADS}
