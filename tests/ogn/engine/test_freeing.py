"""Failures and cancels hold no arrays, so memory stays level where the garbage collector seldom runs."""

import gc
import traceback
import weakref
from contextlib import suppress

import pytest

import treadle as wp
from treadle.hosting import Cancellation
from treadle.memory.host_memory import ledger
from treadle_ogn import Engine, NodeError

SIDE = 256
ARRAY_BYTES = SIDE * SIDE * 12
KERNEL = """
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    outputs.points[i] = inputs.points[i] + wp.vec3({})
"""
SCRIPT = """
outputs.value = inputs.a
if int(context.frame) % 2 == 0:
    try:
        inputs.a["absent"]
    except Exception as error:
        first = error
        {}
"""
KERNEL_FAULTS = {
    "division": "float(1 // (int(inputs.frame) % 2))",
    "index": "inputs.points[i + 1 - int(inputs.frame) % 2][0]",
    "unknown name": "absent",
    "no overload": "wp.sin(inputs.points)",
}
SCRIPT_FAULTS = {
    "plain": "raise",
    "chained": "raise ValueError('second') from error",
    "hidden": "raise ValueError('second') from None",
    "group": "raise ExceptionGroup('both', [error, ValueError()])",
    "exit": "raise SystemExit(1)",
    "memory": "raise MemoryError",
}


@pytest.fixture(autouse=True)
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def add_kernel(graph, name, source, offset="inputs.frame"):
    ports = {"inputs": {"points": "pointf[3][]", "frame": "float"}, "outputs": {"points": "pointf[3][]"}}
    graph.add("treadle.Kernel", name, inputs={"codeStr": KERNEL.format(offset), "dimSource": "points"}, ports=ports)
    graph.connect(source, f"{name}.geometry")
    graph.connect("clock.frame", f"{name}.frame")
    return f"{name}.geometry"


def build(graph, fault=None, zone=None):
    """Three nodes that could fuse, of which the second fails at even frames or at all."""
    graph.add("treadle.Time", "clock")
    graph.add("treadle.Grid", "grid", inputs={"dims": [SIDE, SIDE]})
    wire = "grid.geometry"
    if zone:
        begin, end = graph.add_zone(zone)
        graph.connect(wire, f"{begin}.geometry")
        wire = f"{begin}.geometry"
    wire = add_kernel(graph, "before", wire)
    if fault in SCRIPT_FAULTS:
        graph.add("test.Script", "bad", inputs={"code": SCRIPT.format(SCRIPT_FAULTS[fault])})
        graph.connect(wire, "bad.a")
        wire = "bad.value"
    else:
        wire = add_kernel(graph, "bad", wire, KERNEL_FAULTS.get(fault, "1.0"))
    wire = add_kernel(graph, "after", wire)
    if zone:
        graph.connect(wire, f"{end}.geometry")
        wire = f"{end}.geometry"
    add_kernel(graph, "last", wire)
    return Engine(graph, cache_budget=0)


def look(engine, frame, cancellation=None):
    """As a host does, it has both errors and arrays in its variables."""
    engine.clear_cache()
    errors = []
    with suppress(wp.Cancelled):
        errors = engine.run(["last"], frame, cancellation=cancellation)
    statuses = [engine.status(name) for name in engine.graph.nodes]
    outputs = [engine.outputs(name) for name in ("before", "last")]
    return errors, statuses, outputs


def garbage_bytes():
    before = ledger.live
    gc.collect()
    return before - ledger.live


def play(show):
    for frame in range(1, 13):
        show(frame)
    gc.collect()  # Compiling leaves cycles, but only once.
    before = ledger.live
    for frame in range(1, 25):
        show(frame % 12 + 1)
    assert ledger.live - before < 3 * ARRAY_BYTES
    assert garbage_bytes() == 0


@pytest.mark.parametrize("zone", [None, "simulation", "repeat"])
@pytest.mark.parametrize("fault", [*KERNEL_FAULTS, *SCRIPT_FAULTS])
def test_failures_leave_no_arrays_behind(graph, fault, zone):
    engine, failed = build(graph, fault, zone), set()
    play(lambda frame: failed.update(error.node for error in look(engine, frame)[0]))
    assert failed == {"bad"}


@pytest.mark.parametrize("zone", [None, "simulation"])
@pytest.mark.parametrize("fault", ["division", "chained"])
def test_raised_failures_leave_no_arrays_behind(graph, fault, zone):
    engine, failed = build(graph, fault, zone), set()

    def show(frame):
        engine.clear_cache()
        try:
            return engine.evaluate("last.geometry", frame)
        except NodeError as error:
            failed.add(error.node)

    play(show)
    assert failed == {"bad"}


class Countdown(Cancellation):
    def __init__(self, checks):
        super().__init__()
        self.checks = checks

    @property
    def cancelled(self):
        self.checks -= 1
        if self.checks < 0:
            self.cancel()
        return super().cancelled


@pytest.mark.parametrize("zone", [None, "simulation", "repeat"])
@pytest.mark.parametrize("fault", [None, "division"])
def test_cancels_leave_no_arrays_behind(graph, fault, zone):
    engine, states = build(graph, fault, zone), set()

    def show(frame):
        look(engine, frame + 1)
        for checks in range(frame, 40, 6):
            look(engine, frame, Countdown(checks))
            states.add(engine.status("last").state)

    play(show)
    assert "outdated" in states


@pytest.mark.parametrize("fault", ["division", "unknown name", "chained", "group"])
def test_a_kept_error_holds_nothing_of_its_caller(graph, fault):
    def call():
        array = wp.zeros(4)
        return engine.run(["last"], 2), weakref.ref(array)

    engine = build(graph, fault)
    engine.run(["last"], 1)
    errors, array = call()
    assert errors[0].cause is not None
    assert array() is None


def test_an_error_still_shows_the_calls_of_a_python_node(graph):
    graph.add("test.Script", "script", inputs={"code": "def inner(): 1 / 0\ninner()"})
    (error,) = Engine(graph).run()
    text = "".join(traceback.format_exception(error))
    assert 'Script.py", line 3, in compute' in text and "line 1, in inner" in text
    assert "in inner" not in str(error)


def test_an_exception_that_the_caller_is_handling_keeps_its_traceback(graph):
    graph.add("test.Divide", "divide")
    try:
        raise KeyError("the caller's")
    except KeyError as own:
        (error,) = Engine(graph).run()
        assert own.__traceback__ is not None
        assert isinstance(error.cause, ZeroDivisionError) and error.cause.__context__ is None
