import gc
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import treadle as wp
from treadle_ogn import Bundle, Engine, Graph, GraphError, NodeError, exposed

EXAMPLES = re.findall(r"```toml\n(.*?)```", (Path(__file__).parents[3] / "docs/simulation.md").read_text(), re.S)


def zone(graph, kind, name):
    begin, end = graph.add_zone(kind)
    graph.rename(begin, name)
    graph.rename(end, f"{name}End")
    graph.add_port(name, "inputs", "x", "double")


@pytest.fixture
def counter(graph):
    """A simulation that adds `add.b` at each step."""
    zone(graph, "simulation", "sim")
    graph.add("test.Add", "add", inputs={"b": 1.0})
    graph.connect("sim.x", "add.a")
    graph.connect("add.sum", "simEnd.x")
    return graph


def scripted(graph, code):
    """A simulation whose geometry passes through Python."""
    begin, end = graph.add_zone()
    graph.add("test.Script", "script", inputs={"code": f"import numpy as np; from treadle_ogn import Bundle; {code}"})
    graph.connect(f"{begin}.geometry", "script.a")
    graph.connect("script.value", f"{end}.geometry")
    return f"{end}.geometry"


def test_the_manuals_fall_matches_semi_implicit_euler():
    engine = Engine(Graph.from_text(EXAMPLES[0]))
    steps, dt = 4 * 24, 1 / 96
    height = 2.0 * steps * dt - 9.8 * dt * dt * steps * (steps + 1) / 2
    played = [engine.evaluate("out.geometry", frame)["points"].numpy().copy() for frame in range(1, 26)]
    np.testing.assert_allclose(played[-1][:, 1], height, rtol=1e-4)
    assert (engine.status("fall").runs, engine.status("grid").runs) == (steps, 1)
    engine.cache_budget = 0
    for frame in (9, 25, 3):
        assert engine.evaluate("out.geometry", frame)["points"].numpy().tobytes() == played[frame - 1].tobytes()


def test_later_steps_never_overwrite_a_slice_that_is_held():
    engine = Engine(Graph.from_text(EXAMPLES[0]), cache_budget=0)
    held = engine.evaluate("out.geometry", 3)["points"][1:4]
    expected = held.numpy().copy()
    engine.evaluate("out.geometry", 12)
    np.testing.assert_array_equal(held.numpy(), expected)


def test_the_manuals_other_examples():
    repeat, host, subgraph = (Engine(Graph.from_text(text)) for text in EXAMPLES[1:])
    assert set(repeat.evaluate("out.geometry")["last"].numpy()) == {7}
    assert set(host.evaluate("out.geometry")["height"].numpy()) == {0.5}
    assert len(subgraph.evaluate("out.geometry")["points"]) == 25
    assert subgraph.evaluate("out/grid.geometry") is subgraph.evaluate("out.geometry")


def test_playing_takes_one_step_a_frame_and_scrubbing_back_none(counter):
    engine = Engine(counter)
    assert [engine.evaluate("simEnd.x", frame) for frame in (0, 1, 2, 3, 10, 4, 10)] == [0, 0, 1, 2, 9, 3, 9]
    assert engine.status("add").runs == 9
    assert engine.cached_frames() == engine.cached_frames("simEnd") == list(range(1, 11))
    assert (engine.evaluate("add.sum", 5), engine.evaluate("sim.step", 5)) == (4, 3)


@pytest.mark.parametrize(
    ("edit", "kept"),
    [
        (lambda graph: graph.move("add", (5, 5)), 10),
        (lambda graph: graph.rename("add", "other"), 10),
        (lambda graph: graph.rename("sim", "other"), 10),
        (lambda graph: graph.set("add.a", 3.0), 10),
        (lambda graph: graph.set("sim.substeps", 1), 10),
        (lambda graph: graph.set_timeline(end=500), 10),
        (lambda graph: graph.connect("simEnd.x", graph.add("test.Add") + ".a"), 10),
        (lambda graph: graph.set_keyframes("add.b", [(6, 1.0), (9, 2.0)]), 6),
        (lambda graph: graph.set_keyframes("add.b", [(2, 1.0, "step"), (9, 2.0)]), 8),
        (lambda graph: graph.set_keyframes("sim.x", [(1, 0.0), (9, 2.0)]), 10),
        (lambda graph: graph.set("add.b", 2.0), 0),
        (lambda graph: graph.set_bypass("add"), 0),
        (lambda graph: graph.set_timeline(fps=30), 0),
    ],
)
def test_an_edit_drops_just_the_frames_that_it_affects(counter, edit, kept):
    engine = Engine(counter.snapshot())
    engine.evaluate("simEnd.x", 10)
    edit(counter)
    engine.graph = counter.snapshot()
    assert engine.cached_frames() == list(range(1, kept + 1))
    assert engine.evaluate("simEnd.x", 10) == Engine(counter).evaluate("simEnd.x", 10)


def test_a_changed_file_drops_frames_and_refuses_checkpoints(counter, tmp_path):
    (tmp_path / "rate.txt").write_text("2")
    counter.add("test.Read", "rate", inputs={"path": str(tmp_path / "rate.txt")})
    counter.connect("rate.sum", "add.b")
    engine = Engine(counter)
    checkpoint, files, digest = engine.checkpoint(5), engine.files_read(), engine.fingerprint()
    counter.rename("add", "other")
    resumed = Engine(counter)
    assert resumed.fingerprint(files=files) == digest
    resumed.restore(checkpoint)
    assert resumed.evaluate("simEnd.x", 5) == 8
    (tmp_path / "rate.txt").write_text("30")
    assert engine.files_changed() and engine.cached_frames() == [1]
    assert engine.evaluate("simEnd.x", 5) == resumed.evaluate("simEnd.x", 5) == 120
    assert engine.fingerprint() != digest
    with pytest.raises(GraphError, match="has changed"):
        engine.restore(checkpoint)


def test_point_counts_change_and_checkpoints_keep_types(graph):
    output = scripted(
        graph,
        "import treadle as wp; n = (inputs.a.count('point') or 0) + 2; "
        "outputs.value = Bundle({'q': wp.array(np.ones((n, 4), 'f'), dtype=wp.quat), 'm': np.ones((1, 3, 3)), "
        "'on': np.ones(n, bool)}, {'m': 'whole'})",
    )
    checkpoint, engine = Engine(graph).checkpoint(4), Engine(graph)
    for damaged in (b"", checkpoint[:200], checkpoint[:-1], checkpoint.replace(b"steps", b"stops")):
        with pytest.raises(GraphError, match="not a whole checkpoint"):
            engine.restore(damaged)
    engine.restore(checkpoint)
    state = engine.evaluate(output, 4)
    assert [array.dtype for array in state.values()] == [wp.quat, wp.mat33d, wp.bool]
    assert (state.domain("m"), state.count("point"), engine.status("script").runs) == ("whole", 6, 0)
    assert engine.evaluate(output, 5).count("point") == 8


def test_two_thousand_frames_keep_memory_flat_and_leave_checkpoints(graph):
    output = scripted(graph, "outputs.value = Bundle({'heat': np.full(10_000, context.frame)})")
    engine, held = Engine(graph, cache_budget=4_000_000), []
    for first in (1, 1001):
        for frame in range(first, first + 1000):
            if frame == 900:
                tracemalloc.start()
            engine.evaluate(output, frame)
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] < 4_500_000 and engine.cache_bytes <= 4_000_000
    frames = engine.cached_frames()
    assert frames[0] == 1 and frames[-1] == 2000 and max(np.diff(frames)) <= 256


def test_a_failure_names_its_node_and_frame_and_keeps_earlier_frames(counter):
    counter.add("test.Divide", "divide", inputs={"a": 1.0})
    counter.add("test.Add", "left", inputs={"b": -4.0})
    for wire in (("sim.step", "left.a"), ("left.sum", "divide.b"), ("divide.sum", "add.b")):
        counter.connect(*wire)
    engine = Engine(counter)
    (error,) = engine.run(frame=9)
    assert (error.node, error.frame) == ("divide", 6) and "frame 6" in str(error)
    assert (engine.status("divide").state, engine.status("simEnd").state) == ("failed", "blocked")
    assert engine.cached_frames() == [1, 2, 3, 4, 5] and engine.evaluate("left.sum", 6) == 0
    counter.set("left.b", 1.0)
    assert engine.run(frame=9) == []


def test_zones_that_do_not_fit_together_are_errors_until_mended(counter):
    zone(counter, "repeat", "loop")
    engine = Engine(counter)
    counter.connect("loop.iteration", "add.b")
    with pytest.raises(NodeError, match="reads from inside the zone of 'loop'"):
        engine.evaluate("simEnd.x", 3)
    counter.connect("simEnd.x", "loopEnd.x")
    assert "cannot lie inside" in engine.check()[0].message
    counter.disconnect("add.b")
    assert engine.evaluate("loopEnd.x", 3) == 2
    counter.disconnect("simEnd.zone")
    with pytest.raises(NodeError, match="no beginning"):
        engine.evaluate("loopEnd.x", 3)
    counter.undo()
    assert engine.evaluate("loopEnd.x", 3) == 2
    counter.set_bypass("sim")
    assert engine.evaluate("loopEnd.x", 3) == 0


def test_a_nested_zone_notices_when_its_result_stops_reaching_the_outer_end(counter):
    zone(counter, "repeat", "loop")
    counter.connect("add.sum", "loop.x")
    counter.connect("loopEnd.x", "simEnd.x")
    engine = Engine(counter)
    assert engine.evaluate("loopEnd.x", 3) == 2
    counter.disconnect("simEnd.x")
    assert "reads from inside" in engine.run("loopEnd", 3)[0].message


def test_state_ports_are_edited_at_both_ends(counter):
    counter.rename_port("simEnd", "outputs", "x", "y")
    assert counter.node("add").wires["a"] == ("sim.y",) and Engine(counter).evaluate("simEnd.y", 3) == 2
    (found,) = counter.zones()
    assert (found.kind, found.begin, found.end) == ("simulation", "sim", "simEnd")
    assert found.nodes == {"sim", "add", "simEnd"}
    counter.remove_port("sim", "inputs", "y")
    assert "y" not in counter.node("simEnd").inputs and not counter.node("add").wires


def test_a_long_chain_of_zones_does_not_recurse(graph):
    for index in range(400):
        zone(graph, "simulation" if index % 2 else "repeat", f"z{index}")
        if index:
            graph.connect(f"z{index - 1}End.x", f"z{index}.x")
    graph.set("z0.x", 7.0)
    assert Engine(graph).evaluate("z399End.x", 2) == 7


def test_a_repeat_zone_does_not_rerun_for_a_frame_that_changes_nothing(graph):
    zone(graph, "repeat", "loop")
    graph.add("test.Add", "add")
    graph.add("test.Floor", "slow")
    graph.set_keyframes("slow.a", [(1, 2, "step"), (5, 3)])
    graph.set("loop.iterations", 5)
    for wire in (("loop.x", "add.a"), ("slow.sum", "add.b"), ("add.sum", "loopEnd.x")):
        graph.connect(*wire)
    engine = Engine(graph)
    assert [engine.evaluate("loopEnd.x", frame) for frame in (1, 2, 3, 5)] == [10, 10, 10, 15]
    assert engine.status("add").runs == 10


def test_a_host_supplies_values_and_geometry(tmp_path):
    graph = Graph.from_text(EXAMPLES[2], path=tmp_path / "graph.treadle")
    height, sheet = exposed(graph).values()
    assert (height.name, height.default, height.maximum, str(sheet.type)) == ("height", 0.5, 2.0, "bundle")
    engine = Engine(graph)
    engine.supply("height", 2)
    engine.supply("sheet", lambda frame: Bundle({"points": np.zeros((frame, 3), "f")}) if frame < 5 else None)
    assert engine.evaluate("out.geometry", 3)["height"].numpy().tolist() == [2.0] * 3
    assert engine.evaluate("out.geometry", 5).count("point") == 33 * 33
    (tmp_path / "one.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    graph.set("sheet.path", "one.obj")
    engine.supply("height", None)
    assert engine.evaluate("out.geometry", 5)["height"].numpy().tolist() == [0.5] * 3
    with pytest.raises(GraphError, match="did you mean 'height'"):
        engine.supply("hieght", 1.0)


def test_renaming_reruns_nothing(graph):
    graph.add("test.Add", "first", inputs={"a": 1.0})
    graph.add("test.Add", "second")
    graph.connect("first.sum", "second.a")
    engine = Engine(graph)
    engine.run()
    graph.rename("first", "renamed")
    assert [(engine.status(name).state, engine.status(name).runs) for name in graph.nodes] == [("ok", 1)] * 2
    graph.set("renamed.a", 2.0)
    assert engine.evaluate("second.sum") == 2.0
