"""Faults, cancels and Ctrl-C, each of which must leave the device usable."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import treadle as wp
from treadle.hosting import Cancellation, compile_kernel


@wp.kernel
def count_up(values: wp.array[int], offset: int):
    values[wp.tid() + offset] += 1


@pytest.fixture
def spin(device, kernel_of, quick_to_stop):
    """An endless kernel, compiled already."""
    kernel = kernel_of("values: wp.array[float]", "while values[0] < 2.0:\n    values[0] *= 0.5")
    compile_kernel(kernel, [wp.array[float]])
    return kernel


def assert_usable():
    values = wp.zeros(300, int)
    wp.launch(count_up, 300, [values, 0])
    assert set(values.numpy()) == {1}


@pytest.mark.parametrize(
    "body",
    [
        "a[0, wp.tid() + n] = 1",
        "a[0, 0] = a[-3 + wp.tid() // 3 - 1 + int(wp.tid() != 1) * 3, 0]",
        "a[0, 0] = 7 // (wp.tid() - n)",
        "a[0, 0] = wp.vec3i(1)[wp.tid() + n]",
        "wp.atomic_add(a, wp.int64(wp.tid() // 2) << wp.int64(40), wp.int64(0), 1)",
    ],
)
def test_a_fault_is_the_same_error_as_on_the_cpu(gpu, kernel_of, body):
    kernel, errors = kernel_of("a: wp.array2d[int], n: int", body), []
    for device in (gpu, "cpu"):
        with pytest.raises(wp.KernelError) as caught:
            wp.launch(kernel, 3, [wp.zeros((2, 3), int, device), 1], device=device)
            wp.synchronize()
        errors.append(caught.value)
    assert str(errors[0]) == str(errors[1]) and errors[0].span.line == 3
    assert_usable()


def test_a_fault_is_raised_instead_of_a_result_and_stops_later_launches(device):
    values, later = wp.zeros(4, int), wp.zeros(4, int)
    wp.launch(count_up, 4, [later, 0])
    with pytest.raises(wp.KernelError, match=r"index \d+ is out of range for values, whose shape is \(4,\)"):
        wp.launch(count_up, 1000, [values, 0])
        wp.launch(count_up, 4, [later, 0])
        later.numpy()
    assert later.numpy().tolist() == [1] * 4


def test_a_fault_belongs_to_the_thread_that_launched(gpu):
    assert_usable()
    wp.launch(count_up, 1, [wp.zeros(1, int), 5])

    def elsewhere():
        with wp.ScopedDevice(gpu):
            assert_usable()

    with ThreadPoolExecutor(1) as other:
        other.submit(elsewhere).result()
    with pytest.raises(wp.KernelError, match="index 5"):
        wp.synchronize()


def test_the_fault_of_a_thread_that_has_ended_is_not_lost(gpu):
    thread = threading.Thread(target=wp.launch, args=(count_up, 1, [wp.zeros(1, int), 5]), kwargs={"device": gpu})
    thread.start()
    thread.join()
    with pytest.raises(wp.KernelError, match="index 5"):
        wp.synchronize()


def test_an_endless_kernel_is_cancelled_with_a_long_queue_behind_it(spin):
    assert_usable()
    values, token = wp.zeros(1, int), Cancellation()
    threading.Timer(0.2, token.cancel).start()
    with token, pytest.raises(wp.Cancelled):
        wp.launch(spin, 2, [wp.zeros(1)])
        for _ in range(2000):
            wp.launch(count_up, 1, [values, 0])
    assert values.numpy()[0] == 0
    assert_usable()


def test_ctrl_c_stops_an_endless_kernel(spin):
    values = wp.zeros(1)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        wp.launch(spin, 2, [values])
        wp.synchronize()
    assert_usable()


def test_a_launch_with_no_loop_is_cancelled_too(device, kernel_of, quick_to_stop):
    kernel, token = kernel_of("a: wp.array[int]", "i, j = wp.tid()\na[0] = i + j"), Cancellation()
    compile_kernel(kernel, [wp.array[int]])
    threading.Timer(0.2, token.cancel).start()
    with token, pytest.raises(wp.Cancelled):
        wp.launch(kernel, (2**30, 2**30), [wp.zeros(1, int)])
    assert_usable()
