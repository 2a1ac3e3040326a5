import collections
import contextlib
import gc
import itertools
import os
import random
import sys

import numpy as np
import pytest

import treadle as wp
from treadle.hosting import Cancellation
from treadle_ogn import Bundle, Engine, Graph, GraphError, NodeError


def chain(graph, length, kind="test.Add"):
    names = [graph.add(kind, f"n{index}", inputs={"b": 1}) for index in range(length)]
    for source, target in itertools.pairwise(names):
        graph.connect(f"{source}.sum", f"{target}.a")
    return names


def runs(engine):
    return [engine.status(name).runs for name in engine.graph.nodes]


def brute_force(graph, name, frame):
    node = graph.nodes[name]
    if node.type == "treadle.Time":
        return frame / graph.timeline.fps
    a, b = (
        brute_force(graph, node.wires[port][0].partition(".")[0], frame)
        if port in node.wires
        else graph.get(f"{name}.{port}", frame)
        for port in "ab"
    )
    if node.bypass:
        return a if "a" in node.wires else b if "b" in node.wires else 0.0
    return a + b if node.type == "test.Add" else a / b


@pytest.mark.parametrize("snapshots", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_results_equal_brute_force_under_random_edits(graph, seed, snapshots):
    chance = random.Random(seed)
    pick = chance.choice
    engine = Engine(graph)
    outcomes = collections.Counter()

    def output(name):
        return f"{name}.time" if graph.node(name).type == "treadle.Time" else f"{name}.sum"

    def name():
        return pick("abcdefgh")

    def input():
        return f"{name()}.{pick('ab')}"

    edits = [
        *[lambda: graph.add(pick(["test.Add", "test.Add", "test.Divide", "treadle.Time"]), name())] * 4,
        *[lambda: graph.connect(output(name()), input())] * 8,
        *[lambda: graph.set(input(), pick([0, 1, 2]))] * 3,
        lambda: graph.remove(name()),
        lambda: graph.rename(name(), name()),
        lambda: graph.disconnect(input()),
        lambda: graph.set_keyframe(input(), pick([1, 3]), pick([0, 5])),
        lambda: graph.set_keyframes(input(), []),
        lambda: graph.set_timeline(fps=pick([1, 2])),
        lambda: graph.node(chosen := name()).inputs and graph.set_bypass(chosen, chance.random() < 0.3),
        graph.undo,
        graph.undo,
        graph.redo,
    ]
    for _ in range(500):
        for _ in range(pick([1, 1, 6])):
            with contextlib.suppress(GraphError):
                pick(edits)()
        if snapshots:
            engine.graph = graph.snapshot()
        target, frame = name(), pick([1, 1, 2, 3])
        if target not in graph.nodes:
            continue
        try:
            expected = brute_force(graph, target, frame)
        except ZeroDivisionError:
            outcomes["failed"] += 1
            with pytest.raises(NodeError, match="ZeroDivisionError"):
                engine.evaluate(output(target), frame)
        else:
            outcomes["ok"] += 1
            assert engine.evaluate(output(target), frame) == expected
    assert outcomes["ok"] > 50


def test_only_what_changed_reruns(graph):
    graph.add("treadle.Time", "clock")
    graph.add("test.Floor", "floor")
    chain(graph, 3)
    graph.connect("clock.time", "floor.a")
    graph.connect("floor.sum", "n1.b")
    engine = Engine(graph)
    assert (engine.evaluate("n0.sum"), runs(engine)) == (1, [0, 0, 1, 0, 0])
    assert (engine.evaluate("n2.sum"), runs(engine)) == (2, [1, 1, 1, 1, 1])
    assert (engine.evaluate("n2.sum", 23), runs(engine)) == (2, [2, 2, 1, 1, 1])
    assert (engine.evaluate("n2.sum", 24), runs(engine)) == (3, [3, 3, 1, 2, 2])
    graph.move("n0", (5, 5))
    graph.set("n1.a", 7)
    graph.undo()
    engine.graph = graph.snapshot()
    assert (engine.evaluate("n2.sum", 24), runs(engine)) == (3, [3, 3, 1, 2, 2])
    engine.graph = Graph.from_text(graph.to_text(), registry=graph.registry)
    engine.graph.set("n2.b", 5)
    assert (engine.status("n1").state, engine.status("n2").state, engine.outputs("n2")) == ("ok", "outdated", {})
    assert (engine.evaluate("n2.sum", 24), runs(engine)) == (7, [3, 3, 1, 2, 3])


def test_a_chain_of_ten_thousand_needs_no_recursion(graph):
    chain(graph, 10_000)
    assert "cycle" in graph.wire_refusal("n9999.sum", "n0.a")
    loaded = Graph.from_text(graph.to_text(), registry=graph.registry)
    engine = Engine(loaded)
    assert engine.evaluate("n9999.sum") == 10_000
    loaded.set("n0.a", 5)
    assert engine.evaluate("n9999.sum") == 10_005


def test_work_grows_linearly_and_current_nodes_cost_nothing(make_registry):
    def count_calls(action):
        calls = []
        sys.setprofile(lambda *event: calls.append(None))
        try:
            action()
        finally:
            sys.setprofile(None)
        return len(calls)

    def costs(length):
        graph = Graph(registry=make_registry())
        engine, end = Engine(graph), f"n{length - 1}"
        return [
            count_calls(lambda: chain(graph, length)),
            count_calls(lambda: Graph.from_text(graph.to_text(), registry=graph.registry)),
            count_calls(lambda: engine.evaluate(f"{end}.sum")),
            count_calls(lambda: (graph.set(f"{end}.b", 2), engine.evaluate(f"{end}.sum"))),
        ]

    costs(2)
    small, large = costs(50), costs(500)
    assert all(big < 11 * little for little, big in zip(small[:3], large[:3], strict=True))
    assert large[3] <= small[3] * 1.1


def test_a_failure_blocks_only_its_dependants_and_leaves_no_stale_value(graph):
    chain(graph, 3, "test.Divide")
    graph.add("test.Add", "apart", inputs={"a": 2})
    graph.add("test.Divide", "also")
    graph.add("test.Add", "both")
    graph.connect("n2.sum", "both.a")
    graph.connect("also.sum", "both.b")
    engine = Engine(graph)
    assert engine.evaluate("n2.sum") == 0
    graph.set("n1.b", 0)
    assert [error.node for error in engine.run()] == ["n1", "also"]
    states = [engine.status(name).state for name in graph.nodes]
    assert states == ["ok", "failed", "blocked", "ok", "failed", "blocked"]
    assert engine.outputs("n1") == engine.outputs("n2") == {}
    with pytest.raises(NodeError, match=r"node 'n1': ZeroDivisionError.*Divide\.py, line 3") as caught:
        engine.evaluate("n2.sum")
    assert isinstance(caught.value.cause, ZeroDivisionError)
    graph.undo()
    assert engine.evaluate("n2.sum") == 0


def test_execution_wires_gate_and_retrigger(graph):
    for name in ("left", "right", "gated"):
        graph.add("test.Gate", name, inputs={"open": name == "gated", "a": 4})
    graph.add("test.Add", "reader")
    graph.connect("left.execOut", "gated.execIn")
    graph.connect("right.execOut", "gated.execIn")
    graph.connect("gated.sum", "reader.a")
    engine = Engine(graph)
    assert (engine.run(), engine.evaluate("gated.execOut"), runs(engine)) == ([], False, [1, 1, 0, 0])
    assert engine.status("reader").state == "skipped"
    with pytest.raises(NodeError, match="did not fire"):
        engine.evaluate("reader.sum")
    graph.set("left.open", True)
    assert (engine.evaluate("reader.sum"), runs(engine)) == (4, [2, 1, 1, 1])
    graph.set("left.a", 9)
    assert (engine.evaluate("reader.sum"), runs(engine)) == (4, [3, 1, 2, 1])


def test_a_file_is_reread_when_it_appears_changes_or_goes(graph, tmp_path):
    graph.add("test.Read", "read", inputs={"path": "sub\\number.txt"})
    graph.save(tmp_path / "a.treadle")
    engine, file = Engine(graph), tmp_path / "sub" / "number.txt"
    assert "no such file" in str(engine.run()[0])
    file.parent.mkdir()
    for number in range(10):  # As fast as can be, so that the size and often the time stay the same.
        file.write_text(str(number))
        assert engine.evaluate("read.sum") == number
    assert (engine.files_changed(), engine.evaluate("read.sum"), runs(engine)) == (False, 9, [11])
    before = file.stat()
    file.write_text("3")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (engine.files_changed(), engine.status("read").state, engine.evaluate("read.sum")) == (True, "outdated", 3)
    file.unlink()
    assert "no such file" in str(engine.run()[0])


def test_writing_outside_the_graphs_folders_needs_trust(graph, tmp_path):
    for name in ("graph", "output"):
        (tmp_path / name).mkdir()
    (tmp_path / "graph" / "link").symlink_to(tmp_path)
    graph.save(tmp_path / "graph" / "a.treadle")
    for name, path in {"own": "a", "output": "../output/b", "up": "../c", "linked": "link/d"}.items():
        graph.add("test.Write", name, inputs={"path": path})
    engine = Engine(graph, output_folder=tmp_path / "output")
    assert {error.node: type(error.cause) for error in engine.run()} == {"up": wp.TrustError, "linked": wp.TrustError}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["graph", "output"]
    engine.trust = True
    assert (engine.run(), (tmp_path / "c").read_text()) == ([], "written")


@pytest.mark.parametrize("hold", [lambda array: array, lambda array: array.numpy()[3:], np.asarray])
@pytest.mark.parametrize("count", [8, 2000])
def test_a_held_array_is_read_only_and_never_reused(graph, hold, count):
    graph.add("test.Fill", "fill", inputs={"count": count})
    engine = Engine(graph)
    held = []
    for value in range(6):
        graph.set("fill.a", value)
        held.append(hold(engine.evaluate("fill.values")))
    assert [set(np.asarray(array)) for array in held] == [{value} for value in range(6)]
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(held[0])[0] = 1


def test_buffers_that_nothing_holds_are_reused(graph, monkeypatch):
    graph.add("test.Fill", "fill")
    graph.add("treadle.SetAttribute", "set")
    graph.connect("fill.values", "set.value")
    engine, made, empty = Engine(graph), [], wp.empty
    monkeypatch.setattr(wp, "empty", lambda *arguments, **options: made.append(1) or empty(*arguments, **options))
    for output, most in (("fill.values", 1), ("set.geometry", 2)):
        for value in range(20):
            graph.set("fill.a", value)
            engine.evaluate(output)
        assert len(made) == most
    assert set(engine.evaluate("set.geometry")["points"].numpy()) == {19}


def test_an_allocation_that_cannot_fit_fails_its_node(graph):
    graph.add("treadle.Grid", inputs={"dims": [2**30, 2**30]})
    (error,) = Engine(graph).run()
    assert (error.node, type(error.cause)) == ("grid", wp.AllocationError)


def test_arrays_that_fit_only_one_at_a_time_are_refused(graph):
    code = "held = []\nfor _ in range(100_000): held.append(context.empty((2**10, 2**16), float_type))"
    graph.add("test.Script", inputs={"code": code})
    assert "does not fit in memory" in str(Engine(graph).run()[0])


@pytest.mark.parametrize("stop", ["KeyboardInterrupt", "__import__('treadle').Cancelled"])
def test_an_interrupted_node_runs_again(graph, tmp_path, stop):
    marker = tmp_path / "stop"
    marker.touch()
    code = f"if __import__('os').path.exists({str(marker)!r}): raise {stop}()\noutputs.value = 1"
    graph.add("test.Script", "script", inputs={"code": code})
    engine = Engine(graph)
    with pytest.raises((KeyboardInterrupt, wp.Cancelled)):
        engine.evaluate("script.value")
    assert engine.status("script").state == "outdated"
    marker.unlink()
    assert engine.evaluate("script.value") == 1


def test_cancellation_stops_between_nodes(graph):
    chain(graph, 2)
    engine, token = Engine(graph), Cancellation()
    token.cancel()
    with pytest.raises(wp.Cancelled):
        engine.run(cancellation=token)
    assert (runs(engine), engine.evaluate("n1.sum")) == ([0, 0], 2)


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("outputs.value = -2.9", -2),
        ("outputs.value = 3e9", "wires.a: 3000000000 is out of range for int"),
        ("outputs.value = float('nan')", "whole number"),
        ("outputs.value = 'x'", "expected a number"),
        ("outputs.value = __import__('numpy').zeros(3)", "expected int, not an array of float64 (from script.value)"),
        ("outputs.value = 1; outputs.valeu = 1", "did you mean 'value'"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("pass", "outputs.value: this output has no value"),
    ],
)
def test_values_are_checked_where_a_wire_has_no_type(graph, code, result):
    graph.add("test.Script", "script", inputs={"code": code})
    graph.add("test.Floor", "floor")
    graph.connect("script.value", "floor.a")
    engine = Engine(graph)
    if isinstance(result, str):
        assert result in str(engine.run()[0])
    else:
        assert engine.evaluate("floor.sum") == result


def test_bundles_share_arrays_and_keep_their_lengths_straight():
    points = np.zeros((4, 3), np.float32)
    mesh = Bundle({"points": points, "faceVertexCounts": np.array([4], np.int32), "note": [1, 2]}, {"note": "whole"})
    assert (mesh["points"].dtype, mesh.count("point"), mesh.count("face"), mesh.count("corner")) == (
        wp.vec3,
        4,
        1,
        None,
    )
    assert np.shares_memory(mesh["points"].numpy(), points)
    assert (points.flags.writeable, mesh["points"].numpy().flags.writeable) == (True, False)
    more = mesh.with_attribute("widths", np.ones(4))
    assert (more["points"] is mesh["points"], "widths" in mesh) == (True, False)
    assert more.without("points", "widths").count("point") is None
    with pytest.raises(GraphError, match="'widths' has 3 elements, but the geometry has 4 points"):
        mesh.with_attribute("widths", np.ones(3))
    with pytest.raises(GraphError, match="not an array of numbers"):
        mesh.with_attribute("names", [None] * 4)


def test_a_large_first_evaluation_leaves_the_collector_as_it_was(graph):
    chain(graph, 2500)
    before = gc.get_threshold()
    assert Engine(graph).evaluate("n2499.sum") == 2500
    assert gc.get_threshold() == before


def test_a_graph_is_not_evaluated_inside_a_capture():
    graph = Graph()
    engine = Engine(graph)
    graph.add("treadle.Box", "box")
    with pytest.raises(wp.LaunchError, match="inside a capture"), wp.ScopedCapture("cpu"):
        engine.evaluate("box.geometry")
    assert len(engine.evaluate("box.geometry")["points"])
