"""A Time Shift gives what a new engine gives at the other frame. And the manual's loop over pieces."""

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
