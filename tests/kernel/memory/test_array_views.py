import ctypes
import gc
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import basic_indices

import treadle as wp
from treadle.memory import host_memory

CUBE = np.arange(120, dtype=np.float32).reshape(4, 5, 6)


@wp.kernel
def double(values: wp.array2d[float]):
    i, j = wp.tid()
    values[i, j] *= 2.0


@given(basic_indices(CUBE.shape, allow_newaxis=True, max_dims=5))
@settings(deadline=None, derandomize=True)
def test_a_slice_and_its_gradient_view_what_numpy_does(key):
    whole, expected = wp.array(CUBE, requires_grad=True), CUBE.copy()
    part = whole[key]
    assert np.array_equal(part.numpy(), CUBE[key])
    assert np.array_equal(part.contiguous().numpy(), CUBE[key])
    part.fill_(-1)
    part.grad.fill_(1)
    expected[key] = -1
    assert np.array_equal(whole.numpy(), expected)
    assert np.array_equal(whole.grad.numpy(), expected < 0)


def test_kernels_write_through_any_layout():
    values, expected = wp.array(CUBE, order="F"), CUBE.copy()
    assert (values.order, values.strides) == ("F", np.asfortranarray(CUBE).strides)
    part = values[::-1, 2, 1::2].transpose()
    wp.launch(double, part.shape, [part])
    expected[:, 2, 1::2] *= 2
    assert np.array_equal(values.numpy(), expected)


def test_reshaping_and_viewing_share_memory():
    values = wp.array(CUBE)
    vectors = values.reshape(-1, 3).view(wp.vec3)
    assert (vectors.shape, vectors.ptr) == ((40,), values.ptr)
    assert np.array_equal(vectors.view(float)[:, 1].numpy(), CUBE.ravel()[1::3])
    assert np.array_equal(values.view(wp.uint32).numpy(), CUBE.view(np.uint32))


def test_a_view_keeps_its_memory_until_it_dies():
    whole = wp.ones(100_000)
    block, part = weakref.ref(whole.numpy().base), whole[5::7]
    del whole
    assert block() is part.numpy().base is not None
    del part
    assert block() is None


def test_ranks_from_0_to_8(kernel_of):
    kernel = kernel_of(
        "a: wp.array(dtype=int, ndim=8), total: wp.array(dtype=int, ndim=0)",
        "total[0] += a[1, 0, 1, 0, 1, 0, 1, wp.tid()]",
    )
    host, total = np.arange(256).reshape((2,) * 8), wp.zeros((), int)
    wp.launch(kernel, 2, [wp.array(host, dtype=int), total])
    assert (total.shape, total.numpy().tolist()) == ((), host[1, 0, 1, 0, 1, 0, 1].sum())


@pytest.mark.parametrize("order", "CF")
def test_resizing_keeps_contents_and_leaves_old_views_valid(order):
    values = wp.array(CUBE, order=order, requires_grad=True)
    before = np.asarray(values)
    values.resize((6, 2, 6))
    gc.collect()
    assert np.array_equal(values.numpy(), np.pad(CUBE[:, :2], [(0, 2), (0, 0), (0, 0)]))
    assert (values.order, values.grad.shape) == (order, (6, 2, 6))
    assert np.array_equal(before, CUBE)


def test_changing_precision():
    values = wp.array([[1.5, -2.5, 300.0]], dtype=wp.vec3)
    assert values.astype(wp.int8).numpy().tolist() == [[1, -2, 127]]
    values.set_precision(wp.float64)
    assert (values.dtype, values.numpy().tolist()) == (wp.vec3d, [[1.5, -2.5, 300.0]])
    assert wp.array(CUBE, order="F").astype(int).order == "F"
    assert wp.result_type(values, wp.int8) is wp.vec3d
    assert wp.result_type(wp.uint8, wp.int8, 3) is wp.int16
    assert wp.result_type(wp.complex64, wp.float64) is wp.complex128


def test_complex_arrays_look_like_numpys(kernel_of):
    host = (CUBE[0] + 1j * CUBE[1])[:, 1]
    values = wp.asarray(host)
    assert (values.dtype, values.shape, values.numpy().dtype) == (wp.complex64, (5,), np.complex64)
    expected = host * host
    wp.launch(kernel_of("z: wp.array[wp.complex64]", "z[wp.tid()] = z[wp.tid()] * z[wp.tid()]"), 5, [values])
    assert np.array_equal(host, expected)
    assert np.array_equal(values.astype(wp.complex128).numpy(), expected)
    assert wp.ones(2).astype(np.complex64).numpy().tolist() == wp.ones(2, wp.complex64).numpy().tolist() == [1, 1]
    assert wp.full(1, 2 + 3j).numpy().tolist() == wp.array([wp.complex64(2, 3)]).numpy().tolist() == [2 + 3j]


def test_borrowed_memory_is_given_back_after_its_last_view():
    buffer, freed = (ctypes.c_float * 6)(*range(6)), []
    address = ctypes.addressof(buffer)
    part = wp.array(ptr=address, dtype=float, shape=(2, 3), deleter=lambda *given: freed.append(given))[1].numpy()
    assert (part.tolist(), freed) == ([3, 4, 5], [])
    del part
    assert freed == [(address, 24)]


@pytest.mark.parametrize("export", [lambda a: a, wp.to_dlpack, np.from_dlpack])
def test_dlpack_shares_memory(export):
    values = wp.array(CUBE[..., :3])
    shared = wp.from_dlpack(export(values[::2]), wp.vec3)
    shared.fill_(wp.vec3(1, 2, 3))
    assert (values.numpy()[::2] == [1, 2, 3]).all()
    assert np.array_equal(values.numpy()[1::2], CUBE[1::2, :, :3])


def test_pickling_keeps_the_shape_and_the_gradient():
    values = wp.array(CUBE, requires_grad=True)[1, 2, 3]
    values.grad.fill_(5)
    restored = pickle.loads(pickle.dumps(values))
    assert (restored.shape, restored.list(), restored.grad.list()) == ((), [45], [5])


def test_gradients_pass_through_partial_copies_and_casts():
    source, target = wp.array([1.0, 2, 3, 4], dtype=float, requires_grad=True), wp.zeros(5, requires_grad=True)
    with wp.Tape() as tape:
        wp.copy(target, source, dest_offset=2, src_offset=1)
        target[4:].zero_()
        result = target.astype(wp.float64)
    tape.backward(grads={result: wp.array([1.0, 2, 3, 4, 5], dtype=wp.float64)})
    assert source.grad.list() == [0, 3, 4, 0]


@pytest.mark.parametrize("change", [lambda a: a.resize((1, 1)), lambda a: a.set_precision(wp.float16)])
def test_a_tape_refuses_an_array_that_has_changed_since(change):
    values = wp.ones((500, 500), requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(double, values.shape, [values])
    change(values)
    with pytest.raises(wp.LaunchError, match="resized"):
        tape.backward()


def test_arrays_that_do_not_fit_together_are_refused(monkeypatch):
    gc.collect()
    limit = host_memory.ledger.live + 10_000_000
    monkeypatch.setattr(host_memory, "memory_limit", lambda: limit)
    held = [wp.empty(1_000_000), wp.empty(1_000_000)]
    with pytest.raises(wp.AllocationError):
        wp.empty(1_000_000)
    held.pop()
    assert wp.empty(1_000_000).size == 1_000_000


@pytest.mark.parametrize(
    "misuse",
    [
        lambda a: a[4],
        lambda a: a[0, 0, 0, 0],
        lambda a: a[[0, 1]],
        lambda a: a.reshape(7, -1),
        lambda a: a[:, ::2].flatten(),
        lambda a: a.transpose((0, 1, 1)),
        lambda a: a.view(wp.float64),
        lambda a: a.view(wp.vec3),
        lambda a: a.resize(3),
        lambda a: a.assign(np.zeros(121)),
        lambda a: setattr(a, "shape", (99, 99, 99)),
        lambda a: setattr(a, "grad", wp.zeros(3)),
        lambda a: wp.array(CUBE, shape=(200,), strides=(4,)),
        lambda a: wp.array(ptr=a.ptr, dtype=float, shape=9, capacity=8),
        lambda a: wp.zeros((1,) * 9),
        lambda a: wp.asarray(np.broadcast_to(CUBE, CUBE.shape))[1].zero_(),
    ],
)
def test_misuse_is_refused_and_changes_nothing(misuse):
    values = wp.array(CUBE)
    with pytest.raises((ValueError, IndexError, AttributeError)):
        misuse(values)
    assert np.array_equal(values.numpy(), CUBE)
