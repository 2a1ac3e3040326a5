import gc
import itertools
import weakref

import numpy as np
import pytest

import treadle as wp
from treadle.runtime.launch import launch_on

GRID = np.arange(35, dtype=np.float32).reshape(5, 7)


def indices(*values):
    return wp.array(values, dtype=int)


def test_slices_follow_pythons_rules(kernel_of, processors):
    kernel = kernel_of(
        "a: wp.array2d[float], cuts: wp.array[wp.vec3i], out: wp.array2d[float]",
        """
        i = wp.tid()
        part = a[::-1, cuts[i][0] : cuts[i][1] : cuts[i][2]][1]
        for j in range(part.shape[0]):
            out[i, j] = part[j]
        """,
    )
    cuts = list(itertools.product(range(-9, 10), range(-9, 10), (-8, -2, -1, 1, 3)))
    expected = [[*GRID[3, slice(*cut)], *[-1] * 7][:7] for cut in cuts]
    for processor in processors:
        out = wp.full((len(cuts), 7), -1.0)
        launch_on(processor, kernel, len(cuts), [wp.array(GRID), wp.array(cuts, dtype=wp.vec3i), out])
        assert out.numpy().tolist() == expected


def test_a_slice_is_checked_against_its_own_length(kernel_of):
    with pytest.raises(wp.KernelError):
        wp.launch(kernel_of("a: wp.array[float]", "a[1:3][wp.tid()] = 1.0"), 3, [wp.zeros(9)])


def test_indexed_arrays_read_and_write_the_chosen_elements(kernel_of, assemble):
    kernel = kernel_of(
        "a: wp.indexedarray2d[float]", "i, j = wp.tid()\nrow = a[i]\nrow[j] = a[i, j] * 2.0 + float(row.shape[0])"
    )
    values, expected = wp.array(GRID), GRID.copy()
    for picked, key in [
        (values[indices(4, -5)], np.s_[[4, 0]]),
        (values[1:, indices(6, 2, 3)], np.s_[1:, [6, 2, 3]]),
        (values[indices(1, 3), indices(5)], np.ix_([1, 3], [5])),
    ]:
        wp.launch(kernel, picked.shape, [picked])
        expected[key] = expected[key] * 2 + picked.shape[1]
        assert np.array_equal(picked.numpy(), expected[key])
        assert np.array_equal(values.numpy(), expected)
    assemble(kernel.ptx(), 90)


def test_a_bad_index_is_an_error_in_kernels_and_in_python(kernel_of):
    picked = wp.zeros(3)[indices(0, 3)]
    with pytest.raises(wp.KernelError):
        wp.launch(kernel_of("a: wp.indexedarray[float]", "a[wp.tid()] = 1.0"), 2, [picked])
    with pytest.raises(IndexError):
        picked.fill_(1.0)


def test_repeated_indices_gather_gradients():
    values = wp.ones(4, requires_grad=True)
    with wp.Tape() as tape:
        picked = values[indices(2, 0, 2)].contiguous()
    tape.backward(grads={picked: wp.array([1.0, 2.0, 4.0], dtype=float)})
    assert values.grad.list() == [2, 0, 5, 0]


@pytest.mark.parametrize("sizes", [(), (5,), (0, 3, 0, 0, 70, 1, 0), (17,) * 300])
def test_one_launch_covers_every_bucket(kernel_of, processors, assemble, sizes):
    kernel = kernel_of("a: wp.fabricarray[wp.vec2]", "i = wp.tid()\na[i] = a[i] + wp.vec2(float(i), 1.0)")
    buffers = [np.zeros((size, 2), np.float32) for size in sizes]
    joined = wp.fabricarray(buffers, dtype=wp.vec2)
    for processor in processors:
        launch_on(processor, kernel, joined.size, [joined])
    expected = [[4 * i, 4] for i in range(sum(sizes))]
    assert [row for buffer in buffers for row in buffer.tolist()] == joined.numpy().tolist() == expected
    with pytest.raises(wp.KernelError):
        wp.launch(kernel, joined.size + 1, [joined])
    assemble(kernel.ptx(), 90)


def test_indexed_buckets_and_rows_of_buckets(kernel_of):
    buckets = [indices(1, 2), indices(), indices(3, 4, 5, 6)[::2]]
    picked = wp.fabricarray(buckets)[indices(3, 0, 3)]
    wp.launch(kernel_of("a: wp.indexedfabricarray[int]", "a[wp.tid()] += 10"), 3, [picked])
    assert [bucket.list() for bucket in buckets] == [[11, 2], [], [3, 25]]
    wp.copy(picked, indices(7, 8, 7))
    sums = wp.zeros(3, int)
    body = "i = wp.tid()\nfor j in range(a[i].shape[0]):\n    sums[i] += a[i, j]"
    wp.launch(
        kernel_of("a: wp.fabricarrayarray[int], sums: wp.array[int]", body), 3, [wp.fabricarrayarray(buckets), sums]
    )
    assert sums.list() == [10, 0, 10]


def test_buckets_come_from_a_fabric_interface():
    rows = [np.zeros((size, 4), np.float32) for size in (2, 0, 3)]
    addresses, lengths = np.array([row.ctypes.data for row in rows], np.uint64), np.array([2, 0, 3], np.uint64)
    flat = {"type": (True, "f4", 4, 0, "quat"), "access": 2, "pointers": addresses.tolist(), "counts": [2, 0, 3]}
    nested = {"type": (True, "f4", 4, 1, "matrix"), "access": 2, "pointers": [addresses.ctypes.data], "counts": [3]}
    nested["array_lengths"] = [lengths.ctypes.data]
    interface = {"version": 1, "device": "cpu", "attribs": {"flat": flat, "nested": nested}}
    wp.fabricarray(interface, "flat").assign(GRID[:, :4])
    matrices = wp.fabricarray(interface, "nested")
    assert (wp.fabricarray(interface, "flat").dtype, matrices.dtype, matrices.ndim) == (wp.quat, wp.mat22, 2)
    assert np.array_equal(matrices.buckets[2].numpy().reshape(3, 4), GRID[2:, :4])


def test_gradients_reach_each_bucket(kernel_of):
    kernel = kernel_of("a: wp.fabricarray[float], loss: wp.array[float]", "loss[0] += a[wp.tid()] * a[wp.tid()]")
    joined, loss = wp.fabricarray([wp.array(row, requires_grad=True) for row in GRID]), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, joined.size, [joined, loss])
    tape.backward(loss)
    assert np.array_equal(joined.grad.numpy(), 2 * GRID.ravel())


def test_a_read_only_bucket_is_never_written(kernel_of):
    host = np.zeros(3, np.float32)
    host.flags.writeable = False
    with pytest.raises(wp.LaunchError, match="read-only"):
        wp.launch(kernel_of("a: wp.fabricarray[float]", "a[wp.tid()] = 1.0"), 3, [wp.fabricarray([host])])
    assert not host.any()


def test_the_atomic_trait_makes_every_update_atomic(thread_count, assemble):
    @wp.kernel(repeatable=False)
    def multiply(product: wp.array[wp.uint32, wp.Atomic]):
        product[0] *= wp.uint32(3)

    thread_count(4)
    product = wp.ones(1, wp.uint32)
    wp.launch(multiply, 200_000, [product])
    assert product.list() == [pow(3, 200_000, 2**32)]
    assert "cas" in multiply.ptx()
    assemble(multiply.ptx(), 90)


def test_no_alias_is_checked_at_launch(kernel_of):
    kernel = kernel_of(
        "a: wp.array[float, wp.NoAlias, wp.RandomAccess], b: wp.array[float]", "b[wp.tid()] = a[wp.tid()] + 1.0"
    )
    values = wp.zeros(8)
    wp.launch(kernel, 4, [values[:4], values[4:]])
    assert values.list() == [0] * 4 + [1] * 4
    with pytest.raises(wp.LaunchError, match="alias"):
        wp.launch(kernel, 4, [values[:4], values[2:]])


def test_a_kernel_can_wrap_a_pointer_only_if_it_is_trusted(kernel_of):
    @wp.kernel
    def count(address: wp.uint64):
        table = wp.array(ptr=address + wp.uint64(4), shape=(2, 2), dtype=int)
        table[1, wp.tid() % 2] += 1

    values = wp.zeros(5, int)
    wp.launch(count, 100_000, [values.ptr])
    assert values.list() == [0, 0, 0, 50_000, 50_000]
    with pytest.raises(wp.CompileError):
        wp.launch(kernel_of("p: wp.uint64", "a = wp.array(ptr=p, shape=1, dtype=int)"), 1, [values.ptr])


@wp.struct
class Strand:
    weight: wp.float16
    points: wp.array[float]


@wp.kernel
def first_points(strands: wp.array[Strand], out: wp.array[float]):
    out[wp.tid()] = strands[wp.tid()].points[0]


@wp.kernel
def hand_out(strands: wp.array[Strand], rows: wp.array2d[float]):
    strands[wp.tid()].points = rows[wp.tid()]


def _launched(strands, points):
    wp.launch(hand_out, 1, [strands, points.reshape(1, -1)])
    return strands


@pytest.mark.parametrize(
    "store",
    [
        lambda points: wp.array([Strand(1, points)]),
        lambda points: wp.full(3, Strand(1, points))[1:2],
        lambda points: wp.clone(wp.full(2, Strand(1, points))[indices(1)]),
        lambda points: wp.array(wp.full(1, Strand(1, points)).numpy().copy(), dtype=Strand),
        lambda points: _launched(wp.zeros(1, Strand), points),
    ],
)
def test_an_array_of_structs_keeps_its_arrays_alive(store):
    points = wp.full(100_000, 7.0)
    block, strands, out = weakref.ref(points.numpy().base), store(points), wp.zeros(1)
    points.resize(1)
    del points
    gc.collect()
    assert block() is not None
    wp.launch(first_points, 1, [strands, out])
    assert out.list() == strands.list()[0].points[-1:].list() == [7]
    del strands
    gc.collect()
    assert block() is None


def test_a_false_address_cannot_enter_an_array_of_structs():
    strands = wp.full(2, Strand(1, wp.ones(3)))
    forged = strands.numpy().copy()
    forged["points"]["shape"] = 1_000_000
    for misuse in (
        lambda: strands.assign(forged),
        lambda: wp.array(forged, dtype=Strand, copy=False),
        lambda: strands.numpy().fill(1),
        lambda: wp.zeros(2, wp.vec4d).view(Strand),
        lambda: wp.copy(strands, wp.zeros(2, wp.vec4d)),
    ):
        with pytest.raises(ValueError):
            misuse()
    assert strands.list()[1].points.list() == [1, 1, 1]
