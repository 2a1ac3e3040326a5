"""Fused kernel nodes on every device."""

import numpy as np
import pytest

from treadle_ogn import Engine, Graph, NodeError
from treadle_ogn.launching import plans

CODE = """
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    if i % 2 == 0:
        outputs.points[i] = inputs.points[i] + wp.vec3(0.0, inputs.lift * float(8 // inputs.share), 0.0)
"""


@pytest.fixture
def graph(monkeypatch):
    monkeypatch.setattr(plans, "LEAST_THREADS", 1)
    graph, points = Graph(), {"points": "pointf[3][]"}
    graph.add("treadle.Grid", "n0", inputs={"dims": (5, 4)})
    graph.add("treadle.Time", "clock")
    ports = {"inputs": {**points, "lift": "float", "share": "int"}, "outputs": points}
    for at in (1, 2, 3):
        graph.add("treadle.Kernel", f"n{at}", ports=ports, inputs={"codeStr": CODE, "dimSource": "points", "share": 8})
        graph.connect(f"n{at - 1}.geometry", f"n{at}.geometry")
        graph.connect("clock.frame", f"n{at}.lift")
    return graph


def test_results_values_in_between_times_and_faults(device, graph):
    engine = Engine(graph, device)
    for frame in (1, 2, 3):
        np.testing.assert_array_equal(engine.evaluate("n3.points", frame).numpy()[:, 1], [3 * frame, 0] * 15)
    assert all(engine.status(name).fused_into == "n3" and engine.status(name).seconds > 0 for name in ("n1", "n2"))
    np.testing.assert_array_equal(engine.evaluate("n2.points", 3).numpy()[:, 1], [6, 0] * 15)
    graph.set("n2.share", 0)
    with pytest.raises(NodeError, match="by zero") as caught:
        engine.evaluate("n3.points", 4)
    assert caught.value.node == "n2"


def test_a_steady_frame_is_one_launch_and_one_wait(fake, graph):
    engine = Engine(graph, "cuda:0")
    for frame in range(1, 5):
        engine.run(frame=frame)
    fake.calls.clear()
    assert not engine.run(frame=5)
    assert [fake.calls[name] for name in ("cuStreamSynchronize", "cuLaunchKernel")] == [1, 1]
    assert not {"cuMemAlloc", "cuMemHostAlloc", "cuEventCreate"} & fake.calls.keys()
