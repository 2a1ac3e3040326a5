"""Checking a node type on its own: compiling it, and running the `tests` of its definition."""

import ast
import os
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import treadle as wp
from treadle.hosting import load_source
from treadle_ogn.base.errors import GraphError, brief, located
from treadle_ogn.base.text_files import read_text
from treadle_ogn.definitions.node_types import NodeType, as_table, load_definition, read_port
from treadle_ogn.definitions.registry import Registry
from treadle_ogn.engine.engine import Engine
from treadle_ogn.engine.step import Step
from treadle_ogn.geometry.arrays import frozen_array
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.launching.context import Session
from treadle_ogn.model.graph import Graph
from treadle_ogn.model.graph_reader import read_node
from treadle_ogn.model.records import Change, Node
from treadle_ogn.model.wiring import find_port
from treadle_ogn.values.literals import as_literal
from treadle_ogn.values.port_types import PortType

_READ_VOXELS = """
@wp.kernel
def read_voxels(volume: wp.uint64, values: wp.array3d[float]):
    i, j, k = wp.tid()
    values[i, j, k] = wp.volume_lookup_f(volume, i, j, k)
"""


def check_definition(path: str | os.PathLike[str], *, trust: bool = False) -> NodeType:
    """Load an `.ogn` file and compile its kernel, if it has one. A Python module is only checked for syntax.

    Raises GraphError. Nothing is executed without `trust`, unless the type is installed.
    """
    node_type = load_definition(path)
    installed = [known for known in Registry.default().values() if known.path.resolve() == node_type.path.resolve()]
    module = node_type.path.with_suffix(".py")
    if node_type.role == "subgraph":
        for failure in Engine(_graph_of(Node("node", node_type.name, node_type)), trust=trust).check():
            failure.file = Path(path)
            raise failure
    elif installed or (node_type.kernel_code and not node_type._imports_helpers):
        node_type = replace(node_type, module_name=installed[0].module_name if installed else None)
        has_code = node_type.kernel_code or module.is_file()
        name = node_type.name.rpartition(".")[2]
        if has_code and (error := Step(Node(name, node_type.name, node_type), _session(node_type, trust)).check()):
            error.file = Path(path)
            raise error
    elif module.is_file():
        try:
            ast.parse(read_text(module))
        except SyntaxError as error:
            raise GraphError(f"line {error.lineno}: {error.msg}", file=module) from None
        except (ValueError, RecursionError, MemoryError) as error:
            raise GraphError(f"cannot parse the module: {error}", file=module) from None
    return node_type


def run_definition_tests(node_type: NodeType) -> int:
    """Run the `tests` of a definition, and return how many there are. Raises GraphError for the first that fails."""
    cases = node_type.raw.get("tests") or []
    if not isinstance(cases, list):
        raise GraphError("expected a list of cases", file=node_type.path, key="tests")
    for index, case in enumerate(cases):
        try:
            _run_with_sequel(node_type, as_table(case))
        except GraphError as error:
            raise GraphError(str(error), file=node_type.path, key=f"tests[{index}]") from error
    return len(cases)


def _session(node_type: NodeType, trust: bool) -> Session:
    registry = Registry()
    registry.add(node_type)
    return Session(wp.get_device(), trust, None, registry, folder=node_type.path.parent, frame=1.0)


def _run_with_sequel(node_type: NodeType, case: Mapping[str, Any]) -> None:
    """A case with `then` writes into a folder of its own, where a node of another type reads the files back."""
    if "then" not in case:
        return _run_case(node_type, case, node_type.path.parent)
    sequel, registry = as_table(case["then"], "then"), Registry.default()
    if not isinstance(name := sequel.get("type"), str) or name not in registry:
        raise GraphError(f"unknown node type {brief(name)}", key="then.type")
    with tempfile.TemporaryDirectory() as folder:
        _run_case(node_type, case, Path(folder))
        _run_case(registry[name], sequel, Path(folder))


def _run_case(node_type: NodeType, case: Mapping[str, Any], folder: Path) -> None:
    session = _session(node_type, trust=False)
    session.folder = folder
    session.frame = float(case.get("frame", session.frame))
    inputs, expected = _section(case, "inputs"), _section(case, "outputs")
    given: dict[str, Any] = {}
    for name, port in node_type.inputs.items():
        if name in inputs and port.type.base == "volume":
            given[name] = _volume(inputs.pop(name))
        elif name in inputs and port.type.kind in ("bundle", "execution"):
            value = inputs.pop(name)
            given[name] = _bundle(value) if port.type.kind == "bundle" else bool(value)
        elif isinstance(inputs.get(name), dict) and port.type.kind == "any":
            given[name] = _typed(inputs.pop(name))
    table = {"type": node_type.name, "inputs": inputs, "ports": case.get("ports", {})}
    node = read_node("test", table, session.registry)
    if node.role == "subgraph":
        values = _run_subgraph(node, given, session.frame)
    else:
        step = Step(node, session)
        step.run_with(given)
        if step.error:
            raise step.error
        step.context._finish_gathering()
        values = step.values
    for name, value in expected.items():
        port_type = find_port(node, "outputs", name).type
        with located(key=f"outputs.{name}"):
            if port_type.base == "volume":
                _compare_volumes(values[name], value)
            elif port_type.kind == "bundle":
                _compare_bundles(values[name], _bundle(value))
            else:
                _compare(values[name], _typed(value) if isinstance(value, dict) else value)


def _graph_of(node: Node) -> Graph:
    """A graph of one node, whose type need not be installed."""
    graph = Graph()
    graph._commit("Add", [Change(None, node)])
    return graph


def _run_subgraph(node: Node, given: Mapping[str, Any], frame: float) -> Mapping[str, Any]:
    graph = _graph_of(node)
    engine = Engine(graph)
    for name, value in given.items():
        source = graph.add("treadle.Input", f"given_{name}", inputs={"type": "any"})
        graph.connect(f"{source}.value", f"{node.name}.{name}")
        engine.supply(source, value)
    for error in engine.run(node.name, frame):
        raise error
    return engine.outputs(node.name)


def _section(case: Mapping[str, Any], side: str) -> dict[str, Any]:
    flat = {key.removeprefix(f"{side}:"): value for key, value in case.items() if key.startswith(f"{side}:")}
    return as_table(case.get(side, {}), side) | flat


def _typed(spec: object) -> Any:
    table = as_table(spec)
    port_type = PortType.parse(table.get("type"))
    value = as_literal(table.get("value"), port_type, _rank(table))
    return frozen_array(value, port_type.dtype) if port_type.is_array and port_type.kind != "text" else value


def _rank(table: Mapping[str, Any]) -> int:
    return read_port("value", {"type": table.get("type"), "ndim": table.get("ndim")}).ndim or 1


def _voxels(spec: object) -> np.ndarray[Any, Any]:
    return np.array(as_literal(as_table(spec).get("voxels"), PortType.parse("float[]"), 3), np.float32, ndmin=3)


def _volume(spec: object) -> wp.Volume:
    table, number = {"voxelSize": 1.0, "background": 0.0} | as_table(spec), PortType.parse("float")
    size, background = (as_literal(table[key], number) for key in ("voxelSize", "background"))
    return wp.Volume.load_from_numpy(_voxels(spec), voxel_size=size, bg_value=background)


def _compare_volumes(actual: wp.Volume | None, spec: object) -> None:
    if actual is None or actual.dtype is not wp.float32:
        raise GraphError("expected a volume of floats")
    expected = _voxels(spec)
    values = wp.zeros(expected.shape, wp.float32, device=actual.device)
    kernel = load_source(_READ_VOXELS, filename="read_voxels")["read_voxels"]
    wp.launch(kernel, expected.shape, [actual.id, values], device=actual.device)
    _compare(values, expected)


def _bundle(spec: object) -> Bundle:
    table = {name: as_table(attribute) for name, attribute in as_table(spec).items()}
    domains = {name: attribute["domain"] for name, attribute in table.items() if "domain" in attribute}
    return Bundle({name: _typed(attribute) for name, attribute in table.items()}, domains)


def _compare_bundles(actual: Bundle, expected: Bundle) -> None:
    for name, array in expected.items():
        if actual.domain(name) != expected.domain(name):
            raise GraphError(f"'{name}' is on the {actual.domain(name)} domain, not {expected.domain(name)}")
        _compare(actual[name], array)


def _compare(actual: Any, expected: Any) -> None:
    if isinstance(actual, wp.array) and isinstance(expected, wp.array) and actual.dtype is not expected.dtype:
        raise GraphError(f"expected an array of {expected.dtype.__name__}, but got one of {actual.dtype.__name__}")
    got, wanted = (np.asarray(value.numpy() if isinstance(value, wp.array) else value) for value in (actual, expected))
    if got.size != wanted.size:
        agree = False
    elif got.dtype.kind == "f" and wanted.dtype.kind in "iuf":
        tolerance = 1e-3 if got.dtype == np.float16 else 1e-5
        agree = np.allclose(got.ravel(), wanted.ravel(), rtol=tolerance, atol=tolerance / 10, equal_nan=True)
    else:
        agree = got.ravel().tolist() == wanted.ravel().tolist()
    if not agree:
        raise GraphError(f"expected {brief(wanted.tolist())}, but got {brief(got.tolist())}")
