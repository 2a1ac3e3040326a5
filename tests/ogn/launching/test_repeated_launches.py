"""A kernel node that repeats its last launch gives what a new engine does, whatever comes along its wires."""

import numpy as np
import pytest

import treadle as wp
from treadle.runtime import plans
from treadle_ogn import Bundle, Context, Engine, NodeError

CODE = """
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    if i % 2 == 0:
        outputs.points[i] = inputs.points[i + inputs.skip] * inputs.scale + inputs.shift * inputs.keyed
    if len(inputs.heat) > 0:
        outputs.marks[i] = int(inputs.heat[i] + inputs.weight)
    wp.atomic_add(outputs.total, 0, inputs.points[i][0])
"""
READS = {"points": "pointf[3][]", "heat": {"type": "float[]", "optional": True}, "weight": "float"}
READS |= {"skip": "int", "scale": "float", "shift": "float[3]", "keyed": "float"}
WRITES = {"points": "pointf[3][]", "marks": {"type": "int[]", "size": "launch"}, "total": "float"}


def points(count, step=1):
    return np.arange(3 * count * step, dtype=np.float32).reshape(-1, 3)[::step]


SURPRISES = {
    "more points": {"geometry": Bundle({"points": points(9)})},
    "gaps": {"geometry": Bundle({"points": points(6, step=2)})},
    "no points": {"geometry": Bundle({"other": points(6)})},
    "another type": {"geometry": Bundle({"points": points(6).astype(np.float64)})},
    "a new array": {"geometry": Bundle({"points": points(6), "heat": np.ones(6, np.float32)})},
    "a new single": {"geometry": Bundle({"points": points(6), "weight": np.ones(1, np.float32)}, {"weight": "whole"})},
    "a fault": {"skip": 4},
    "a fraction": {"skip": -0.75},
    "an integer": {"scale": 3},
    "too large": {"scale": 1e300},
    "not a number": {"scale": "text"},
    "a short vector": {"shift": (1.0, 2.0)},
}


@pytest.fixture
def scene(graph):
    graph.add("treadle.Kernel", "k", ports={"inputs": READS, "outputs": WRITES}, inputs={"dimSource": "points"})
    graph.set("k.codeStr", CODE)
    graph.set_keyframes("k.keyed", [(1, 0.0), (20, 5.0)])
    for name in ("geometry", "skip", "scale", "shift"):
        graph.add("test.Script", name, inputs={"code": "outputs.value = context._session.supplies[context.node.name]"})
        graph.set(f"{name}.code", graph.get(f"{name}.code") + "; context.frame")
        graph.connect(f"{name}.value", f"k.{name}")
    return graph


def outcome(engine, frame, **changes):
    usual = {"geometry": Bundle({"points": points(6) + frame}), "skip": 0, "scale": frame / 3, "shift": (1.0, frame, 0)}
    engine._session.supplies.update(usual | changes)
    try:
        engine.evaluate("k.total", frame)
    except NodeError as error:
        return str(error)
    values = engine.outputs("k")
    values = {**values, "geometry": list(values["geometry"]), "shared": values["geometry"]["marks"] is values["marks"]}
    return {name: each.numpy().tobytes() if isinstance(each, wp.array) else each for name, each in values.items()}


@pytest.mark.parametrize("surprise", SURPRISES)
def test_a_surprise_in_a_steady_run(scene, surprise):
    engine = Engine(scene)
    for frame in range(1, 13):
        changes = SURPRISES[surprise] if frame in (4, 8, 9, 10) else {}
        assert outcome(engine, frame, **changes) == outcome(Engine(scene), frame, **changes)


def test_steady_runs_reuse_the_plan_follow_edits_and_leave_held_results_alone(scene, monkeypatch):
    engine = Engine(scene)
    expected = {frame: outcome(Engine(scene), frame) for frame in range(1, 7)}
    assert [outcome(engine, frame) for frame in (1, 2)] == [expected[1], expected[2]]
    with monkeypatch.context() as patch:
        patch.setattr(Context, "launch", None)
        patch.setattr(plans, "launch", None)
        held = {}
        for frame in range(3, 7):
            assert outcome(engine, frame) == expected[frame]
            held[frame] = engine.evaluate("k.points", frame).numpy()
    assert all(array.tobytes() == expected[frame]["points"] for frame, array in held.items())
    assert engine.status("k").runs == 6
    scene.set("k.codeStr", CODE.replace("% 2", "% 3"))
    assert outcome(engine, 7) == outcome(Engine(scene), 7)


def test_a_single_output_that_stays_the_same_reruns_nothing_after_it(scene):
    scene.add("test.Add", "after")
    scene.connect("k.total", "after.a")
    engine = Engine(scene)
    for frame in range(1, 6):
        outcome(engine, frame, geometry=Bundle({"points": points(6)}))
        assert engine.evaluate("after.sum", frame) == 45
    assert (engine.status("k").runs, engine.status("after").runs) == (5, 1)


def one_kernel(graph, body, port, outputs):
    code = f"@wp.kernel\ndef compute(inputs: Inputs, outputs: Outputs):\n    {body}"
    graph.add("treadle.Kernel", "k", inputs={"codeStr": code}, ports={"inputs": {port: "float"}, "outputs": outputs})
    graph.set_keyframes(f"k.{port}", [(1, 1.0), (2, 2.0), (3, 3.0), (4, 4.0)])
    return Engine(graph)


def test_a_port_may_be_named_self(graph):
    engine = one_kernel(graph, "outputs.twice[0] = 2.0 * inputs.self", "self", {"twice": "float"})
    assert [engine.evaluate("k.twice", frame) for frame in (1, 2, 3, 4)] == [2, 4, 6, 8]


def test_a_kernel_with_no_outputs_does_not_start_running_at_its_third_frame(graph, capfd):
    engine = one_kernel(graph, "print(inputs.time)", "time", {})
    assert [engine.run(["k"], frame) for frame in (1, 2, 3, 4)] == [[]] * 4
    assert capfd.readouterr().out == ""
