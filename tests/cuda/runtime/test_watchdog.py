"""A GPU that drives a display, which the system resets if one launch keeps it for long."""

import numpy as np
import pytest

import treadle as wp

from ..simulator.driver import Card, FakeDriver


@pytest.fixture
def watched(install, monkeypatch):
    monkeypatch.setattr("treadle.codegen.emitter.WORK_BETWEEN_POLLS", 200)
    fake = install(FakeDriver([Card(has_watchdog=True)]))
    with wp.ScopedDevice("cuda"):
        yield fake


def test_a_launch_with_loops_goes_in_parts_that_fill_the_gpu_once(watched, kernel_of, monkeypatch):
    monkeypatch.setattr("treadle.runtime.cuda.kernel.MOST_WATCHED_SECONDS", 1e6)
    kernel = kernel_of("sums: wp.array[int], n: int", "for k in range(n):\n    sums[wp.tid()] += k + wp.tid()")
    sums = wp.zeros(5000, int)
    wp.launch(kernel, 5000, [sums, 30])
    assert watched.calls["cuLaunchKernel"] == 3
    assert np.array_equal(sums.numpy(), 435 + 30 * np.arange(5000))


def test_an_endless_loop_is_an_error_at_its_line_and_the_gpu_goes_on(watched, kernel_of, monkeypatch):
    monkeypatch.setattr("treadle.runtime.cuda.kernel.MOST_WATCHED_SECONDS", 0.01)
    values = wp.zeros(1, float)
    with pytest.raises(wp.KernelError, match="resets a display's GPU") as caught:
        wp.launch(kernel_of("a: wp.array[float]", "a[0] = 1.0\nwhile a[0] < 2.0:\n    a[0] *= 0.5"), 1, [values])
        wp.synchronize()
    assert caught.value.span.line == 4
    wp.launch(kernel_of("a: wp.array[float]", "a[0] = 7.0"), 1, [values])
    assert values.numpy().tolist() == [7]
