import numpy as np
import pytest

from treadle_ogn import Bundle, Engine, Graph


class Simulation:
    """One solver in a zone. Its geometry inputs are arrays by name, or functions from a frame to those."""

    def __init__(self, solver, geometry, **inputs):
        graph = self.graph = Graph()
        supplies = {
            name: inputs.pop(name)
            for name in ("collider", "source", "targets", "air", "forces", "liquid")
            if name in inputs
        }
        graph.add("treadle.SimulationBegin", "begin")
        graph.add(f"treadle.{solver}", "solver", inputs=inputs)
        graph.add("treadle.SimulationEnd", "out")
        for name in ("geometry", *supplies):
            graph.add("treadle.HostInput", name)
            graph.connect(f"{name}.geometry", f"solver.{name}" if name in supplies else "begin.geometry")
        for port in ("geometry", "deltaSeconds"):
            graph.connect(f"begin.{port}", f"solver.{port}")
        graph.connect("begin.zone", "out.zone")
        graph.connect("solver.geometry", "out.geometry")
        self.engine = Engine(graph)
        for name, value in {"geometry": geometry, **supplies}.items():
            self.engine.supply(
                name, (lambda frame, at=value: _bundle(at(frame))) if callable(value) else _bundle(value)
            )

    def after(self, steps):
        return {name: array.numpy() for name, array in self.engine.evaluate("out.geometry", 1 + steps).items()}


def _bundle(arrays):
    if isinstance(arrays, Bundle):
        return arrays
    arrays = {name: np.asarray(values) for name, values in arrays.items()}
    return Bundle({name: each.astype("f4" if each.dtype.kind == "f" else "i4") for name, each in arrays.items()})


class Shapes:
    @staticmethod
    def triangles(mesh):
        quads = mesh["faceVertexIndices"].reshape(-1, 4)
        return np.concatenate([quads[:, :3], quads[:, [0, 2, 3]]])

    @staticmethod
    def joined(one, other):
        other = other | {"faceVertexIndices": other["faceVertexIndices"] + len(one["points"])}
        return {name: np.concatenate([one[name], other[name]]) for name in one}

    @staticmethod
    def crossings(points, faces, other_points, other_faces):
        """How many edges of the first mesh pass through faces of the second."""
        ends = points.astype(float)[np.unique(np.sort(faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)]
        a, b, c = other_points[other_faces.T][:, None] - ends[:, :1]
        edge, normal = ends[:, 1:] - ends[:, :1], np.cross(b - a, c - a)
        u, v, w = ((edge * np.cross(*pair)).sum(axis=2) for pair in ((a, b), (b, c), (c, a)))
        straddles = (normal * a).sum(axis=2) * (normal * (a - edge)).sum(axis=2) < -1e-20
        return int((straddles & (u * v > 0) & (v * w > 0)).sum())

    @staticmethod
    def made(kind, **inputs):
        graph = Graph()
        graph.add(f"treadle.{kind}", "shape", inputs=inputs)
        mesh = Engine(graph).evaluate("shape.geometry")
        return {name: mesh[name].numpy().copy() for name in ("points", "faceVertexCounts", "faceVertexIndices")}

    @staticmethod
    def forces(*fields):
        graph = Graph()
        for k, inputs in enumerate(fields):
            graph.add("treadle.Force", f"force{k}", inputs=inputs)
            if k:
                graph.connect(f"force{k - 1}.forces", f"force{k}.forces")
        return Engine(graph).evaluate(f"force{len(fields) - 1}.forces")

    @staticmethod
    def block(counts, spacing, corner, jitter=0.02):
        cells = np.indices(counts).reshape(3, -1).T + 0.5
        return {"points": (cells + np.random.default_rng(1).uniform(-jitter, jitter, cells.shape)) * spacing + corner}


@pytest.fixture
def simulate():
    return Simulation


@pytest.fixture
def shapes():
    return Shapes
