import numpy as np
import pytest

import treadle as wp


@wp.kernel
def mark_boxes(tree: wp.uint64, probes: wp.array2d[wp.vec3], found: wp.array3d[int]):
    i, box = wp.tid(), int(0)
    place, direction = probes[0, i], probes[1, i]
    for j in wp.bvh_query_aabb(tree, place, place + wp.abs(direction)):
        found[0, i, j] += 1
    for j in wp.bvh_query_sphere(tree, place, 0.5):
        found[1, i, j] += 1
    for j in wp.bvh_query_ray(tree, place, direction):
        found[2, i, j] += 1
    query = wp.bvh_query_capsule(tree, place, direction, 0.125)
    while wp.bvh_query_next(query, box, 0.75):
        found[3, i, box] += 1


def found_by(tree, probes):
    found = wp.zeros((4, probes.shape[1], len(tree.lowers)), dtype=int)
    wp.launch(mark_boxes, probes.shape[1], [tree.id, wp.array(probes, wp.vec3), found])
    return found.numpy()


def expected_for(lowers, uppers, probes):
    place, direction = probes[:, :, None].astype(float)

    def met(radius, reach):
        with np.errstate(all="ignore"):
            ends = (np.stack([lowers - radius, uppers + radius])[:, None] - place) / direction
        return np.maximum(ends.min(0).max(2), 0) <= np.minimum(ends.max(0).min(2), reach)

    overlap = ((lowers <= place + np.abs(direction)) & (uppers >= place)).all(2)
    return [
        overlap,
        np.linalg.norm(place - np.clip(place, lowers, uppers), axis=2) <= 0.5,
        met(0, 1e30),
        met(0.125, 0.75),
    ]


@pytest.mark.parametrize("count", [2, 3, 7, 32, 33, 100, 257])
@pytest.mark.parametrize("piece_levels", [2, 12])
def test_each_node_is_split_at_the_median_of_its_widest_axis(count, piece_levels, vectors, monkeypatch):
    monkeypatch.setattr("treadle.spatial.tree.PIECE_LEVELS", piece_levels)
    centres = np.random.default_rng(count).normal(size=(count, 3)).astype(np.float32)
    order = wp.Bvh(vectors(centres), vectors(centres))._order.numpy()
    assert sorted(order) == list(range(count))
    under = {count + at: centres[[item]] for at, item in enumerate(order)}
    for node in range(count - 1, 0, -1):
        first, second = under[2 * node], under[2 * node + 1]
        under[node] = np.concatenate([first, second])
        axis = np.ptp(under[node], axis=0).argmax()
        assert len(under[node]) == 2 or first[:, axis].max() <= second[:, axis].min()


def test_a_tree_of_tied_centres_is_the_same_however_the_work_is_shared(vectors, monkeypatch, thread_count):
    centres, orders = vectors(np.random.default_rng(2).choice([-1.0, -0.0, 0.0, 2.0, np.nan], (9001, 3))), []
    for piece_levels, pieces, threads in ((14, 1, 1), (2, 4, 1), (2, 999, 3)):
        monkeypatch.setattr("treadle.spatial.tree.PIECE_LEVELS", piece_levels)
        monkeypatch.setattr("treadle.spatial.tree.PIECES_FOR_A_CORE", pieces)
        thread_count(threads)
        orders.append(wp.Bvh(centres, centres)._order.numpy().tolist())
    assert orders[0] == orders[1] == orders[2] and sorted(orders[0]) == list(range(9001))


@pytest.mark.parametrize("count", [0, 1, 2, 3, 6, 16, 33, 500])
def test_queries_match_brute_force_when_built_refitted_and_rebuilt(count, vectors):
    random = np.random.default_rng(count)
    tree, probes = None, random.uniform(-1, 1, (2, 40, 3)).astype(np.float32)
    probes[1, :6] = [*np.eye(3), *-np.eye(3)]
    for change in (None, wp.Bvh.refit, wp.Bvh.rebuild):
        lowers = random.uniform(-1, 1, (count, 3)).astype(np.float32)
        uppers = lowers + random.uniform(0, 0.5, (count, 3)).astype(np.float32)
        lowers[5::7, 1] = np.nan
        if change is None:
            tree = wp.Bvh(vectors(lowers), vectors(uppers))
        else:
            tree.lowers.assign(lowers)
            tree.uppers.assign(uppers)
            change(tree)
        np.testing.assert_array_equal(found_by(tree, probes), expected_for(lowers, uppers, probes))


def test_boxes_that_are_alike_flat_or_endless(vectors):
    tree = wp.Bvh(vectors([[0, 0, 0]] * 40 + [[-np.inf] * 3]), vectors([[1, 0, 1]] * 40 + [[np.inf] * 3]))
    along_the_sides = np.float32([[[-0.25, 0, 0], [-0.25, 0, 1]], [[1, 0, 0], [1, 0, 0]]])
    assert (found_by(tree, along_the_sides) == 1).all()
    assert not found_by(tree, np.full((2, 1, 3), np.nan, np.float32)).any()


def test_corners_must_pair_up(vectors):
    with pytest.raises(wp.GeometryError, match="1 boxes cannot have 2 uppers"):
        wp.Bvh(vectors([0, 0, 0]), vectors(np.ones((2, 3))))
