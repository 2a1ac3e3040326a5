import gc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import treadle as wp


@wp.kernel
def double_and_add(values: wp.array[int], added: wp.array[int]):
    values[wp.tid()] = 2 * values[wp.tid()] + added[0]


def test_an_event_orders_two_streams(gpu):
    first, second = wp.Stream(), wp.Stream()
    values, one, five = wp.zeros(500, int), wp.full(1, 1), wp.full(1, 5)
    wp.launch(double_and_add, 500, [values, one])
    first.wait_stream(wp.get_stream())
    wp.launch(double_and_add, 500, [values, five], stream=first)
    second.wait_event(first.record_event())
    with wp.ScopedStream(second, sync_enter=False, sync_exit=True):
        assert wp.get_stream() is second
        wp.launch(double_and_add, 500, [values, one])
    assert set(values.numpy()) == {15}


def test_memory_is_not_reused_while_another_stream_reads_it(gpu):
    source, target, other = wp.full(12345, 1), wp.zeros(12345, int), wp.Stream()
    other.wait_stream(wp.get_stream())
    wp.copy(target, source, stream=other)
    address = source.ptr
    del source
    again = wp.full(12345, 2)
    assert again.ptr == address and set(again.numpy()) == {2}
    wp.synchronize_stream(other)
    assert set(target.numpy()) == {1}


def test_events_time_the_work_between_them(gpu):
    start, end = wp.Event(enable_timing=True), wp.Event(enable_timing=True)
    with pytest.raises(wp.DeviceError, match="recorded"):
        wp.get_event_elapsed_time(start, end)
    wp.record_event(start)
    wp.launch(double_and_add, 9, [wp.zeros(9, int), wp.full(1, 1)])
    wp.record_event(end)
    assert wp.get_event_elapsed_time(start, end) > 0 and end.is_complete


def test_a_capture_runs_nothing_until_it_is_replayed_and_keeps_what_it_needs(gpu):
    values = wp.zeros(300, int)
    with wp.ScopedCapture() as capture:
        wp.launch(double_and_add, 300, [values, wp.full(1, 1)])
        wp.launch(double_and_add, 300, [values, wp.clone(values[:1])])
    gc.collect()
    others = [wp.full(1, 99) for _ in range(20)]
    assert set(values.numpy()) == {0}
    wp.capture_launch(capture.graph)
    wp.capture_launch(capture.graph)
    assert set(values.numpy()) == {21}
    assert {each.numpy()[0] for each in others} == {99}


@pytest.mark.parametrize("rejoins", [True, False])
def test_a_capture_follows_work_onto_another_stream(gpu, rejoins):
    values, one, side = wp.zeros(3, int), wp.full(1, 1), wp.Stream()
    with wp.ScopedCapture() as capture, wp.ScopedStream(side, sync_exit=rejoins):
        wp.launch(double_and_add, 3, [values, one])
    assert not side.is_capturing and set(values.numpy()) == {0}
    wp.capture_launch(capture.graph)
    assert set(values.numpy()) == {1}


def test_a_capture_neither_waits_for_outside_work_nor_leaks_its_events(gpu):
    values, one, outside = wp.zeros(3, int), wp.full(1, 1), wp.record_event()
    foreign = SimpleNamespace(__cuda_array_interface__=one.__cuda_array_interface__)
    with wp.ScopedCapture() as capture:
        with pytest.raises(wp.DeviceError, match="outside its capture"):
            wp.wait_event(outside)
        wp.launch(double_and_add, 3, [values, foreign])
        inside = wp.record_event()
    with pytest.raises(wp.DeviceError, match="a capture that has ended"):
        wp.wait_event(inside)
    wp.capture_launch(capture.graph)
    assert set(values.numpy()) == {1}


def test_nothing_is_unloaded_during_another_threads_capture(gpu, kernel_of):
    values, one, doomed = wp.zeros(3, int), wp.full(1, 1), [kernel_of("a: wp.array[int]", "a[0] = 0")]
    wp.launch(doomed[0], 1, [values])
    with wp.ScopedCapture() as capture, ThreadPoolExecutor(1) as other:
        wp.launch(double_and_add, 3, [values, one])
        doomed.clear()
        gc.collect()
        assert other.submit(one.numpy).result() == [1]
    wp.capture_launch(capture.graph)
    assert set(values.numpy()) == {1}


def test_a_consumer_may_destroy_the_stream_that_it_named(gpu):
    values = wp.ones(3)
    with gpu._backend.gpu as driver:
        theirs = driver.cuStreamCreate(0)
        values.__dlpack__(stream=int(theirs))
        driver.cuStreamDestroy(theirs)
    wp.synchronize()
    assert set(values.numpy()) == {1}


def test_a_replay_raises_its_fault_each_time(gpu):
    values, one = wp.zeros(3, int), wp.full(1, 1)
    wp.capture_begin()
    wp.launch(double_and_add, 4, [values, one])
    graph = wp.capture_end()
    for _ in range(2):
        wp.capture_launch(graph)
        with pytest.raises(wp.KernelError, match="index 3 is out of range for values"):
            wp.synchronize()


def test_reading_in_a_capture_is_refused_and_ends_it(gpu):
    values = wp.ones(3)
    with pytest.raises(wp.DeviceError, match="while launches are being captured"), wp.ScopedCapture():
        values.numpy()
    np.testing.assert_array_equal(values.numpy(), 1)
    with pytest.raises(wp.DeviceError, match="no capture has begun"):
        wp.capture_end()
