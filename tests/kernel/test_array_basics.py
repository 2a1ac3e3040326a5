import copy

import numpy as np
import pytest

import treadle as wp


@pytest.mark.parametrize(
    ("data", "dtype", "shape"),
    [
        (np.zeros((5, 3)), wp.vec3, (5,)),
        (np.zeros(6), wp.vec3, (2,)),
        (np.zeros((2, 7, 4)), wp.mat22, (2, 7)),
        ([wp.vec2(1, 2)] * 3, wp.vec2, (3,)),
        ([], wp.quat, (0,)),
        (np.zeros((3, 3)), float, (3, 3)),
    ],
)
def test_data_divides_into_elements(data, dtype, shape):
    assert wp.array(data, dtype=dtype).shape == shape


def test_data_is_copied_unless_asked_not_to():
    host = np.ones((4, 3), np.float32)
    copied, shared = wp.array(host, dtype=wp.vec3), wp.array(host, dtype=wp.vec3, copy=False)
    duplicate = copy.deepcopy(shared)
    shared.fill_(wp.vec3(1, 2, 3))
    assert (host.sum(), copied.numpy().sum(), duplicate.numpy().sum()) == (24, 12, 12)
    assert duplicate.ptr == duplicate.numpy().ctypes.data


def test_copying_part_of_an_array():
    target = wp.zeros(5, dtype=int)
    wp.copy(target, wp.array([1, 2, 3, 4], dtype=int), dest_offset=2, src_offset=1, count=2)
    assert target.numpy().tolist() == [0, 0, 2, 3, 0]


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: wp.zeros((10**6, 10**6), dtype=wp.vec3), wp.AllocationError),
        (lambda: wp.zeros(-1), ValueError),
        (lambda: wp.zeros(1, dtype=str), TypeError),
        (lambda: wp.zeros(1, device="cuda:99"), wp.DeviceError),
        (lambda: wp.array(np.zeros(7), dtype=wp.vec3), ValueError),
        (lambda: wp.copy(wp.zeros(2), wp.zeros(3)), (ValueError, RuntimeError)),
    ],
)
def test_what_cannot_be_made_is_refused(make, error):
    with pytest.raises(error):
        make()
