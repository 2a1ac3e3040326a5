"""Library nodes' gradients, against central differences of the graph's own results."""

import numpy as np
import pytest

from treadle_nodes.library.values.Math import OPERATIONS
from treadle_ogn import Engine, Graph, NodeError, fit

RANDOM = np.random.default_rng(0).uniform(0.1, 0.9, (4, 5, 3))


def add(graph, kind, name, wires=None, /, **inputs):
    graph.add(f"treadle.{kind}", name, inputs=inputs)
    for port, source in (wires or {}).items():
        graph.connect(source, f"{name}.{port}")


def constant(graph, name, value):
    kind = "double" + "[3]" * (np.shape(value)[-1:] == (3,)) + "[]" * (np.shape(value)[:1] == (5,))
    add(graph, "Constant", name, type=kind, value=np.asarray(value).tolist())
    return f"{name}.value"


def check(graph, output, varied, step=1e-6, tolerance=1e-6):
    """The loss is the sum of the output's sines, so that every element has its own weight."""
    add(graph, "Math", "sines", {"a": output}, operation="sin")
    add(graph, "Reduce", "loss", {"values": "sines.result"})
    engine, loss = Engine(graph), "loss.result"
    if np.ndim(engine.evaluate(loss)):
        add(graph, "Math", "mixed", {"a": loss}, operation="dot", b=[0.5, -1.0, 2.0])
        loss = "mixed.result"
    for address, found in engine.gradient(loss, varied).inputs.items():
        value, expected = np.array(graph.get(address), np.float64), np.zeros(found.shape)
        for index in np.ndindex(value.shape):
            if address.endswith("matrix") and index[1] == 3:
                continue
            for sign in (1, -1):
                nudged = value.copy()
                nudged[index] += sign * step
                graph.set(address, nudged.tolist())
                expected[index] += sign * engine.evaluate(loss) / (2 * step)
        graph.set(address, value.tolist())
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=address)


@pytest.mark.parametrize("name", OPERATIONS)
def test_math(name):
    graph, operation = Graph(), OPERATIONS[name]
    values = [RANDOM[0], RANDOM[1, 0] / 2, RANDOM[2, :, 0] + 0.4]
    wires = {port: constant(graph, port, value) for port, value in zip(operation.operands, values, strict=False)}
    add(graph, "Math", "node", wires, operation=name)
    check(graph, "node.result", list(wires.values()))


@pytest.mark.parametrize("name", ["sum", "product", "mean", "median", "deviation", "minimum", "maximum"])
def test_reduce(name):
    graph = Graph()
    add(graph, "Flatten", "flat", {"array": constant(graph, "a", RANDOM[0])})
    add(graph, "Reduce", "node", {"values": "flat.array"}, operation=name)
    check(graph, "node.result", ["a.value"])


@pytest.mark.parametrize("index", [0, 1, [0, 1, 1, 0, 1]])
def test_switch(index):
    graph = Graph()
    wires = {"input0": constant(graph, "a", RANDOM[0]), "input1": constant(graph, "b", 0.3)}
    add(graph, "Switch", "node", wires, index=index)
    check(graph, "node.value", ["a.value", "b.value"] if np.ndim(index) else [["a.value", "b.value"][index]])


@pytest.mark.parametrize("transposed", ["transposeA", "transposeB"])
def test_matrix_product(transposed):
    graph = Graph()
    wires = {"a": constant(graph, "a", RANDOM[0]), "b": constant(graph, "b", RANDOM[1])}
    add(graph, "MatMul", "first", wires, **{transposed: True})
    wires["c"] = "first.result"
    add(graph, "MatMul", "node", wires, alpha=0.3, beta=-0.7, **{transposed: True})
    check(graph, "node.result", ["a.value", "b.value", "node.alpha", "node.beta"])


SKEWED = {
    "translate": [0.1, 0.2, 0.3],
    "rotate": [20.0, 90.0, -50.0],
    "scale": [1.5, -0.7, 1.1],
    "pivot": [0.3, -0.2, 0.5],
    "matrix": [[1, 0.2, 0, 0], [0, 1, 0.3, 0], [0.1, 0, 1, 0], [0.2, 0, 0.4, 1]],
}


@pytest.mark.parametrize("settings", [{}, SKEWED])
@pytest.mark.parametrize("attribute", ["points", "velocities", "normals", "widths"])
def test_transform(attribute, settings):
    graph = Graph()
    add(graph, "Sphere", "ball", segments=3, rings=2, center=[0.2, 0.1, 0.3])
    value = 0.3 if attribute == "widths" else [0.6, 0.48, 0.64]
    add(graph, "SetAttribute", "set", {"geometry": "ball.geometry"}, name=attribute, value=value)
    add(graph, "Transform", "node", {"geometry": "set.geometry"}, **settings)
    add(graph, "GetAttribute", "get", {"geometry": "node.geometry"}, name=attribute)
    varied = [f"node.{name}" for name in SKEWED]
    check(graph, "get.value", [*varied, "set.value"], 3e-3, 2e-3)


def test_merged_shapes():
    graph = Graph()
    add(graph, "Sphere", "ball", segments=4, rings=3, center=[0.2, 0.1, 0.3])
    add(graph, "Box", "box", center=[0.5, -0.3, 0.2])
    add(graph, "Merge", "node", {"geometry": "ball.geometry", "geometry3": "box.geometry"})
    add(graph, "GetAttribute", "get", {"geometry": "node.geometry"})
    check(graph, "get.value", ["ball.radius", "ball.center", "box.size", "box.center"], 3e-3, 2e-3)
    graph.set("get.name", "normals")
    with pytest.raises(NodeError, match="node 'node': this node has no gradient for the attribute 'normals'"):
        Engine(graph).gradient("mixed.result", ["ball.radius"])


def test_a_pose_is_found_with_no_kernel_code():
    graph = Graph()
    add(graph, "Box", "box")
    for name, settings in (("node", {}), ("goal", {"translate": [1, 2, 3], "rotate": [10, 20, 30]})):
        add(graph, "Transform", name, {"geometry": "box.geometry"}, **settings)
        add(graph, "GetAttribute", f"{name}Points", {"geometry": f"{name}.geometry"})
    add(graph, "Math", "gaps", {"a": "nodePoints.value", "b": "goalPoints.value"}, operation="subtract")
    add(graph, "Math", "squares", {"a": "gaps.result", "b": "gaps.result"}, operation="dot")
    add(graph, "Reduce", "loss", {"values": "squares.result"}, operation="mean")
    *_, best = fit(graph, "loss.result", ["node.translate", "node.rotate"])
    np.testing.assert_allclose(list(best.values.values()), [[1, 2, 3], [10, 20, 30]], atol=0.01)


def test_an_array_that_a_transform_leaves_alone_is_shared_and_never_changes():
    graph = Graph()
    add(graph, "Box", "box")
    add(graph, "Transform", "moved", {"geometry": "box.geometry"}, translate=[1, 0, 0])
    add(graph, "Transform", "node", {"geometry": "moved.geometry"})
    engine = Engine(graph)
    held = engine.evaluate("node.geometry")["points"]
    assert np.shares_memory(held.numpy(), engine.evaluate("moved.geometry")["points"].numpy())
    before = held.numpy().copy()
    for shift in range(2, 8):
        graph.set("moved.translate", [shift, 0, 0])
        engine.evaluate("node.geometry")
    np.testing.assert_array_equal(held.numpy(), before)
    assert not held.numpy().flags.writeable
