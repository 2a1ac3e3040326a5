"""Launch shapes, arguments, memory layouts, threads and stopping."""

import ctypes
import mmap
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest

import treadle as wp
from treadle.hosting import Cancellation, compile_count, compile_kernel
from treadle.runtime.launch import launch_on


@wp.kernel
def scale(source: wp.array(dtype=Any), factor: Any, target: wp.array(dtype=Any)):
    target[wp.tid()] = source[wp.tid()] * factor


@wp.kernel
def spin(flags: wp.array[int]):
    while flags[0] == 0:
        flags[1] = 1


@pytest.mark.parametrize("shape", [(37,), (3, 37), (5, 2, 16), (2, 3, 4, 5), (300, 1), (70, 1100)])
def test_every_index_runs_once(shape, kernel_of, processors):
    names = ", ".join("ijkl"[: len(shape)])
    kernel = kernel_of(
        f"out: wp.array{len(shape)}d[wp.vec4i]",
        f"{names} = wp.tid()\nout[{names}] += wp.vec4i({names}{', 1' * (4 - len(shape))})",
    )
    expected = np.stack([*np.indices(shape), *[np.ones(shape)] * (4 - len(shape))], -1)
    for processor in processors:
        out = wp.zeros(shape, dtype=wp.vec4i)
        launch_on(processor, kernel, shape, [out])
        np.testing.assert_array_equal(out.numpy(), expected)


def test_spare_axes_repeat_threads_and_missing_ones_are_zero(kernel_of):
    out = wp.zeros(50_000, dtype=int)
    wp.launch(kernel_of("out: wp.array[int]", "out[wp.tid()] += 1"), (50_000, 3), [out])
    wp.launch(kernel_of("out: wp.array[int]", "i, j = wp.tid()\nout[i] += j + 10"), 50_000, [out])
    wp.launch(kernel_of("out: wp.array[int]", "out[0] += 100"), (2, 3), [out])
    wp.launch(kernel_of("out: wp.array[int]", "out[0] = 0"), (2, 0), [out])
    assert out.numpy().tolist() == [613] + [13] * 49_999


@pytest.mark.parametrize(
    "kind", [wp.uint8, wp.float16, wp.float64, wp.vec2s, wp.vec3, wp.vec3d, wp.vec4h, wp.mat33, wp.mat44]
)
def test_elements_of_every_size_with_and_without_gaps(kind, processors):
    data = np.random.default_rng(0).integers(0, 50, (74, *kind._shape_)).astype(kind._scalar_._numpy_)
    for processor in processors[1:]:
        for view in (slice(0, 37), slice(None, None, -2)):
            target = np.zeros_like(data)
            arrays = [wp.array(each[view], dtype=kind, copy=False) for each in (data, target)]
            launch_on(processor, scale, 37, [arrays[0], kind._scalar_(2), arrays[1]])
            expected = np.zeros_like(data)
            expected[view] = data[view] * 2
            np.testing.assert_array_equal(target, expected)


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
def test_a_tail_touches_nothing_past_the_end(processors):
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    memory = np.frombuffer(pages, np.float32)[: mmap.PAGESIZE // 4]
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + mmap.PAGESIZE), mmap.PAGESIZE, 0) == 0
    for processor in processors:
        for length in (1, 5, 17, 31):
            memory[:] = 1
            points = wp.array(memory[-3 * length :], dtype=wp.vec3, copy=False)
            launch_on(processor, scale, length, [points, 2.0, points])
            assert memory.sum() == len(memory) + 3 * length


def test_offsets_past_four_gibibytes(kernel_of):
    table = np.zeros((5, 2**30), np.uint8)  # Pages that are never touched take no memory.
    table[:, -1] = [1, 2, 3, 4, 5]
    out = wp.zeros(5, dtype=wp.uint8)
    wp.launch(
        kernel_of("table: wp.array2d[wp.uint8], out: wp.array[wp.uint8]", "out[wp.tid()] = table[4 - wp.tid(), -1]"),
        5,
        [table, out],
    )
    assert out.numpy().tolist() == [5, 4, 3, 2, 1]


@pytest.mark.parametrize(
    ("dim", "arguments", "message"),
    [
        (1, [wp.zeros(1)], "takes 2 arguments, not 1"),
        (1, [wp.zeros(1, dtype=int), 1], r"argument a: expected array\[float32\], not array\[int32\]"),
        (1, [wp.zeros((1, 1)), 1], r"not array2d\[float32\]"),
        (1, [np.zeros(1), 1], "float64"),
        (1, [wp.zeros(1), 1.5], "argument n: expected int32"),
        (1, [wp.zeros(1), "1"], "argument n"),
        (1, [np.broadcast_to(np.float32(1), 1), 1], "read-only"),
        (-1, [wp.zeros(1), 1], "whole number"),
        (2**31, [wp.zeros(1), 1], "a launch may have"),
    ],
)
def test_a_launch_that_does_not_fit_is_refused(dim, arguments, message, kernel_of):
    with pytest.raises(wp.LaunchError, match=message):
        wp.launch(kernel_of("a: wp.array[float], n: int", "a[0] = 1.0"), dim, arguments)


def test_new_values_never_compile():
    wp.launch(scale, 3, [wp.ones(3), 2.0, wp.zeros(3)])
    before, out = compile_count(), wp.zeros(70_000)
    wp.launch(scale, 70_000, [wp.ones(70_000), 5.0, out])
    assert compile_count() == before and (out.numpy() == 5).all()


@pytest.mark.parametrize(
    ("body", "overwritten"),
    [
        ("a[i] = wp.vec2()", True),
        ("if i > 3:\n    a[i] = wp.vec2()\nelse:\n    a[i] = wp.vec2(1.0)", True),
        ("if i > 3:\n    a[i] = wp.vec2()", False),
        ("if i > 3:\n    return\na[i] = wp.vec2()", False),
        ("a[i][0] = 1.0", False),
        ("a[i] = a[i] * 2.0", False),
        ("a[i] += wp.vec2()", False),
        ("a[i + 1] = wp.vec2()", False),
        ("c = a if i > 3 else b\nx = c[0]\na[i] = x", False),
    ],
)
def test_what_is_proved_overwritten(body, overwritten, kernel_of):
    kernel = kernel_of("a: wp.array[wp.vec2], b: wp.array[wp.vec2]", "i = wp.tid()\n" + body)
    facts = compile_kernel(kernel, [wp.array[wp.vec2]] * 2)
    assert (facts.rank, facts.overwritten) == (1, {"a"} if overwritten else set())


@pytest.mark.parametrize("dim", [1, 100_000])
def test_another_thread_cancels_an_endless_kernel(dim):
    flags, token = wp.zeros(2, dtype=int), Cancellation()

    def cancel_once_running():
        while not flags.numpy()[1]:
            pass
        token.cancel()

    threading.Thread(target=cancel_once_running, daemon=True).start()
    with token, pytest.raises(wp.Cancelled):
        wp.launch(spin, dim, [flags])
    wp.launch(spin, dim, [wp.ones(2, dtype=int)])


@pytest.mark.parametrize("stuck", ["True", "wp.tid() == 99999", "wp.tid() == 0"])
def test_ctrl_c_ends_an_endless_kernel(stuck, kernel_of):
    kernel, flags = kernel_of("flags: wp.array[int]", f"while {stuck}:\n    flags[0] = 1"), wp.zeros(1, dtype=int)

    def interrupt_once_running():
        while not flags.numpy()[0]:
            pass
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_running, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        wp.launch(kernel, 100_000, [flags])
    signal.signal(signal.SIGINT, previous)


def test_launches_from_several_threads_at_once(thread_count):
    thread_count(4)

    def doubled_often(factor):
        values = wp.full(300_000, factor, dtype=float)
        for _ in range(30):
            wp.launch(scale, len(values), [values, 2.0, values])
        return set(values.numpy().tolist())

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(doubled_often, range(8))) == [{factor * 2.0**30} for factor in range(8)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_launches(tmp_path):
    script = tmp_path / "fork.py"
    script.write_text(
        "import os, treadle as wp\n@wp.kernel\ndef add(a: wp.array[int]):\n    a[wp.tid()] += 1\n"
        "a = wp.zeros(10**6, dtype=int)\nwp.launch(add, len(a), [a])\nchild = os.fork()\nwp.launch(add, len(a), [a])\n"
        "child and os.wait()\nprint(a.numpy().sum())\n"
    )
    assert (
        subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60).stdout == "2000000\n" * 2
    )


def test_a_small_launch_that_is_repeated_follows_its_shape_and_arrays(kernel_of):
    kernel = kernel_of("slots: wp.array[int], out: wp.array[int]", "out[slots[wp.tid()]] += 1")
    slots, out, expected = wp.array(np.arange(40), dtype=int), wp.zeros(40, dtype=int), np.zeros(40, int)
    for dim, step in ((5, 1), (5, 1), ((5, 3), 1), (5, 2), (20, 1), (20, 1), (5, 1)):
        wp.launch(kernel, dim, [slots[::step], out])
        count, repeats = dim if isinstance(dim, tuple) else (dim, 1)
        expected[: count * step : step] += repeats
        np.testing.assert_array_equal(out.numpy(), expected)
    with pytest.raises(wp.KernelError, match="35"):
        wp.launch(kernel, 5, [slots[35:], out[:10]])
