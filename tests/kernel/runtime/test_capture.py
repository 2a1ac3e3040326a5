import sys
import threading

import numpy as np
import pytest

import treadle as wp
from treadle.hosting import Cancellation


@wp.kernel
def add(values: wp.array[float], more: float):
    values[wp.tid()] += more


@wp.kernel
def count_down(left: wp.array[int]):
    left[0] -= 1


@wp.kernel
def add_squares(values: wp.array[float], loss: wp.array[float]):
    wp.atomic_add(loss, 0, values[wp.tid()] * values[wp.tid()])


@wp.kernel
def count_near(grid: wp.uint64, points: wp.array[wp.vec3], counts: wp.array[int]):
    i = wp.tid()
    counts[i] = 0
    for j in wp.hash_grid_query(grid, points[i], 0.3):
        if wp.length(points[j] - points[i]) < 0.3:
            counts[i] += 1


def test_nothing_runs_until_a_replay_which_repeats_fills_copies_and_new_arrays():
    total, filled, copied, picked = (wp.ones(4) for _ in range(4))
    host = np.arange(4, dtype=np.float32)
    with wp.ScopedCapture() as capture:
        wp.launch(add, 4, [total, 2.0])
        filled.fill_(7)
        scratch, given = wp.zeros(4), wp.array(host)
        for each in (scratch, given):
            wp.launch(add, 4, [each, 1.0])
        wp.copy(copied, total)
        picked[wp.array([1, 3], int)].fill_(5)
        summed = wp.utils.array_sum(total, out=wp.empty(1))
        product = total.reshape(2, 2) @ total.reshape(2, 2)
    host[:] = 9
    assert all((each.numpy() == 1).all() for each in (total, filled, copied, picked))
    for replays in (1, 2):
        wp.capture_launch(capture.graph)
        value = 1 + 2 * replays
        assert copied.list() == total.list() == [value] * 4
        assert (filled.list(), scratch.list(), given.list()) == ([7] * 4, [1] * 4, [1, 2, 3, 4])
        assert (picked.list(), summed.list(), product.list()) == ([1, 5, 1, 5], [4 * value], [2 * value**2] * 4)


def test_a_replay_keeps_to_the_memory_that_was_captured():
    values = wp.zeros(4)
    earlier = values.numpy()
    with wp.ScopedCapture() as capture:
        wp.launch(add, 4, [values, 1.0])
    values.resize(2)
    wp.capture_launch(capture.graph)
    assert (earlier.tolist(), values.list()) == ([1] * 4, [0, 0])


def test_each_replay_decides_its_branches_and_loops():
    left, flag, total = wp.zeros(1, int), wp.zeros(1, int), wp.zeros(1)
    with wp.ScopedCapture() as ten:
        wp.launch(add, 1, [total, 10.0])

    def body(more):
        wp.capture_if(flag, lambda: wp.launch(add, 1, [total, more]), ten.graph)
        wp.launch(count_down, 1, [left])

    with wp.ScopedCapture() as capture:
        wp.capture_while(left, body, more=1.0)
    for run in (lambda: wp.capture_launch(capture.graph), lambda: wp.capture_while(left, body, more=1.0)):
        for passes, is_set, expected in [(3, 1, 3), (2, 0, 20), (0, 1, 0)]:
            left.fill_(passes), flag.fill_(is_set), total.zero_()
            run()
            assert total.list() == [expected]


def test_both_passes_of_a_tape_follow_new_inputs():
    values, loss = wp.zeros(3, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.ScopedCapture() as capture:
        loss.zero_(), values.grad.zero_()
        with wp.Tape() as tape:
            wp.launch(add_squares, 3, [values, loss])
            wp.launch(add, 3, [values, 1.0])
            wp.launch(add_squares, 3, [values, loss])
        tape.backward(loss)
    for start in (np.array([1.0, 2, 3]), np.array([-4.0, 0, 5])):
        values.assign(start)
        wp.capture_launch(capture.graph)
        assert loss.list() == [(start**2 + (start + 1) ** 2).sum()]
        assert values.grad.list() == list(4 * start + 2)


@pytest.mark.parametrize("built_inside", [False, True])
def test_a_replay_sees_a_grid_as_it_was_last_built(built_inside):
    points, counts, grid = wp.zeros(50, wp.vec3), wp.zeros(50, int), wp.HashGrid(8, 8, 8)
    with wp.ScopedCapture() as capture:
        if built_inside:
            grid.build(points, 0.3)
        wp.launch(count_near, 50, [grid.id, points, counts])
    for seed in (0, 1):
        host = np.random.default_rng(seed).random((50, 3), np.float32)
        points.assign(host)
        if not built_inside:
            grid.build(points, 0.3)
        wp.capture_launch(capture.graph)
        assert counts.list() == list((np.linalg.norm(host[:, None] - host, axis=2) < 0.3).sum(1))


def test_mistakes_are_refused_and_end_the_capture():
    values = wp.ones(2)
    with pytest.raises(wp.DeviceError, match="nothing has run yet"), wp.ScopedCapture():
        wp.utils.array_sum(values)
    with pytest.raises(wp.DeviceError, match="already begun"), wp.ScopedCapture():
        wp.capture_begin()
    with pytest.raises(wp.DeviceError, match="no capture"):
        wp.capture_end()
    with wp.ScopedCapture() as capture:
        wp.launch(add, 3, [values, 1.0])
    with pytest.raises(wp.KernelError):
        wp.capture_launch(capture.graph)


def test_small_steps_replay_with_no_python_between_them():
    def python_calls(passes):
        left, value, kept = wp.zeros(1, int), wp.zeros(3), wp.zeros(3)

        def one_pass():
            wp.launch(count_down, 1, [left])
            wp.capture_if(left, lambda: wp.launch(add, 3, [value, 1.0]), lambda: wp.copy(kept, value))

        with wp.ScopedCapture() as capture:
            left.fill_(passes)
            value.zero_()
            wp.capture_while(left, one_pass)
        wp.capture_launch(capture.graph)
        events = []
        sys.setprofile(lambda frame, event, _: events.append(frame.f_globals["__name__"].startswith("treadle")))
        wp.capture_launch(capture.graph)
        sys.setprofile(None)
        assert kept.list() == [passes - 1] * 3
        return sum(events)

    assert python_calls(1000) == python_calls(2)


def test_a_native_replay_names_its_fault_and_can_be_cancelled():
    forever, value = wp.ones(1, int), wp.zeros(3)
    with wp.ScopedCapture() as faulty:
        wp.launch(count_down, 1, [wp.zeros(1, int)])
        wp.launch(add, 4, [value, 1.0])
    with pytest.raises(wp.KernelError, match="index 3 is out of range for values"):
        wp.capture_launch(faulty.graph)
    with wp.ScopedCapture() as endless:
        wp.capture_while(forever, value.zero_)
    with Cancellation() as token, pytest.raises(wp.Cancelled):
        threading.Timer(0.02, token.cancel).start()
        wp.capture_launch(endless.graph)
