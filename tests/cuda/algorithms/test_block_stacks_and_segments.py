import numpy as np
import pytest

import treadle as wp


@wp.func
def push_children(stack: wp.tile_stack(capacity=32, dtype=int), node: int, is_real: bool, count: int):
    for child in range(1, 3):
        wp.tile_stack_push(stack, 2 * node + child, is_real and 2 * node + child < count)


@wp.kernel
def walk_heap(visits: wp.array[int]):
    _, lane = wp.tid()
    stack = wp.tile_stack(32, int)
    wp.tile_stack_push(stack, 0, lane == 0)
    while wp.tile_stack_count(stack) > 0:
        node, slot = wp.tile_stack_pop(stack)
        if slot >= 0:
            visits[node] += 1
        push_children(stack, node, slot >= 0, len(visits))


def test_a_block_walks_a_tree_with_a_stack(device):
    visits = wp.zeros(25, dtype=int)
    wp.launch_tiled(walk_heap, 2, [visits], block_dim=4)
    assert visits.list() == [2] * 25


def test_a_full_stack_drops_values(kernel_of):
    body = """
    i = wp.tid()
    stack = wp.tile_stack(2, float)
    slot = wp.tile_stack_push(stack, float(i), i > 0)
    value, _ = wp.tile_stack_pop(stack)
    out[i] = wp.vec2(float(slot), value)
    """
    out = wp.zeros(4, dtype=wp.vec2)
    wp.launch(kernel_of("out: wp.array[wp.vec2]", body), 4, [out], block_dim=8)
    assert out.numpy().tolist() == [[-1, 2], [0, 1], [1, 0], [-1, 0]]


def test_random_tiles_are_uniform_and_differ_by_state(kernel_of):
    body = "i = wp.tid()\nwp.tile_store(out[i], wp.tile_randf(1000, wp.rand_init(i), 2.0, 3.0))"
    out = wp.zeros((2, 1000))
    wp.launch_tiled(kernel_of("out: wp.array2d[float]", body), 2, [out], block_dim=16)
    assert abs(np.sort(out.numpy().ravel()) - np.linspace(2, 3, 2000)).max() < 0.04
    assert len(np.unique(out.numpy())) > 1990


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_segments_are_sorted_apart(device, dtype):
    given = np.random.default_rng(1).integers(-5, 5, 30).astype(dtype)
    keys, values = wp.array(np.tile(given, 2)), wp.array(np.arange(60, dtype=np.int32))
    starts, ends, order = [20, 2, 9], [30, 9, 9], np.arange(30)
    wp.utils.segmented_sort_pairs(keys, values, 30, wp.array(starts, dtype=int), wp.array(ends, dtype=int))
    for start, end in zip(starts, ends, strict=True):
        order[start:end] = start + np.argsort(given[start:end], kind="stable")
    assert (keys.list()[:30], values.list()[:30]) == (given[order].tolist(), order.tolist())


def test_a_segment_past_the_count_is_a_fault():
    with pytest.raises(wp.KernelError, match="end <= count"):
        wp.utils.segmented_sort_pairs(wp.zeros(8), wp.zeros(8, dtype=int), 4, wp.array([0, 5], dtype=int))
