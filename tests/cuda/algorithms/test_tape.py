import numpy as np
import pytest

import treadle as wp

START = np.float32([0.9, 0.3, 0.6])


@wp.kernel
def weigh(x: wp.array[float], weights: wp.array[wp.uint8], loss: wp.array[float]):
    loss[0] += float(weights[wp.tid()]) * x[wp.tid()] * x[wp.tid()]


@wp.kernel
def store(volume: wp.uint64, x: wp.array[float]):
    wp.volume_store_f(volume, wp.tid(), 0, 0, 2.0 * x[wp.tid()])


@wp.kernel
def add_squares(volume: wp.uint64, loss: wp.array[float]):
    loss[0] += wp.volume_lookup_f(volume, wp.tid(), 0, 0) * wp.volume_lookup_f(volume, wp.tid(), 0, 0)


def test_a_tape_keeps_what_each_launch_read(device):
    x, loss = wp.array(START, requires_grad=True), wp.zeros(1, requires_grad=True)
    weights, volume = wp.ones(6, wp.uint8)[::2], wp.Volume.allocate((0, 0, 0), (7, 7, 7), 1.0)
    with wp.Tape() as tape:
        for weight in (1, 1, 3):
            weights.fill_(weight)
            wp.launch(weigh, 3, [x, weights, loss])
        wp.launch(store, 3, [volume.id, x])
        wp.launch(add_squares, 3, [volume.id, loss])
    x.zero_()
    wp.launch(store, 3, [volume.id, x])
    tape.backward(loss)
    np.testing.assert_allclose(x.grad.numpy(), (2 * 5 + 8) * START, rtol=1e-6)


def test_a_gradient_through_an_unrecorded_change_is_refused(device):
    x, loss, weights = wp.array(START, requires_grad=True), wp.zeros(1, requires_grad=True), wp.ones(3, wp.uint8)
    with wp.Tape() as tape:
        wp.launch(weigh, 3, [x, weights, loss])
        wp.launch(weigh, 3, [x, weights, x[:1]], record_tape=False)
        wp.launch(weigh, 3, [x, weights, loss])
    with pytest.raises(wp.LaunchError, match="did not record"):
        tape.backward(loss)


def test_both_passes_can_be_captured(gpu):
    x, loss, weights = wp.zeros(3, requires_grad=True), wp.zeros(1, requires_grad=True), wp.ones(3, wp.uint8)
    with wp.ScopedCapture() as capture:
        with wp.Tape() as tape:
            for weight in (1, 3):
                weights.fill_(weight)
                wp.launch(weigh, 3, [x, weights, loss])
        tape.backward(loss)
    x.assign(START)
    wp.capture_launch(capture.graph)
    np.testing.assert_allclose(x.grad.numpy(), 8 * START, rtol=1e-6)
