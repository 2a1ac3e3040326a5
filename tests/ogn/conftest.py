import json
import textwrap

import pytest

from treadle_ogn import Graph, Registry

REAL = {"type": "double"}
TRIGGER = {"type": "execution"}

# name: (inputs, outputs, the body of compute)
TEST_NODES = {
    "Add": ({"a": REAL, "b": REAL}, {"sum": REAL}, "outputs.sum = inputs.a + inputs.b"),
    "Divide": ({"a": REAL, "b": REAL}, {"sum": REAL}, "outputs.sum = inputs.a / inputs.b"),
    "Floor": ({"a": {"type": "int"}}, {"sum": {"type": "int"}}, "outputs.sum = inputs.a"),
    "Gate": (
        {"execIn": TRIGGER, "open": {"type": "bool", "default": True}, "a": REAL},
        {"execOut": TRIGGER, "sum": REAL},
        "outputs.execOut, outputs.sum = inputs.open, inputs.a",
    ),
    "Fill": (
        {"a": REAL, "count": {"type": "int", "default": 2000}},
        {"values": {"type": "float[]"}},
        "outputs.values = context.empty(inputs.count, float_type); outputs.values.fill_(inputs.a)",
    ),
    "Mix": (
        {"a": REAL, "b": REAL, "c": REAL},
        {"sum": REAL},
        "outputs.sum = (inputs.a * 1.37 + inputs.b - inputs.c * 0.3) % 101.0",
    ),
    "Read": ({"path": {"type": "path"}}, {"sum": REAL}, "outputs.sum = float(context.read_text(inputs.path))"),
    "Write": ({"path": {"type": "path"}}, {}, "context.write_path(inputs.path).write_text('written')"),
    "Script": ({"code": {"type": "string"}, "a": {"type": "any"}}, {"value": {"type": "any"}}, "exec(inputs.code)"),
}


@pytest.fixture(scope="session")
def write_node():
    def write(folder, name, inputs, outputs, module, **keys):
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.ogn").write_text(json.dumps({name: {"inputs": inputs, "outputs": outputs, **keys}}))
        (folder / f"{name}.py").write_text(textwrap.dedent(module))
        return folder / f"{name}.ogn"

    return write


@pytest.fixture(scope="session")
def make_registry(tmp_path_factory, write_node):
    """Makes registries of the built-in types and the `test.` ones above."""
    folder = tmp_path_factory.mktemp("nodes") / "test"
    for name, (inputs, outputs, body) in TEST_NODES.items():
        module = f"from treadle import float32 as float_type\ndef compute(inputs, outputs, context):\n    {body}\n"
        write_node(folder, name, inputs, outputs, module)

    def make():
        registry = Registry()
        for node_type in Registry.default().values():
            registry.add(node_type)
        registry.add_folder(folder)
        return registry

    return make


@pytest.fixture
def graph(make_registry):
    return Graph(registry=make_registry())
