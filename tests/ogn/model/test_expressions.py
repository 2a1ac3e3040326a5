"""Expressions on inputs, against Python's own arithmetic. Never edit the fixture."""

import math
from pathlib import Path

import pytest

from treadle_ogn import Engine, Graph, GraphError, NodeError, make_subgraph

STORED = Path(__file__).parents[2] / "fixtures" / "format2" / "expressions.treadle"


@pytest.fixture
def graph():
    return Graph.load(STORED)


def top(engine, frame, node="ball"):
    return float(engine.evaluate(f"{node}.geometry", frame)["points"].numpy()[0, 1])


def value(text, kind="double", frame=6):
    graph = Graph()
    graph.add("treadle.Constant", "c", inputs={"type": kind})
    graph.set_expression("c.value", text)
    return Engine(graph).evaluate("c.value", frame)


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("0.01 * sin(frame) - 2 ** -time", "double", 0.01 * math.sin(6) - 2**-0.25),
        ("-7 // 2 + -7 % 3 + (1 < frame <= 6) + (not fps)", "double", -4 + 2 + 1),
        ("fit(frame, 4, 8, 10, 20) if frame > 1 and fps else 0 / 0", "double", 15),
        ("max(1, 9, 3) + clamp(5, 0, 2) + smoothstep(0, 2, 1) + degrees(atan2(1, 1))", "double", 56.5),
        ("cross((1, 0, 0), (0, frame, 0)).z + length([3, 4]) + (1, 2)[1]", "double", 13),
        ("(0 or 5) + (2 and 7) + (0 and 3) + fit(1, 1, 1, 10, 20) + smoothstep(1, 1, 2)", "double", 23),
        ("frame / 4", "int", 2),
        ("time", "float[3]", (0.25, 0.25, 0.25)),
        ("(1, 2) * frame", "int[2]", (6, 12)),
        ("frame > 5", "bool", True),
    ],
)
def test_values(text, kind, expected):
    assert value(text, kind) == pytest.approx(expected)


def test_chance_is_even_and_noise_is_smooth():
    draws = value("(" + ", ".join(f"rand({n})" for n in range(20)) + ")[frame]"), value("rand(6)")
    assert draws[0] == draws[1] != value("rand(7)")
    assert value("dot(1, rand((" + ", ".join(map(str, range(300))) + "))) / 300") == pytest.approx(0.5, abs=0.05)
    assert value("noise(2.999)") == pytest.approx(value("noise(3.001)"), abs=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').getcwd()", "cannot hold"),
        ("open(1)", "unknown function"),
        ("size.value.__class__", "cannot hold"),
        ("fram", "unknown name"),
        ("sin(1, 2)", "takes 1 argument"),
        ("1 +", "cannot read"),
        ("-" * 500 + "1", "nested"),
        ("1+" * 2000, "at most"),
        ("sise.value", "no node"),
        ("size.type", "gives token"),
        ("size.nothing", "no output or input"),
        ("ball.geometry", "gives bundle"),
    ],
)
def test_bad_text_is_refused_and_changes_nothing(graph, text, message):
    before = graph.to_text()
    with pytest.raises(GraphError, match=message):
        graph.set_expression("ball.radius", text)
    assert graph.to_text() == before


@pytest.mark.parametrize(
    ("text", "message"), [("sqrt(-size.value)", r"sqrt\(-size.value\).* nan"), ("(1, 2)", "2 numbers")]
)
def test_a_bad_result_fails_the_node_and_names_the_input(graph, text, message):
    graph.set_expression("ball.radius", text)
    with pytest.raises(NodeError, match=message) as caught:
        top(Engine(graph), 1)
    assert (caught.value.node, caught.value.key) == ("ball", "expressions.radius")


def test_the_stored_graph_runs_and_is_format_1_again_without_expressions(graph):
    assert graph.to_text() == STORED.read_text(encoding="utf-8")
    engine = Engine(graph)
    assert [top(engine, frame) for frame in (24, 48)] == [13, 26]
    graph.set("size.value", 1)
    assert top(engine, 48) == 50
    for port in ("radius", "center"):
        graph.set_expression(f"ball.{port}", "")
    assert top(engine, 48) == 7


def test_a_reference_acts_as_a_wire(graph):
    engine = Engine(graph)
    digest, _ = engine.fingerprint(), top(engine, 24)
    graph.rename("size", "größe")
    graph.rename("ball", "orb")
    assert graph.nodes["orb"].expressions["radius"] == "größe.value * frame"
    assert (top(engine, 24, "orb"), engine.fingerprint(), engine.status("orb").runs) == (13, digest, 1)
    with pytest.raises(GraphError, match="cycle"):
        graph.set_expression("größe.value", "größe.value + 1")
    names = graph.paste(graph.copy(["größe", "orb"]))
    graph.remove("größe")
    assert (top(engine, 24, "orb"), top(engine, 24, names["orb"])) == (8, 13)
    graph.undo()
    assert top(engine, 24, "orb") == 13


def test_subgraphs_hold_expressions(graph):
    with pytest.raises(GraphError, match="across a subgraph"):
        make_subgraph(graph, ["ball"])
    name = make_subgraph(graph, ["ball", "size"])
    assert top(Engine(Graph.from_text(graph.to_text())), 24, name) == 13


def test_a_simulation_follows_an_expression_at_each_step_and_after_an_edit(graph):
    begin, end = graph.add_zone()
    graph.add("treadle.Transform", "move")
    for wire in (("ball", begin), (begin, "move"), ("move", end)):
        graph.connect(*(f"{name}.geometry" for name in wire))
    graph.set_expression(f"{begin}.substeps", "4 * size.value")
    engine = Engine(graph)
    for text, lift in ((f"(0, {begin}.step, 0)", 0 + 1 + 2 + 3), ("(0, frame, 0)", 1.5 + 2 + 2.5 + 3)):
        graph.set_expression("move.translate", text)
        assert top(engine, 3, end) == pytest.approx(top(engine, 1) + lift)


@pytest.fixture
def rig():
    """The reader's value is twice a Wrangle's input."""
    graph = Graph()
    graph.add("treadle.Wrangle", "source", inputs={"codeStr": "P.y = param.up + param.other", "up": 3})
    graph.add("treadle.Constant", "reader", inputs={"type": "float"})
    graph.set_expression("reader.value", "2 * source.up")
    return graph


def test_an_expression_reads_whatever_an_input_is_given(rig):
    engine = Engine(rig)
    rig.add("treadle.Constant", "far", inputs={"type": "float", "value": 9})
    edits = [
        (lambda: rig.set("source.up", 4), 8),
        (lambda: [rig.set_keyframe("source.up", frame, frame) for frame in (0, 10)], 10),
        (lambda: rig.set_expression("source.up", "source.other + 6"), 12),
        (lambda: rig.set("source.other", 1), 14),
        (lambda: rig.rename("source", "moved"), 14),
        (lambda: rig.set("moved.codeStr", "P.y = param.up + param.more"), 14),
        (lambda: rig.set("moved.codeStr", "P.y = param.high + param.more"), 14),
        (lambda: rig.connect("far.value", "moved.high"), 18),
        (rig.undo, 14),
    ]
    assert engine.evaluate("reader.value", 5) == 6
    for edit, expected in edits:
        edit()
        assert engine.evaluate("reader.value", 5) == expected
        assert Engine(Graph.from_text(rig.to_text())).evaluate("reader.value", 5) == expected
    assert rig.node("reader").expressions == {"value": "2 * moved.high"}
    rig.connect("reader.value", rig.add("treadle.Constant", "out", inputs={"type": "float"}) + ".value")
    make_subgraph(rig, ["moved", "reader"])
    assert engine.evaluate("out.value", 5) == 14


def test_inputs_cannot_read_each_other_in_a_circle(rig):
    rig.set_expression("source.up", "source.other")
    for text in ("source.up", "source.other", "reader.value"):
        with pytest.raises(GraphError, match="cycle"):
            rig.set_expression("source.other", text)
    with pytest.raises(GraphError, match="cycle"):
        Graph.from_text(rig.to_text().replace('"source.other"', '"source.up"'))


def test_a_fit_does_not_miss_the_way_through_an_expression(rig):
    with pytest.raises(GraphError, match="an expression reads"):
        Engine(rig).gradient("reader.value", ["source.up"])
