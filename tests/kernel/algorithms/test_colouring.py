import numpy as np
import pytest

import treadle as wp
from treadle.utils import GraphColoringAlgorithm, graph_coloring_assign, graph_coloring_balance


@pytest.mark.parametrize("algorithm", GraphColoringAlgorithm)
def test_no_edge_joins_one_colour_before_or_after_balancing(algorithm):
    pairs = np.random.default_rng(0).integers(0, 500, (1500, 2))
    edges, colours = wp.array(pairs, dtype=int), wp.empty(510, dtype=int)
    a, b = pairs[pairs[:, 0] != pairs[:, 1]].T
    count = graph_coloring_assign(edges, colours, algorithm)
    assert count <= 6
    assert (colours.numpy()[a] != colours.numpy()[b]).all()
    ratio = graph_coloring_balance(edges, colours, count, 1.1)
    assert (colours.numpy()[a] != colours.numpy()[b]).all()
    groups = [each.list() for each in wp.utils.graph_coloring_get_groups(colours, count)]
    assert groups == [np.flatnonzero(colours.numpy() == colour).tolist() for colour in range(count)]
    assert ratio == max(map(len, groups)) / min(map(len, groups)) <= 1.1


def test_the_search_colours_a_shuffled_tree_with_two():
    random = np.random.default_rng(0)
    pairs = random.permutation(300)[[(node, random.integers(node)) for node in range(1, 300)]]
    assert graph_coloring_assign(wp.array(pairs, dtype=int), wp.empty(300, dtype=int)) == 2


def test_empty_graphs_limits_and_bad_edges():
    none = wp.empty((0, 2), dtype=int)
    assert graph_coloring_assign(none, wp.empty(0, dtype=int)) == 0
    with pytest.warns(UserWarning, match="after 1 moves"):
        assert graph_coloring_balance(none, wp.array([0] * 7 + [1], dtype=int), 2, 1.0, max_iterations=1) == 3
    with pytest.raises(ValueError, match="from 0 to 1, not 2"):
        graph_coloring_assign(wp.array([[0, 2]], dtype=int), wp.empty(2, dtype=int))
