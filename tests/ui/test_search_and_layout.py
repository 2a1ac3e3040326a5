import itertools
import random

import pytest

from treadle_ui.canvas.fuzzy import search_score
from treadle_ui.canvas.layout import arrange

NAMES = ["Grid", "Read Geometry", "Get Attribute", "Set Attribute", "Kernel", "Time", "Constant"]


@pytest.mark.parametrize(
    ("query", "best"), [("gr", "Grid"), ("rg", "Read Geometry"), ("sa", "Set Attribute"), ("KRNL", "Kernel")]
)
def test_a_few_letters_find_the_node(query, best):
    scores = {name: score for name in NAMES if (score := search_score(query, name, "")) is not None}
    assert max(scores, key=scores.get) == best


def test_help_matches_rank_below_names():
    assert search_score("obj", "Read Geometry", "Reads an OBJ file") < search_score("obj", "Lots of big jumps", "")
    assert search_score("xyz", "Read Geometry", "Reads an OBJ file") is None


@pytest.mark.parametrize("seed", range(5))
def test_layout_flows_rightwards_without_overlap(seed):
    rng = random.Random(seed)
    sizes = {f"n{i}": (rng.uniform(100, 250), rng.uniform(60, 200)) for i in range(40)}
    wires = [tuple(f"n{i}" for i in sorted(rng.sample(range(40), 2))) for _ in range(45)]
    at = arrange(sizes, wires)
    assert all(at[source][0] + sizes[source][0] < at[target][0] for source, target in wires)
    for a, b in itertools.combinations(sizes, 2):
        assert any(at[a][k] + sizes[a][k] <= at[b][k] or at[b][k] + sizes[b][k] <= at[a][k] for k in (0, 1))


def test_layout_of_nothing_and_of_a_long_chain():
    assert arrange({}, []) == {}
    chain = arrange({str(i): (100, 50) for i in range(3000)}, [(str(i), str(i + 1)) for i in range(2999)])
    assert {y for _, y in chain.values()} == {0}
