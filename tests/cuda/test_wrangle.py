import numpy as np
import pytest

import treadle as wp
from treadle_ogn import Bundle, Engine, Graph

STEPS = [
    ("voxel", "this.fog += P.x"),
    ("point", "P += N * sample(geo.fog, P)\nfor j in neighbours(geo, index): out.pull[j] += ramp.shape(P.y)"),
    ("face", "if index < 2: remove()\nadd_curve(face_points(geo, index)[0], add_point(P))"),
    ("point", "this.n = len(near(geo, P, 0.6)) + 100 * nearest(geo, P, 2)[1]"),
    ("point", "out.last[index % 2] = index"),
]


def test_wrangles_give_on_a_gpu_what_they_give_on_the_cpu(gpu):
    graph = Graph()
    last = graph.add("treadle.Input", "mesh", inputs={"type": "bundle"}) + ".value"
    for over, code in STEPS:
        name = graph.add("treadle.Wrangle", inputs={"over": over, "codeStr": code})
        graph.connect(last, last := f"{name}.geometry")
    points = np.random.default_rng(0).random((5, 3), np.float32)
    fog = wp.Volume.load_from_numpy(np.ones((8, 8, 8), np.float32), voxel_size=0.2, device="cpu")
    mesh = Bundle({"points": points, "faceVertexIndices": np.int32([0, 1, 2, 0, 2, 3, 0, 3, 4])}, volumes={"fog": fog})
    results = []
    for engine in (Engine(graph, "cpu"), Engine(graph, gpu)):
        engine.supply("mesh", mesh)
        results.append({name: values.numpy() for name, values in engine.evaluate(last).items()})
    assert [engine.status(name).device.startswith("cuda") for name in list(graph.nodes)[1:]] == [True] * 4 + [False]
    assert results[1].keys() == results[0].keys() >= {"pull", "n", "last", "curveVertexCounts"}
    for name, values in results[0].items():
        assert results[1][name] == pytest.approx(values, abs=1e-5), name
