"""A folder of node types is a package."""

import json

import numpy as np
import pytest

from treadle_ogn import Engine, Graph, Registry, check_definition, make_editable
from treadle_ogn.engine.fingerprints import type_digest

KERNEL = """\
import treadle as wp
from treadle_ogn import Inputs, Outputs

from ..shared import scaled


@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    outputs.y[wp.tid()] = scaled(inputs.x[wp.tid()])
"""
HELPER = """\
import treadle as wp

from .factors import FACTOR


@wp.func
def scaled(x: float):
    return FACTOR * x
"""


def make_folder(folder, name, factor, encoding="utf-8"):
    (folder / "v1.0").mkdir(parents=True)
    ports = {"inputs": {"x": {"type": "float[]", "default": [1, 2]}}, "outputs": {"y": {"type": "float[]"}}}
    (folder / "v1.0" / f"{name}.ogn").write_text(json.dumps({name: ports}))
    (folder / "v1.0" / f"{name}.py").write_text(KERNEL)
    (folder / "shared.py").write_text(HELPER, encoding)
    (folder / "factors.py").write_text(f"FACTOR = {factor}\n")
    (folder / "unused.py").write_text("")
    return folder


def engine_of(kind, registry=None):
    graph = Graph(registry=registry)
    graph.add(kind, "node")
    return Engine(graph)


@pytest.fixture
def studio(tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_NODE_PATH", str(make_folder(tmp_path / "studio", "Scale", 2.0)))
    return tmp_path / "studio"


def test_folders_of_one_name_each_have_their_own_helpers(tmp_path):
    registry = Registry()
    registry.add_folder(make_folder(tmp_path / "a" / "studio", "Double", 2.0))
    registry.add_folder(make_folder(tmp_path / "b" / "studio", "Triple", 3.0, "utf-16"))
    assert engine_of("studio.Double", registry).evaluate("node.y").numpy().tolist() == [2, 4]
    assert engine_of("studio.Triple", registry).evaluate("node.y").numpy().tolist() == [3, 6]
    assert not list(tmp_path.rglob("__pycache__"))


def test_an_edited_helper_reaches_the_next_graph_and_its_fingerprints(studio):
    def state():
        engine = engine_of("studio.Scale")
        kind = engine.graph.node("node").definition
        return engine.evaluate("node.y").numpy().tolist(), engine.fingerprint(["node"]), type_digest(kind)

    before = state()
    (studio / "unused.py").write_text("ANYTHING = 1\n")
    assert state() == before
    (studio / "factors.py").write_text("FACTOR = 5.0\n")
    after = state()
    assert (before[0], after[0]) == ([2, 4], [5, 10])
    assert after[1] != before[1] and after[2] != before[2]
    assert Registry.default().errors == []


def test_a_copy_takes_the_helpers_along(studio):
    engine = engine_of("studio.Scale")
    make_editable(engine.graph, "node")
    assert engine.graph.node("node").type == "treadle.Kernel"
    np.testing.assert_array_equal(engine.evaluate("node.y").numpy(), [2, 4])


def test_a_definition_with_helpers_is_checked_installed_or_not(studio, tmp_path):
    assert check_definition(studio / "v1.0" / "Scale.ogn").name == "Scale"
    assert check_definition(make_folder(tmp_path / "other", "Loose", 2.0) / "v1.0" / "Loose.ogn").name == "Loose"
