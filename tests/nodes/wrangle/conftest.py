import numpy as np
import pytest

from treadle_ogn import Bundle, Engine, Graph


class Bench:
    """A graph whose geometries and images come from the test."""

    def __init__(self):
        self.graph = Graph()
        self.engine = Engine(self.graph)

    def source(self, value, type="bundle"):
        name = self.graph.add("treadle.Input", inputs={"type": type})
        self.engine.supply(name, value)
        return f"{name}.value"

    def add(self, code, geometry=None, *, type="treadle.Wrangle", ports=None, **inputs):
        """Gives the output. An input that is a bundle or an output's address is wired."""
        inputs = {"geometry": geometry, **inputs} if geometry is not None else inputs
        wires = {key: self.source(value) for key, value in inputs.items() if isinstance(value, Bundle)}
        wires |= {key: x for key, x in inputs.items() if isinstance(x, str) and x.partition(".")[0] in self.graph.nodes}
        values = {key: value for key, value in inputs.items() if key not in wires}
        self.name = self.graph.add(type, inputs={"codeStr": code, **values}, ports=ports)
        for port, output in wires.items():
            self.graph.connect(output, f"{self.name}.{port}")
        return f"{self.name}.geometry"

    def run(self, code, geometry=None, frame=1, **inputs):
        return self.engine.evaluate(self.add(code, geometry, **inputs), frame)

    def simulate(self, start, steps, frame, substeps=1):
        """`steps` holds the code and the inputs of each Wrangle in the zone."""
        begin, end = self.graph.add_zone()
        self.graph.connect(self.source(start), f"{begin}.geometry")
        self.graph.set(f"{begin}.substeps", substeps)
        last = f"{begin}.geometry"
        for code, inputs in steps:
            last = self.add(code, last, **inputs)
        self.graph.connect(last, f"{end}.geometry")
        return self.engine.evaluate(f"{end}.geometry", frame)


@pytest.fixture
def bench():
    return Bench()


@pytest.fixture
def sheet():
    """A bumpy grid of 6 x 5 points, with flat quads' worth of faces and a mask."""
    rng, (x, z) = np.random.default_rng(1), np.mgrid[:6, :5].reshape(2, -1)
    corners = np.flatnonzero((x < 5) & (z < 4))[:, None] + [0, 1, 6, 5]
    attributes = {
        "points": np.float32(np.stack([x / 5, 0.05 * rng.random(30), z / 4], axis=1)),
        "faceVertexCounts": np.full(20, 4, np.int32),
        "faceVertexIndices": np.int32(corners.ravel()),
        "mask": rng.random(30, np.float32),
    }
    return Bundle(attributes)


@pytest.fixture
def cloud():
    return Bundle({"points": np.random.default_rng(2).random((300, 3), np.float32)})
