from typing import Any

import numpy as np
import pytest

import treadle as wp
from treadle.runtime.launch import launch_on


@wp.kernel
def mark_near(grid: wp.uint64, points: wp.array[Any], places: wp.array[Any], radius: Any, near: wp.array2d[int]):
    i = wp.tid()
    for j in wp.hash_grid_query(grid, places[i], radius):
        if wp.length(points[j] - places[i]) <= radius:
            near[i, j] += 1


@wp.kernel
def mark_group(grid: wp.uint64, group: int, found: wp.array[int]):
    query, j = wp.hash_grid_query(grid, wp.vec3(), wp.inf, group), int(0)
    while wp.hash_grid_query_next(query, j):
        found[j] += 1


@wp.kernel
def list_points(grid: wp.uint64, order: wp.array[int]):
    order[wp.tid()] = wp.hash_grid_point_id(grid, wp.tid())


def near(grid, points, places, radius, kind=wp.vec3):
    found = wp.zeros((len(places), len(points)), dtype=int)
    wp.launch(mark_near, len(places), [grid.id, wp.array(points, kind), wp.array(places, kind), radius, found])
    return found.numpy()


@pytest.mark.parametrize("seed", range(12))
def test_neighbours_on_both_sides_of_zero_are_found_once_each(seed, vectors):
    random = np.random.default_rng(seed)
    points, places = random.uniform(-3, 3, (2, random.integers(1, 400), 3)).astype(np.float32)
    width, radius = random.uniform(0.1, 2), random.uniform(0.1, 4)
    grid = wp.HashGrid(*random.integers(1, 20, 3))
    grid.build(vectors(points), width)
    expected = np.linalg.norm(places[:, None] - points, axis=2) <= np.float32(radius)
    np.testing.assert_array_equal(near(grid, points, places, radius), expected)


@wp.kernel
def mark_near_in_own(grids: wp.array[wp.uint64], points: wp.array[wp.vec3], near: wp.array2d[int]):
    i = wp.tid()
    for j in wp.hash_grid_query(grids[i % len(grids)], points[i], 1.5):
        if wp.length(points[j] - points[i]) <= 1.5:
            near[i, j] += 1


def test_each_thread_may_search_a_grid_of_its_own(vectors, processors):
    points, counts = np.random.default_rng(1).uniform(-2, 2, (203, 3)).astype(np.float32), [203, 3, 0, 40, 1]
    grids = [wp.HashGrid(size, size, size) for size in (4, 1, 3, 7, 2)]
    for grid, count in zip(grids, counts, strict=True):
        grid.build(vectors(points[:count]), 1.0)
    is_held = np.arange(203) < np.resize(counts, 203)[:, None]
    expected = is_held & (np.linalg.norm(points[:, None] - points, axis=2) <= 1.5)
    ids = wp.array([grid.id for grid in grids], wp.uint64)
    for processor in processors:
        found = wp.zeros((203, 203), dtype=int)
        launch_on(processor, mark_near_in_own, 203, [ids, vectors(points), found])
        np.testing.assert_array_equal(found.numpy(), expected)


def test_doubles_keep_their_precision_far_from_the_origin():
    points = 1e9 + np.random.default_rng(0).uniform(-1, 1, (100, 3))
    grid = wp.HashGrid(8, 8, 8, dtype=wp.float64)
    grid.build(wp.array(points, wp.vec3d), 0.4)
    expected = np.linalg.norm(points[:, None] - points, axis=2) <= 0.4
    np.testing.assert_array_equal(near(grid, points, points, wp.float64(0.4), wp.vec3d), expected)


def test_a_grid_is_rebuilt_with_more_fewer_and_no_points(vectors):
    grid = wp.HashGrid(4, 4, 4)
    for count in (10, 300, 0, 7):
        points = np.random.default_rng(count).uniform(-1, 1, (count, 3)).astype(np.float32)
        grid.build(vectors(points), 0.3)
        assert near(grid, points, np.zeros((1, 3)), 9.0).tolist() == [[1] * count]
        order = wp.empty(count, dtype=int)
        wp.launch(list_points, count, [grid.id, order])
        assert sorted(order.numpy()) == list(range(count))


def test_a_grid_that_was_never_built_is_empty():
    grid, order = wp.HashGrid(4, 4, 4), wp.zeros(1, dtype=int)
    wp.launch(list_points, 1, [grid.id, order])
    assert order.numpy()[0] == -1
    assert not near(grid, np.zeros((1, 3)), np.zeros((1, 3)), 1.0).any()


def test_points_that_are_not_finite_are_never_found_and_find_nothing(vectors):
    points = np.float32([[0, 0, 0], [np.nan, 0, 0], [0, np.inf, 0], [3e38, -3e38, 0]])
    grid, found = wp.HashGrid(5, 5, 5), wp.zeros(4, dtype=int)
    grid.build(vectors(points), 0.01)
    wp.launch(mark_group, 1, [grid.id, 0, found])
    assert found.numpy().tolist() == [1, 0, 0, 1]
    np.testing.assert_array_equal(near(grid, points, points, 0.5), np.diag([1, 0, 0, 1]))
    assert not near(grid, points, points, float("nan")).any()


def test_a_query_can_ask_for_one_group(vectors):
    random, grid, found = np.random.default_rng(0), wp.HashGrid(3, 4, 5), wp.zeros(200, dtype=int)
    groups = random.integers(-1, 3, 200)
    grid.build(vectors(random.normal(size=(200, 3))), 0.5, wp.array(groups, dtype=int))
    wp.launch(mark_group, 1, [grid.id, 2, found])
    np.testing.assert_array_equal(found.numpy(), groups == 2)


def test_mistakes_are_named(vectors):
    with pytest.raises(wp.GeometryError, match="not 0 x 4 x 4"):
        wp.HashGrid(0, 4, 4)
    with pytest.raises(wp.GeometryError, match="points must be an array"):
        wp.HashGrid(4, 4, 4).build(wp.zeros(3), 1.0)
    for radius in (0.0, -1.0, np.nan, np.inf):
        with pytest.raises(wp.GeometryError, match="radius must be positive"):
            wp.HashGrid(4, 4, 4).build(vectors([0, 0, 0]), radius)
