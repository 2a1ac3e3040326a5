"""Time Shift and File Cache give what a new engine would; and the manual's loop over pieces."""

import re
from pathlib import Path

import numpy as np
import pytest

from treadle_ogn import Engine, Graph, NodeError


def add(graph, kind, name, *sources, **inputs):
    graph.add(f"treadle.{kind}", name, inputs=inputs)
    for port, source in zip(("geometry", "geometry2", "geometry3"), sources, strict=False):
        graph.connect(f"{source}.geometry", f"{name}.{port}")


def heights(engine, name, frame):
    return engine.evaluate(f"{name}.geometry", frame)["points"].numpy()[::2, 1].tolist()


@pytest.fixture
def graph(tmp_path):
    """A line that starts as high as the frame."""
    graph = Graph.from_text("format = 1", path=tmp_path / "graph.treadle")
    add(graph, "Line", "line", segments=1)
    graph.set_keyframes("line.start", [(0, [0, 0, 0]), (64, [0, 64, 0])])
    return graph


def add_sum(graph, source):
    """A simulation that gathers the source of every frame after the first."""
    begin, end = graph.add_zone()
    add(graph, "Merge", "gather", begin, source)
    graph.connect("gather.geometry", f"{end}.geometry")
    return begin, end


def test_shifts_nest_and_stand_side_by_side_through_edits(graph):
    add(graph, "TimeShift", "last", "line")
    add(graph, "TimeShift", "ahead", "last", offset=3.5)
    add(graph, "Merge", "out", "last", "line", "ahead")
    engine = Engine(graph)
    assert [heights(engine, "out", frame) for frame in (5, 1, 5)] == [[4, 5, 7.5], [1, 1, 3.5], [4, 5, 7.5]]
    runs = engine.status("line").runs
    graph.move("line", (5, 5))
    assert heights(engine, "out", 5) == [4, 5, 7.5] and engine.status("line").runs == runs
    graph.set_keyframes("line.start", [(0, [0, 0, 0]), (5, [0, 5, 0])])
    graph.rename("last", "before")
    assert heights(engine, "out", 5) == [4, 5, 5]
    graph.set("before.hold", True)
    graph.set_expression("before.frame", "frame / 2")
    graph.set_bypass("ahead")
    assert heights(engine, "out", 5) == [2.5, 5, 2.5] and not engine.check()


def test_simulations_before_and_after_a_shift(graph):
    add(graph, "TimeShift", "ahead", "line", offset=10)
    begin, end = add_sum(graph, "ahead")
    add(graph, "TimeShift", "last", end)
    engine = Engine(graph)
    assert heights(engine, "last", 5) == [12, 13, 14]
    graph.set_keyframes("line.start", [(0, [0, 0, 0]), (8, [0, 8, 0])])
    assert heights(engine, "last", 5) == [8, 8, 8]
    graph.set_keyframe("line.start", 12, [0, 0, 0])
    assert heights(engine, "last", 5) == [0, 0, 0]
    graph.connect(f"{begin}.geometry", "ahead.geometry")
    with pytest.raises(NodeError, match="inside the zone"):
        heights(engine, "last", 5)


def test_a_file_of_the_other_frame_is_watched(graph, tmp_path):
    add(graph, "ReadGeometry", "read", path="p.####.obj")
    add(graph, "TimeShift", "last", "read")
    add(graph, "TimeShift", "also", "read")
    add(graph, "Merge", "out", "last", "read", "also")
    engine = Engine(graph)
    for frame, height in ((3, 3), (2, 2), (2, 200)):
        (tmp_path / f"p.{frame:04}.obj").write_text(f"v 0 {height} 0\nv 0 0 0\n")
        if frame == 3:
            assert [error.node for error in engine.run(["out"], 3)] == ["read"]
        else:
            assert heights(engine, "out", 3) == [height, 3, height]


def test_a_gradient_is_refused(graph):
    add(graph, "Box", "box")
    add(graph, "TimeShift", "last", "box")
    add(graph, "Measure", "area", "last")
    with pytest.raises(NodeError, match="Time Shift"):
        Engine(graph).gradient("area.total", ["box.size"])


def test_the_loop_over_pieces_treats_each_once():
    manual = (Path(__file__).parents[3] / "docs" / "flow.md").read_text(encoding="utf-8")
    graph = Graph.from_text(re.search(r"loop over pieces.*?```toml\n(.*?)```", manual, re.S)[1])
    result = Engine(graph).evaluate("out.geometry")
    assert result.count("face") == 16 * (9 + 12)
    tops = [result["points"].numpy()[result["copyIndex"].numpy() == each, 1].max() for each in range(16)]
    assert len(np.unique(tops)) == 16 and 0 < min(tops) < max(tops) < 1


def test_a_file_cache_spares_a_simulation_until_its_sources_change(graph, tmp_path):
    (tmp_path / "p.obj").write_text("v 0 50 0\nv 0 0 0\n")
    add(graph, "ReadGeometry", "read", path="p.obj")
    begin, end = add_sum(graph, "line")
    graph.connect("read.geometry", f"{begin}.geometry")
    add(graph, "FileCache", "kept", end)

    def fresh(frame):
        engine = Engine(graph)
        return heights(engine, "kept", frame), engine.status("gather").runs

    assert [fresh(3), fresh(3), fresh(3.5)] == [([50, 2, 3], 2), ([50, 2, 3], 0), ([50, 2, 3], 0)]
    engine = Engine(graph)
    assert heights(engine, "kept", 3) == [50, 2, 3]
    (tmp_path / "p.obj").write_text("v 0 600 0\nv 0 0 0\n")
    assert heights(engine, "kept", 3) == [600, 2, 3]
    graph.set_keyframe("line.start", 3, [0, 5, 0])
    assert heights(engine, "kept", 3)[2] == 5 and fresh(3)[1] == 0
    file = tmp_path / "cache" / "kept.0003.npz"
    file.write_bytes(file.read_bytes()[:-100])
    assert [fresh(3)[1], fresh(3)[1]] == [2, 0]


def test_a_file_cache_keeps_to_the_rules_of_writing(graph, tmp_path):
    add(graph, "FileCache", "kept", "line", folder=".")
    (tmp_path / "kept.0001.npz").write_text("mine")
    engine = Engine(graph)
    with pytest.raises(NodeError, match="needs trust"):
        heights(engine, "kept", 1)
    assert (tmp_path / "kept.0001.npz").read_text() == "mine"
    (tmp_path / "kept.0001.npz").unlink()
    assert heights(engine, "kept", 1) == [1]
    graph.set("kept.folder", "../elsewhere")
    with pytest.raises(NodeError, match="outside the graph's folder"):
        heights(engine, "kept", 1)


def test_a_file_cache_keeps_nothing_that_a_host_supplied(graph, tmp_path):
    add(graph, "HostInput", "host")
    add(graph, "FileCache", "kept", "host")
    engine = Engine(graph)
    for frame in (4, 9):
        engine.supply("host", Engine(graph).evaluate("line.geometry", frame))
        assert heights(engine, "kept", 1) == [frame] and engine.status("kept").warnings
    assert not (tmp_path / "cache").exists()
