import json

import pytest

from treadle_ogn import (
    Engine,
    Graph,
    GraphError,
    NodeError,
    check_definition,
    load_definition,
    make_editable,
    make_subgraph,
    open_subgraph,
    publish,
    run_definition_tests,
    store_subgraph,
)


@pytest.fixture
def grouped(graph):
    """before -> [divide] -> after"""
    graph.add("test.Add", "before", inputs={"a": 6.0})
    graph.add("test.Divide", "divide", inputs={"b": 2.0})
    graph.add("test.Add", "after")
    graph.connect("before.sum", "divide.a")
    graph.connect("divide.sum", "after.a")
    make_subgraph(graph, ["divide"], "sub")
    return graph


def test_entering_editing_and_undoing(grouped):
    engine = Engine(grouped)
    assert engine.evaluate("after.sum") == engine.evaluate("sub/divide.sum") == 3
    inner = open_subgraph(grouped, "sub")
    inner.add("treadle.Input", "by", inputs={"type": "double", "value": 3.0, "range": [0, 10]})
    inner.connect("by.value", "divide.b")
    store_subgraph(grouped, "sub", inner)
    assert engine.evaluate("after.sum") == 2 and grouped.node("sub").inputs["by"].maximum == 10
    grouped.set_keyframes("sub.by", [(1, 1.0), (6, 6.0)])
    assert [engine.evaluate("after.sum", frame) for frame in (1, 6)] == [6, 1]
    runs = engine.status("sub/divide").runs
    grouped.rename("sub", "renamed")
    assert engine.evaluate("after.sum", 6) == 1 and engine.status("renamed/divide").runs == runs
    for _ in range(4):
        grouped.undo()
    assert sorted(grouped.nodes) == ["after", "before", "divide"] and engine.evaluate("after.sum") == 3


def test_a_failure_inside_is_the_outer_nodes(grouped):
    inner = open_subgraph(grouped, "sub")
    inner.set("divide.b", 0.0)
    store_subgraph(grouped, "sub", inner)
    engine = Engine(grouped)
    (error,) = engine.run()
    assert error.node == "sub" and "in 'divide'" in str(error)
    assert [engine.status(name).state for name in ("sub/divide", "sub", "after")] == ["failed", "failed", "blocked"]
    grouped.set("sub.graph", "not a graph")
    assert "not valid TOML" in engine.run()[0].message and "not valid TOML" in engine.check()[0].message


def test_a_published_subgraph_reads_its_files_from_any_graph(graph, tmp_path):
    (tmp_path / "types").mkdir()
    (tmp_path / "number.txt").write_text("4")
    graph.save(tmp_path / "graph.treadle")
    graph.add("test.Read", "read", inputs={"path": "number.txt"})
    graph.add("test.Add", "add")
    graph.add("test.Add", "before")
    graph.add("test.Add", "after")
    for wire in (("read.sum", "add.a"), ("before.sum", "add.b"), ("add.sum", "after.a")):
        graph.connect(*wire)
    make_subgraph(graph, ["read", "add"], "sub")
    graph.set("sub.sum", 0.5)
    publish(graph, "sub", tmp_path / "types/Plus.ogn")
    other = Graph(registry=graph.registry)
    other.add("user.Plus", "first")
    other.add("user.Plus", "second")
    other.connect("first.sum", "second.sum")
    assert Engine(other).evaluate("second.sum") == 8.5
    make_editable(other, "first")
    assert other.node("first").type == "treadle.Subgraph" and Engine(other).evaluate("second.sum") == 8.5
    make_subgraph(other, ["second"], "again")
    with pytest.raises(GraphError, match="would include itself"):
        publish(other, "again", tmp_path / "types/Plus.ogn")


def test_a_subgraph_type_is_checked_and_runs_its_tests(tmp_path, make_registry):
    graph, file = Graph(registry=make_registry()), tmp_path / "Mark.ogn"
    graph.add("treadle.Grid", "grid")
    graph.add("treadle.SetAttribute", "mark", inputs={"name": "heat", "value": 2.0})
    graph.connect("grid.geometry", "mark.geometry")
    publish(graph, make_subgraph(graph, ["mark"]), file)
    definition = json.loads(file.read_text())
    case = {"inputs": {"geometry": {"points": {"type": "float[3][]", "value": [[0, 0, 0]]}}}}
    definition["user.Mark"]["tests"] = [case | {"outputs": {"geometry": {"heat": {"type": "float[]", "value": [2]}}}}]
    file.write_text(json.dumps(definition))
    assert run_definition_tests(check_definition(file)) == 1
    file.write_text(json.dumps(definition).replace("treadle.SetAttribute", "treadle.Missing"))
    with pytest.raises(GraphError, match="unknown node type"):
        check_definition(file)


def test_types_that_include_each_other_are_refused(graph, tmp_path):
    for name, other in ("AB", "BA"):
        text = ["format = 2", "[nodes.inner]", f'type = "loop.{other}"']
        (tmp_path / f"{name}.ogn").write_text(json.dumps({name: {"metadata": {"subgraph": text}}}))
        graph.registry.add(load_definition(tmp_path / f"{name}.ogn", prefix="loop"))
    graph.add("loop.A")
    assert "loop.A -> loop.B -> loop.A" in Engine(graph).run()[0].message


def test_code_inside_needs_trust_and_a_bare_compute_does_not_ask_for_it(graph, tmp_path):
    graph.add("treadle.Kernel", "kernel", inputs={"codeStr": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    make_subgraph(graph, ["kernel"], "sub")
    with pytest.raises(NodeError, match="trust"):
        Engine(graph).evaluate("sub.geometry")
    assert not (tmp_path / "ran").exists()
    graph.add("treadle.Kernel", "bare", inputs={"codeStr": "def compute(inputs: Inputs, outputs: Outputs):\n    pass"})
    (error,) = Engine(graph).run("bare")
    assert "@wp.kernel above" in str(error) and "trust" not in str(error)


def test_types_are_found_in_subfolders(graph, tmp_path, write_node):
    (tmp_path / "studio/library").mkdir(parents=True)
    module = "def compute(inputs, outputs, context):\n    outputs.n = 3"
    write_node(tmp_path / "studio/library/values", "Three", {}, {"n": {"type": "int"}}, module)
    graph.registry.add_folder(tmp_path / "studio")
    assert Engine(graph).evaluate(graph.add("studio.Three") + ".n") == 3
