"""The interpreter and the fake driver must themselves notice what hardware would punish."""

import ctypes
from fractions import Fraction

import numpy as np
import pytest

from .simulator import arithmetic
from .simulator.driver import FakeDriver
from .simulator.memory import Misuse

MODULE = """
.version 7.0
.target sm_75
.address_size 64
.visible .entry test(.param .u64 data) {
    .reg .pred %p;
    .reg .b32 %r<6>;
    .reg .b64 %rd<3>;
    .shared .align 4 .b8 tile[256];
    ld.param.u64 %rd0, [data];
    mov.u32 %r0, %tid.x;
    mov.u32 %r1, %ctaid.x;
    mad.lo.u32 %r1, %r1, 64, %r0;
    mad.wide.u32 %rd0, %r1, 4, %rd0;
    ld.global.u32 %r1, [%rd0];
    BODY
    st.global.u32 [%rd0], %r1;
    ret;
}
"""
REVERSE = """
    mov.u32 %r2, tile;
    mad.lo.u32 %r3, %r0, 4, %r2;
    st.shared.u32 [%r3], %r1;
    bar.sync 0;
    mad.lo.s32 %r3, %r0, -4, %r2;
    ld.shared.u32 %r1, [%r3+252];
"""
VALUES = np.arange(128, dtype=np.uint32)


@pytest.fixture
def driver():
    fake = FakeDriver()
    fake.cuInit(0)
    fake.cuCtxPushCurrent(fake.cuDevicePrimaryCtxRetain(0)[1])
    return fake


def run(driver, body, address=None, before_waiting=lambda address: None):
    """Two blocks of 64 threads, each of which loads %r1, runs the body, and stores %r1."""
    if address is None:
        address = int(driver.cuMemAlloc(VALUES.nbytes)[1])
        driver.memory.view(address, VALUES.nbytes, 0).view(np.uint32)[:] = VALUES
    module = driver.cuModuleLoadData(MODULE.replace("BODY", body).encode() + b"\0")[1]
    pointers = ctypes.pointer(ctypes.c_uint64(address))
    function = driver.cuModuleGetFunction(module, b"test")[1]
    driver.cuLaunchKernel(function, 2, 1, 1, 64, 1, 1, 0, 0, ctypes.addressof(pointers), 0)
    before_waiting(address)
    driver.cuStreamSynchronize(0)
    return driver.memory.view(address, VALUES.nbytes, 0).view(np.uint32)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (REVERSE, VALUES.reshape(2, 64)[:, ::-1].ravel()),
        (
            "mov.u32 %r2, 0; st.shared.u32 [tile], %r2; bar.sync 0; atom.shared.add.u32 %r2, [tile], %r1; "
            "bar.sync 0; ld.shared.u32 %r1, [tile];",
            VALUES.reshape(2, 64).sum(1).repeat(64),
        ),
        (
            "".join(f"shfl.sync.bfly.b32 %r2, %r1, {1 << n}, 31, -1; add.u32 %r1, %r1, %r2;" for n in range(5)),
            VALUES.reshape(4, 32).sum(1).repeat(32),
        ),
        ("shl.b32 %r1, 1, %r1;", [1 << n if n < 32 else 0 for n in range(128)]),
        ("bfe.s32 %r1, %r1, 1, 3;", [((n >> 1 & 7 ^ 4) - 4) % 2**32 for n in range(128)]),
        ("prmt.b32 %r1, %r1, 0x80, 0xC401;", VALUES << 8 | 0xFF800000),
    ],
)
def test_shared_memory_barriers_shuffles_and_bits(driver, assemble, body, expected):
    assemble(MODULE.replace("BODY", body))
    np.testing.assert_array_equal(run(driver, body), expected)


def test_a_missing_barrier_gives_wrong_results(driver):
    assert (run(driver, REVERSE.replace("bar.sync 0;", "")) != run(driver, REVERSE)).any()


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("sin.approx.f32 %r1, %r1;", "does not know the instruction"),
        ("add.f32 %r1, %r1, %r1;", "does not know the instruction"),
        ("ld.global.cs.u32 %r1, [%rd0];", "does not know the instruction"),
        ("mov.u32 %r1, %clock;", "does not know the operand"),
        ("ld.global.u32 %r1, [%rd0+4];", "outside any allocation"),
        ("ld.global.u32 %r1, [%rd0+2];", "not aligned"),
        ("ld.shared.u32 %r1, [tile+256];", "outside the state space shared"),
        ("setp.eq.u32 %p, %r0, 0; @%p bra other; bar.sync 0; ret; other: bar.sync 0;", "different barriers"),
    ],
)
def test_bad_code_is_refused(driver, body, complaint):
    with pytest.raises(Misuse, match=complaint):
        run(driver, body)


def test_a_host_pointer_is_refused(driver):
    with pytest.raises(Misuse, match="a host pointer"):
        run(driver, "", VALUES.ctypes.data)


def test_use_after_free_is_refused(driver):
    with pytest.raises(Misuse, match="after it was freed"):
        run(driver, "", before_waiting=driver.cuMemFree)


def test_calls_are_checked_against_the_real_bindings(driver):
    with pytest.raises(TypeError):
        driver.cuMemAlloc(4, 0)
    status, address = driver.cuMemAlloc(2**40)
    assert (status.name, address) == ("CUDA_ERROR_OUT_OF_MEMORY", None)
    driver.cuCtxPopCurrent()
    with pytest.raises(Misuse, match="no current context"):
        driver.cuMemAlloc(4)


def test_a_fused_multiply_add_rounds_once():
    a, b, c = np.float32([[1 + 2**-12], [1 + 2**-12], [2**-80]])  # The product lies halfway between two floats.
    assert Fraction(float(arithmetic.fma(a, b, c)[0])) == 1 + Fraction(1, 2**11) + Fraction(1, 2**23)
    assert arithmetic.fma(a, b, -c)[0] == 1 + 2**-11
