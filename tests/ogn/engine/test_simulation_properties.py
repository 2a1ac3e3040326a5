"""Random edits, scrubbing, eviction and cancelling, against a simulator that starts from scratch for every answer."""

import random

import pytest

import treadle as wp
from treadle.hosting import Cancellation
from treadle_ogn import Engine, Graph, make_subgraph

STATE = {"inputs": {"x": "double"}}
LAST = 14


def mix(a, b, c):
    return (a * 1.37 + b - c * 0.3) % 101.0


def build(graph):
    """A simulation around two nested repeat zones, and a second that reads the first."""
    for kind, name in (("Simulation", "one"), ("Simulation", "two"), ("Repeat", "outer"), ("Repeat", "inner")):
        graph.add(f"treadle.{kind}Begin", name, ports=STATE)
        graph.add(f"treadle.{kind}End", f"{name}End", ports=STATE)
        graph.connect(f"{name}.zone", f"{name}End.zone")
    graph.add("treadle.Time", "clock")
    graph.add("treadle.Input", "wind", inputs={"type": "double"})
    for name in ("force", "push", "relax", "follow", "out"):
        graph.add("test.Mix", name)
    wires = """clock.time force.a, wind.value force.c, one.x push.a, force.sum push.b, one.step push.c,
        push.sum outer.x,
        outer.x inner.x, inner.x relax.a, outer.iteration relax.c, relax.sum innerEnd.x, innerEnd.x outerEnd.x,
        outerEnd.x oneEnd.x, two.x follow.a, oneEnd.x follow.b, two.frame follow.c, follow.sum twoEnd.x,
        oneEnd.x out.a, twoEnd.x out.b"""
    for wire in wires.split(","):
        graph.connect(*wire.split())


class Naive:
    def __init__(self, graph, wind):
        self.get, self.start, self.fps, self.wind = graph.get, graph.timeline.start, graph.timeline.fps, wind

    def times(self, zone, frame):
        for whole in range(self.start + 1, int(frame // 1) + 1):
            count = self.get(f"{zone}.substeps", whole)
            yield from (whole - 1 + (index + 1) / count for index in range(count))

    def one(self, frame):
        x = self.last_start = self.get("one.x", self.start)
        for step, time in enumerate(self.times("one", frame)):
            self.last_start = x
            force = mix(time / self.fps, self.get("force.b", time), self.wind.get(-(-time // 1), 0.0))
            x = mix(x, force, step)
            for iteration in range(self.get("outer.iterations", time)):
                for _ in range(self.get("inner.iterations", time)):
                    x = mix(x, self.get("relax.b", time), iteration)
        return x

    def two(self, frame):
        x = self.get("two.x", self.start)
        for time in self.times("two", frame):
            x = mix(x, self.one(time), time)
        return x

    def value(self, output, frame):
        if output == "one.x":
            self.one(frame)
            return self.last_start
        one, two = self.one(frame), self.two(frame)
        return {"oneEnd.x": one, "twoEnd.x": two, "out.sum": mix(one, two, self.get("out.c", frame))}[output]


class CancelsAfter(Cancellation):
    def __init__(self, polls):
        super().__init__()
        self.polls = polls

    @property
    def cancelled(self):
        self.polls -= 1
        return self.polls < 0


def edit(rng, graph, engine, wind):
    real = rng.choice(["one.x", "two.x", "force.b", "relax.b", "out.c"])
    whole = rng.choice(["one.substeps", "two.substeps", "outer.iterations", "inner.iterations"])
    count = rng.randint("substeps" in whole, 3)
    match rng.randrange(10):
        case 0:
            graph.set(real, rng.random())
        case 1:
            graph.set(whole, count)
        case 2 | 3:
            graph.set_keyframe(real, rng.randint(0, LAST), rng.choice([0.0, 1.0, 2.5]), rng.choice(["linear", "step"]))
        case 4:
            graph.set_keyframe(whole, rng.randint(0, LAST), count, "step")
        case 5:
            graph.undo() if graph.undo_label != "Build" else graph.redo()
        case 6:
            engine.cache_budget = rng.choice([0, 5000, 2**30])
        case 7:
            wind[frame := rng.randint(1, LAST)] = rng.random()
            engine.supply("wind", wind.get, since=frame)
        case 8:
            graph.set_timeline(start=rng.randint(-1, 3), fps=rng.choice([24.0, 30.0]))
        case 9:
            name = rng.choice(["one", "oneEnd", "inner", "relax", "clock", "outerEnd"])
            with graph.group("Rename and back"):
                graph.rename(name, "renamed")
                engine.run(frame=rng.randint(1, LAST))
                graph.rename("renamed", name)


@pytest.mark.parametrize("seed", range(12))
def test_a_frame_is_the_same_however_it_is_reached(graph, seed):
    rng, wind = random.Random(seed), {}
    with graph.group("Build"):
        build(graph)
    engine = Engine(graph)
    for _ in range(60):
        if rng.random() < 0.5:
            edit(rng, graph, engine, wind)
        output = rng.choice(["out.sum", "out.sum", "oneEnd.x", "twoEnd.x", "one.x"])
        frame = rng.randint(-2, LAST) + rng.choice([0, 0, 0, 0.5])
        if rng.random() < 0.25:
            try:
                engine.run(frame=rng.randint(1, LAST), cancellation=CancelsAfter(rng.randrange(200)))
            except wp.Cancelled:
                assert engine.cache_bytes <= engine.cache_budget
        if rng.random() < 0.2:
            assert engine.run(graph.nodes, frame) == []
            assert all(engine.status(name).state == "ok" for name in graph.nodes)
        assert engine.evaluate(output, frame) == Naive(graph, wind).value(output, frame)


@pytest.mark.parametrize("seed", range(4))
def test_subgraphs_and_checkpoints_change_no_result(graph, seed):
    rng = random.Random(seed)
    with graph.group("Build"):
        build(graph)
    for name in ("one.substeps", "two.substeps", "outer.iterations", "inner.iterations"):
        graph.set(name, rng.randint(1, 3))
    graph.set_keyframes("relax.b", [(1, 0.0), (LAST, rng.random())])
    expected = {frame: Naive(graph, {}).value("out.sum", frame) for frame in (7, LAST)}
    repeats = make_subgraph(graph, ["outer", "inner", "relax", "innerEnd", "outerEnd"])
    make_subgraph(graph, ["one", "push", repeats, "oneEnd"], "solver")
    engine = Engine(graph)
    assert engine.evaluate("out.sum", 7) == expected[7]
    resumed = Engine(Graph.from_text(graph.to_text(), registry=graph.registry))
    assert resumed.restore(engine.checkpoint(7)) == 7
    assert resumed.evaluate("out.sum", LAST) == expected[LAST]
    assert resumed.cached_frames() == list(range(7, LAST + 1))
