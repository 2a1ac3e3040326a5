"""How the editor feels: opening and editing a large graph, and the window's longest stall while the engine works.

Run `python benchmarks/editor.py`. It opens a real window, so on a server put `xvfb-run` in front. Times are by the
clock, with the window thread's own processor time beside them. It exits 1 if a target is missed.
"""

import argparse
import gc
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

from PySide6.QtCore import QEventLoop, QPointF, Qt, QTimer
from PySide6.QtWidgets import QApplication

from treadle_ogn import Graph
from treadle_ui.application import editor_application
from treadle_ui.storage import Storage
from treadle_ui.window import Window

OPEN_TARGET, STALL_TARGET = 2.0, 0.1
COLUMN = 25
SUM = """
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    outputs.value[0] = (inputs.a + inputs.b + inputs.c) / 3.0 + inputs.bias
"""
SLOW = """
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    x = inputs.bias
    for step in range(10_000_000):
        x = wp.sin(x) + 1.0
    outputs.value[0] = x
"""

Row = tuple[str, float, float, float | None]  # What, seconds, the window thread's processor seconds, and the target.


def large_graph(count: int, height: int) -> Graph:
    """Columns of Kernel nodes, each fed three times by the column before. The file places none of them."""
    graph, choose = Graph(), random.Random(1)
    ports = {"inputs": dict.fromkeys(("a", "b", "c", "bias"), "float"), "outputs": {"value": "float"}}
    for index in range(count):
        graph.add("treadle.Kernel", f"n{index}", inputs={"codeStr": SUM}, ports=ports)
        first = index // height * height - height
        for port in "abc" if first >= 0 else "":
            graph.connect(f"n{first + choose.randrange(height)}.value", f"n{index}.{port}")
    return graph


def long_kernel(lines: int = 40) -> str:
    return SUM + "".join(
        f"    outputs.value[0] += wp.noise(wp.uint32({n}), wp.vec3(inputs.bias, {n}.0, 0.5))\n" for n in range(lines)
    )


def timed(window: Window, action: Callable[[], object]) -> tuple[float, float]:
    """From an action until the window has drawn its effect."""
    wall, processor = time.perf_counter(), time.thread_time()
    action()
    for _ in range(2):  # The first round asks for the painting that the second does.
        QApplication.processEvents()
    return time.perf_counter() - wall, time.thread_time() - processor


def longest_stall(window: Window, action: Callable[[], object] = lambda: None) -> tuple[float, float]:
    """The longest gap between the ticks of a 1 ms timer, from an action until its results are on show."""
    loop, timer = QEventLoop(), QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
    ticks = [(time.perf_counter(), time.thread_time())]
    quiet = 0

    def tick() -> None:
        nonlocal quiet
        ticks.append((time.perf_counter(), time.thread_time()))
        quiet = 0 if window.evaluator.busy else quiet + 1
        if quiet > 50:
            loop.quit()

    timer.timeout.connect(tick)
    timer.start()
    action()
    loop.exec()
    timer.stop()
    wall, processor = (max(b[part] - a[part] for a, b in pairwise(ticks)) for part in (0, 1))
    return wall, processor


def measure(window: Window, path: Path, count: int) -> Iterator[Row]:
    session, commands = window.session, window.canvas.commands

    def store(address: str, value: object) -> None:
        with session.edit("Set") as graph:
            graph.set(address, value)

    yield "open", *timed(window, lambda: window.files.open(path)), OPEN_TARGET * max(count / 1000, 1)
    yield "stall, first evaluation", *longest_stall(window), None
    middle = f"n{count // 2}"
    edits = {
        "select a node": lambda: session.select([middle]),
        "set a value": lambda: store(f"{middle}.bias", 1.0),
        "add a node": lambda: commands.add_node("treadle.Grid", QPointF()),
        "add another": lambda: commands.add_node("treadle.Grid", QPointF(0, 200)),
        "delete a node": lambda: (session.select([middle]), commands.delete()),
        "undo": session.undo,
        "redraw the whole canvas": window.canvas.viewport().update,
    }
    for name, action in edits.items():
        yield name, *timed(window, action), None
        longest_stall(window)
    session.select(["n0"])
    longest_stall(window)
    for name, code in (("a long compile", long_kernel()), ("a slow kernel", SLOW)):
        yield f"stall, {name}", *longest_stall(window, lambda code=code: store("n0.codeStr", code)), STALL_TARGET
        assert window.evaluator.result("n0").status.state == "ok", window.evaluator.result("n0").status.error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--chain", action="store_true", help="put the nodes in one chain")
    arguments = parser.parse_args()
    count, height, missed = arguments.nodes, 1 if arguments.chain else COLUMN, False
    with tempfile.TemporaryDirectory() as name, editor_application():
        folder = Path(name)
        os.environ["TREADLE_CACHE_DIR"] = str(folder / "cache")
        large_graph(count, height).save(folder / "large.treadle")
        gc.collect()
        window = Window(Storage(folder / "state"))
        window.show()
        longest_stall(window, window.files.new)
        print(f"{count:,} nodes, {3 * max(count - height, 0):,} wires, {QApplication.platformName()}")
        print(f"{'':28}{'ms':>8}{'thread ms':>11}{'target':>8}")
        for what, wall, processor, target in measure(window, folder / "large.treadle", count):
            verdict = f"{target * 1000:8.0f}  {'met' if wall < target else 'MISSED'}" if target else ""
            missed |= bool(target and wall >= target)
            print(f"{what:28}{wall * 1000:8.0f}{processor * 1000:11.0f}{verdict}", flush=True)
        window.session.graph.modified = False
        window.close()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
