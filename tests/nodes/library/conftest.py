from types import SimpleNamespace

import numpy as np
import pytest

import treadle as wp
from treadle_ogn import Bundle, Engine, Graph


@pytest.fixture
def run(tmp_path):
    """Evaluates one node, in a graph whose folder is `tmp_path`, and gives its outputs. Arrays come by wire."""

    def run(kind, /, frame=1, trust=False, **inputs):
        graph = Graph.from_text("format = 2", path=tmp_path / "graph.treadle")
        graph.add(f"treadle.{kind}", "node")
        engine = Engine(graph, trust=trust)
        for name, value in inputs.items():
            if isinstance(value, Bundle | np.ndarray | wp.array | wp.Volume):
                graph.add("treadle.Input", name, inputs={"type": "any"})
                graph.connect(f"{name}.value", f"node.{name}")
                engine.supply(name, value)
            else:
                graph.set(f"node.{name}", value)
        for error in engine.run(["node"], frame):
            raise error
        return SimpleNamespace(**engine.outputs("node"), warnings=engine.status("node").warnings)

    return run


@pytest.fixture
def mesh():
    def mesh(points, faces, domains=None, **attributes):
        counts, indices = np.int32([len(face) for face in faces]), np.int32([i for face in faces for i in face])
        arrays = {"points": np.float32(points), "faceVertexCounts": counts, "faceVertexIndices": indices}
        return Bundle(arrays | attributes, domains)

    return mesh


@pytest.fixture
def enclosed():
    """The volume inside a mesh, which must be closed, with each edge used once in each direction."""

    def enclosed(geometry):
        points, indices = geometry["points"].numpy().astype(float), geometry["faceVertexIndices"].numpy()
        faces = [face.tolist() for face in np.split(indices, np.cumsum(geometry["faceVertexCounts"].numpy())[:-1])]
        edges = [(face[k - 1], face[k]) for face in faces for k in range(len(face))]
        assert len(set(edges)) == len(edges) and set(edges) == {(b, a) for a, b in edges}
        fans = [(face[0], face[k], face[k + 1]) for face in faces for k in range(1, len(face) - 1)]
        return np.linalg.det(points[np.array(fans)]).sum() / 6

    return enclosed
