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


@pytest.mark.parametrize(("start", "times"), [([], 1), ([], 2), ([1.0], 2), ([[1.0, 2.0]], 2)])
@pytest.mark.parametrize(
    "use",
    [
        wp.array,
        wp.vec3,
        lambda rows: wp.array(rows, dtype=wp.vec2),
        lambda rows: wp.array(rows, dtype=wp.complex64),
        lambda rows: wp.full(2, rows),
        lambda rows: wp.zeros(2, dtype=wp.vec2).fill_(rows),
        lambda rows: wp.zeros(2).assign(rows),
        lambda rows: wp.length(rows),
        lambda rows: wp.Volume.load_from_numpy(rows),
    ],
)
def test_a_list_that_holds_itself_is_refused(use, start, times):
    rows = list(start)
    rows += [rows] * times
    with pytest.raises((ValueError, TypeError, wp.TreadleError)):
        use(rows)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="NumPy has no way to ask a class")
def test_types_are_numpy_dtypes():
    @wp.struct
    class Pair:
        count: wp.uint8
        weight: wp.float64

    for name in ("bool", "int8", "uint16", "int64", "float16", "float32", "float64", "complex64"):
        assert np.zeros(2, dtype=getattr(wp, name)).dtype == np.dtype(name)
    assert [np.zeros(2, dtype=kind).shape for kind in (wp.vec3, wp.mat22, wp.transform)] == [(2, 3), (2, 4), (2, 7)]
    assert np.dtype(wp.vec3d).base == np.float64
    assert np.dtype(Pair) == np.dtype([("count", "u1"), ("weight", "f8")], align=True)
