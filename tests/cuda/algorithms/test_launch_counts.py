"""Sorts and builds of a real size take few launches, and the wide ones fill a GPU."""

import numpy as np
import pytest

import treadle as wp

from ..simulator.interpreter import Program

MULTIPROCESSORS = 132
"""Of an H100."""


@pytest.fixture
def blocks_of(fake, monkeypatch):
    """The number of blocks in each launch of some work. None of them runs, which would take the interpreter minutes."""
    launched = []

    def count(work):
        wp.synchronize()
        launched.clear()
        work()
        wp.synchronize()
        return launched

    monkeypatch.setattr(Program, "run", lambda program, blocks, *rest: launched.append(blocks) or ())
    with wp.ScopedDevice("cuda:0"):
        yield count


def test_a_sort_has_a_thread_for_each_pair(blocks_of):
    blocks = blocks_of(lambda: wp.utils.radix_sort_pairs(wp.empty(400_000, float), wp.empty(400_000, int), 200_000))
    assert len(blocks) == 6 and min(blocks) >= MULTIPROCESSORS


def test_a_hash_grid_is_a_sort_and_two_more_launches(blocks_of):
    blocks = blocks_of(lambda: wp.HashGrid(64, 64, 64).build(wp.empty(200_000, wp.vec3), 0.1))
    assert len(blocks) == 8 and min(blocks) >= MULTIPROCESSORS


def test_a_mesh_takes_two_launches_for_each_level_of_its_tree(blocks_of):
    points, indices, meshes = wp.empty(3, wp.vec3), wp.array(np.zeros(3 * 179_000, np.int32)), []
    blocks = blocks_of(lambda: meshes.append(wp.Mesh(points, indices)))
    assert len(blocks) == 45 and sum(each < MULTIPROCESSORS for each in blocks) <= 6
    assert len(blocks_of(meshes[0].refit)) == 6


@pytest.mark.parametrize(("kind", "count"), [("i8", 2), ("f4", 17), ("f8", 257), ("i1", 300)])
def test_merging_sorts_any_bits_stably(gpu, kind, count):
    host = np.random.default_rng(count).integers(-20, 20, 2 * count).astype(kind)
    for bits, compared in (((), host), ((1, 4), host.view(f"u{kind[1]}") >> 1 & 7))[: 1 + (kind[0] == "i")]:
        keys, order = wp.array(host), wp.array(np.arange(2 * count), int)
        wp.utils.radix_sort_pairs(keys, order, count, *bits)
        expected = np.argsort(compared[:count], kind="stable")
        np.testing.assert_array_equal([order[:count].numpy(), keys[:count].numpy()], [expected, host[expected]])
