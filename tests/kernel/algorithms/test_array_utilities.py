import numpy as np
import pytest

import treadle as wp
from treadle import utils

RANDOM = np.random.default_rng(7)


@pytest.mark.parametrize("count", [0, 1, 64, 65, 2049, 300_001])
def test_sums_and_inner_products(count):
    a, b = RANDOM.random((2, count, 3))
    left, right = wp.array(a, dtype=wp.vec3d), wp.array(b, dtype=wp.vec3d)
    np.testing.assert_allclose(utils.array_sum(left), a.sum(axis=0), rtol=1e-11)
    np.testing.assert_allclose(utils.array_sum(left, value_count=count // 2), a[: count // 2].sum(axis=0), rtol=1e-11)
    np.testing.assert_allclose(utils.array_inner(left, right), (a * b).sum(), rtol=1e-11)
    np.testing.assert_allclose(utils.array_sum(left.view(wp.float64)[::2, 1]), a[::2, 1].sum(), rtol=1e-11)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_sums_along_an_axis(axis):
    a = RANDOM.random((70, 5, 131))
    values = wp.array(a, order="F")
    np.testing.assert_allclose(utils.array_sum(values, axis=axis).numpy(), a.sum(axis, keepdims=True))
    np.testing.assert_allclose(utils.array_inner(values, values, axis=axis).numpy(), (a * a).sum(axis, keepdims=True))


def test_float_results_are_accurate_and_the_same_for_any_thread_count(thread_count):
    host = RANDOM.random(1_000_003, np.float32)
    values, scanned, results = wp.array(host), wp.empty(host.size), set()
    for threads in (1, 2, 5):
        thread_count(threads)
        utils.array_scan(values, scanned)
        results.add((utils.array_sum(values), utils.array_inner(values, values), scanned.numpy().tobytes()))
    assert len(results) == 1
    np.testing.assert_allclose(results.pop()[0], host.sum(dtype=np.float64), rtol=1e-6)
    np.testing.assert_allclose(scanned.numpy(), host.cumsum(dtype=np.float64), rtol=1e-5)


@pytest.mark.parametrize("count", [0, 1, 272, 273, 100_000])
@pytest.mark.parametrize("inclusive", [True, False])
def test_scanning_in_place(count, inclusive):
    host = RANDOM.integers(-99, 99, count, np.int32)
    values = wp.array(host)
    utils.array_scan(values, values, inclusive)
    assert np.array_equal(values.numpy(), host.cumsum() - (0 if inclusive else host))


@pytest.mark.parametrize("kind", ["i1", "i4", "u4", "i8", "f4", "f8"])
@pytest.mark.parametrize("count", [1, 5003, 10_007])
def test_sorting_is_stable(kind, count):
    pool = RANDOM.integers(0, 256, 500 * np.dtype(kind).itemsize, np.uint8).view(kind)
    host = RANDOM.choice(pool[pool == pool], 2 * count)
    keys, values = wp.array(host), wp.array(np.arange(2 * count), dtype=int)
    utils.radix_sort_pairs(keys, values, count)
    order = np.argsort(host[:count], kind="stable")
    assert np.array_equal(values.numpy()[:count], order)
    assert np.array_equal(keys.numpy()[:count], host[order])


@pytest.mark.parametrize("count", [3000, 10_007])
def test_sorting_by_some_bits(count):
    host = RANDOM.integers(0, 2**31, 2 * count, np.int32)
    keys, values = wp.array(host), wp.array(np.arange(2 * count), dtype=float)
    utils.radix_sort_pairs(keys, values, count, 3, 22)
    assert np.array_equal(values.numpy()[:count], np.argsort(host[:count] >> 3 & 2**19 - 1, kind="stable"))


@pytest.mark.parametrize("count", [100, 10_007])
def test_sorting_any_bits_in_interleaved_views_writes_nothing_else(count):
    host = RANDOM.integers(-(2**31), 2**31, (2 * count + 2, 3), np.int32)
    host[1:5, 0] = np.float32([np.nan, -np.nan, np.inf, -np.inf]).view(np.int32)
    table = wp.array(host)
    utils.radix_sort_pairs(table[1:-1, 0].view(float), table[1:-1, 2], count)
    pairs, after = host[1 : count + 1, ::2], table.numpy()
    order = np.argsort(np.where(pairs[:, 0] < 0, pairs[:, 0] ^ 2**31 - 1, pairs[:, 0]), kind="stable")
    assert np.array_equal(after[1 : count + 1, ::2], pairs[order])
    assert np.array_equal(after[:, 1], host[:, 1]) and np.array_equal(after[[0, -1]], host[[0, -1]])


@pytest.mark.parametrize("other", [slice(1, None), slice(10, None), slice(19, None, -1)])
def test_outputs_that_overlap_are_refused_and_left_alone(other):
    host = RANDOM.integers(0, 99, 40, np.int32)
    both = wp.array(host)
    with pytest.raises(wp.TreadleError, match="must not overlap"):
        utils.radix_sort_pairs(both, both[other], 10)
    with pytest.raises(wp.TreadleError, match="must not overlap"):
        utils.runlength_encode(wp.array(host[:20]), both, both[other])
    with pytest.raises(wp.TreadleError, match="elements overlap"):
        utils.radix_sort_pairs(both, wp.array(dtype=int, shape=20, strides=(0,)), 10)
    assert np.array_equal(both.numpy(), host)
    utils.radix_sort_pairs(both, both, 20)
    assert np.array_equal(both.numpy()[:20], np.sort(host[:20]))


@pytest.mark.parametrize("target", [slice(0, 1000), slice(1, 1001), slice(2, 1002), slice(1000, 0, -1)])
def test_an_output_may_overlap_its_input(target):
    host = RANDOM.integers(0, 3, 1002, np.int32)
    scanned, cast, encoded, lengths = wp.array(host), wp.array(host), wp.array(host), wp.empty(1000, int)
    utils.array_scan(scanned[1:-1], scanned[target])
    assert np.array_equal(scanned.numpy()[target], host[1:-1].cumsum())
    utils.array_cast(cast[1:-1], cast[target].view(float))
    assert np.array_equal(cast.numpy()[target].view(np.float32), host[1:-1])
    runs = utils.runlength_encode(encoded[1:-1], encoded[target], lengths)
    assert np.array_equal(np.repeat(encoded.numpy()[target][:runs], lengths.numpy()[:runs]), host[1:-1])


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_runs_expand_to_the_values(count):
    host = RANDOM.integers(0, 3, count, np.int32)
    values, lengths = wp.empty(count, int), wp.empty(count, int)
    runs = utils.runlength_encode(wp.array(host), values, lengths)
    assert np.array_equal(np.repeat(values.numpy()[:runs], lengths.numpy()[:runs]), host)
    assert np.diff(values.numpy()[:runs]).all()


def test_casting_saturates_and_fills_views():
    target = wp.zeros((2, 4), wp.int8)
    utils.array_cast(wp.array([[1.9, np.nan], [-1e9, 1e9]], dtype=wp.vec2), target[:, ::2])
    assert target.numpy().tolist() == [[1, 0, 0, 0], [-128, 0, 127, 0]]


def test_a_sum_has_a_gradient():
    host = RANDOM.random(3000)
    values = wp.array(host, requires_grad=True)
    with wp.Tape() as tape:
        loss = utils.array_inner(values, values, axis=0)
    tape.backward(loss)
    np.testing.assert_allclose(values.grad.numpy(), 2 * host)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: utils.array_sum(wp.zeros(3), value_count=4),
        lambda: utils.array_sum(wp.zeros(3), axis=1),
        lambda: utils.array_sum([1.0]),
        lambda: utils.array_inner(wp.zeros(3), wp.zeros(4)),
        lambda: utils.array_scan(wp.zeros(3), wp.zeros(3, int)),
        lambda: utils.radix_sort_pairs(wp.zeros(3, int), wp.zeros(4, int), 2),
        lambda: utils.runlength_encode(wp.zeros(3, int), wp.zeros(2, int), wp.zeros(3, int)),
        lambda: utils.array_cast(wp.zeros(3, wp.vec2), wp.zeros(5, int)),
    ],
)
def test_misuse_is_refused(misuse):
    with pytest.raises(wp.ArrayError):
        misuse()
