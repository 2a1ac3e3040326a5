import numpy as np
import pytest

import treadle as wp
from treadle.runtime.launch import launch_on

COUNT = 200_003
RNG = np.random.default_rng(0)
SLOTS = RNG.integers(0, 100, COUNT, np.int32)
PARAMETERS = "slots: wp.array[int], values: wp.array[T], out: wp.array[T]"


@pytest.mark.parametrize("kind", [wp.int32, wp.uint8, wp.int64, wp.float32, wp.vec3d, wp.vec4])
@pytest.mark.parametrize(
    ("name", "combine"), [("add", np.add), ("sub", np.subtract), ("min", np.minimum), ("max", np.maximum)]
)
@pytest.mark.parametrize("repeatable", [True, False])
def test_scattered_and_shared_updates(name, combine, kind, repeatable, load):
    text = f"@wp.kernel(repeatable={repeatable})\ndef test({PARAMETERS}):\n    i = wp.tid()\n"
    text += f"    wp.atomic_{name}(out, slots[i], values[i])\n"
    text += f"    if i % 3 == 0:\n        wp.atomic_{name}(out, 100, values[i])"
    values = RNG.integers(1, 60, (COUNT, *kind._shape_)).astype(kind._scalar_._numpy_)
    out = wp.full(102, 30, dtype=kind)
    expected = out.numpy().copy()
    wp.launch(load(text, names={"T": kind})["test"], COUNT, [SLOTS, values, out])
    combine.at(expected, SLOTS, values)
    combine.at(expected, np.full(len(values[::3]), 100), values[::3])
    np.testing.assert_array_equal(out.numpy(), expected)


@pytest.mark.parametrize("kind", [wp.float32, wp.int32, wp.uint32, wp.float64])
@pytest.mark.parametrize(("name", "combine"), [("add", np.add), ("min", np.minimum), ("max", np.maximum)])
@pytest.mark.parametrize("lowest", [1, -5])
def test_updates_of_neighbouring_cells(name, combine, kind, lowest, kernel_of, processors):
    body = "i = wp.tid()\nif i % 7 != 3 or i > 500:\n    for step in range(-1, 2):\n"
    body += f"        wp.atomic_{name}(grid, i % 5, slots[i] + step, values[i] + T(step + 1))\n"
    body += f"        wp.atomic_{name}(out, step + slots[i], values[i])"
    kernel = kernel_of(f"{PARAMETERS}, grid: wp.array2d[T]", body, T=kind)
    slots, values = RNG.integers(lowest, 299, 1003, np.int32), RNG.integers(1, 60, 1003).astype(kind._numpy_)
    threads = np.array([i for i in range(1003) if i % 7 != 3 or i > 500])
    row, rows = np.full(300, 30, kind._numpy_), np.full((5, 300), 30, kind._numpy_)
    for step in range(-1, 2):
        combine.at(rows, (threads % 5, slots[threads] + step), values[threads] + (step + 1))
        combine.at(row, slots[threads] + step, values[threads])
    for processor in processors:
        out, grid = wp.full(300, 30, dtype=kind), wp.full((5, 300), 30, dtype=kind)
        launch_on(processor, kernel, 1003, [slots, values, out, grid])
        np.testing.assert_array_equal(out.numpy(), row)
        np.testing.assert_array_equal(grid.numpy(), rows)


def test_rows_of_four_are_added_and_read_in_order_on_every_processor(kernel_of, processors):
    kernel = kernel_of(PARAMETERS, "i = wp.tid()\nif i % 7 != 3:\n    out[slots[i]] += values[slots[i]]", T=wp.vec4)
    slots, values = RNG.integers(-3, 3, 203, np.int32), RNG.integers(1, 60, (5, 4)).astype(np.float32)
    expected, used = np.zeros((5, 4), np.float32), slots[np.arange(203) % 7 != 3]
    np.add.at(expected, used, values[used])
    for processor in processors:
        launch_on(processor, kernel, 203, [slots, wp.array(values, dtype=wp.vec4), out := wp.zeros(5, dtype=wp.vec4)])
        np.testing.assert_array_equal(out.numpy(), expected)


@pytest.mark.parametrize(("slot", "line"), [(-11, 4), (9, 5), (10, 4)])
def test_either_of_two_neighbouring_updates_may_be_the_one_that_faults(slot, line, kernel_of):
    kernel = kernel_of(PARAMETERS, "k = slots[wp.tid()]\nout[k] += 1.0\nout[k + 1] += 1.0", T=wp.float32)
    with pytest.raises(wp.KernelError) as raised:
        wp.launch(kernel, 40, [np.array([3] * 20 + [slot] + [3] * 19, np.int32), None, wp.zeros(10)])
    assert raised.value.span.line == line


def test_a_read_between_two_neighbouring_updates_sees_the_first(kernel_of):
    body = "i = wp.tid()\nk = slots[i]\nout[k] += 2\nseen = values[k]\nout[k + 1] += seen"
    both, slots = wp.zeros(200, dtype=int), 2 * RNG.permutation(100).astype(np.int32)
    wp.launch(kernel_of(PARAMETERS, body, T=wp.int32), 100, [slots, both, both])
    assert both.numpy().tolist() == [2] * 200


def test_float_sums_have_the_same_bits_for_any_thread_count(kernel_of, thread_count):
    kernel = kernel_of(PARAMETERS, "i = wp.tid()\nout[slots[i]] += values[i]\nout[100] += values[i]", T=wp.float32)
    values, sums = RNG.normal(1, 9, COUNT).astype(np.float32), set()
    for count in (1, 2, 3, 8, 2):
        thread_count(count)
        out = wp.zeros(101)
        wp.launch(kernel, COUNT, [SLOTS, values, out])
        sums.add(out.numpy().tobytes())
    assert len(sums) == 1
    np.testing.assert_allclose(out.numpy(), [*np.bincount(SLOTS, values), values.sum(dtype=float)], rtol=1e-4)


def test_a_counter_hands_out_places_in_thread_order(kernel_of, processors):
    kernel = kernel_of(
        PARAMETERS, "i = wp.tid()\nif slots[i] < 30:\n    out[wp.atomic_add(values, 0, 1)] = i", T=wp.int32
    )
    for processor in processors:
        counter, out = wp.zeros(1, dtype=int), wp.zeros(COUNT, dtype=int)
        launch_on(processor, kernel, COUNT, [SLOTS, counter, out])
        np.testing.assert_array_equal(out.numpy()[: counter.numpy()[0]], np.flatnonzero(SLOTS < 30))


def test_one_array_given_twice_loses_no_update(kernel_of):
    kernel = kernel_of(PARAMETERS, "i = wp.tid()\nout[i] += 1\nvalues[slots[i] * 2000] += 1", T=wp.int32)
    both = wp.zeros(COUNT, dtype=int)
    wp.launch(kernel, COUNT, [SLOTS, both, both])
    np.testing.assert_array_equal(both.numpy(), 1 + np.bincount(SLOTS * 2000, minlength=COUNT))


@pytest.mark.parametrize("repeatable", [True, False])
def test_exchanges_and_bits(repeatable, load):
    text = f"""
    @wp.kernel(repeatable={repeatable})
    def test(owner: wp.array[float], bits: wp.array[int], won: wp.array[int]):
        i = wp.tid()
        won[i] = int(wp.atomic_cas(owner, i % 5, 0.0, float(i + 1)) == 0.0) + 10 * wp.atomic_exch(bits, 1, 0)
        bits[0] |= 1 << i % 7
    """
    owner, bits, won = wp.zeros(5), wp.array([0, 1], dtype=int), wp.zeros(40, dtype=int)
    wp.launch(load(text)["test"], 40, [owner, bits, won])
    assert (owner.numpy().tolist(), bits.numpy().tolist(), won.numpy().sum()) == ([1, 2, 3, 4, 5], [127, 0], 15)


@pytest.mark.parametrize("repeatable", [True, False])
def test_a_spin_lock_lets_every_thread_through(repeatable, load):
    text = f"""
    @wp.kernel(repeatable={repeatable})
    def test(lock: wp.array[int], total: wp.array[int]):
        while wp.atomic_cas(lock, 0, 0, 1) == 1:
            pass
        total[0] = total[0] + 1
        wp.atomic_exch(lock, 0, 0)
    """
    total = wp.zeros(1, dtype=int)
    wp.launch(load(text)["test"], 5000, [wp.zeros(1, dtype=int), total])
    assert total.numpy().tolist() == [5000]


def test_own_elements_that_are_really_one_are_refused(kernel_of):
    same = np.lib.stride_tricks.as_strided(np.zeros(1, np.int32), (100,), (0,))
    with pytest.raises(wp.LaunchError, match="a stride of 0"):
        wp.launch(kernel_of("a: wp.array[int]", "a[wp.tid()] += 1"), 100, [same])
