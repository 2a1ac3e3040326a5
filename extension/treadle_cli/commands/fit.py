"""`treadle fit`."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from pathlib import Path

from treadle_cli.common.arguments import UsageError
from treadle_cli.common.graph_output import save_graph
from treadle_cli.common.jobs import check_output, open_graph
from treadle_cli.common.messages import report, say
from treadle_cli.common.progress import termination_as_interrupt
from treadle_cli.farm.options import FarmOptions
from treadle_ogn import fit

_MOST_SHOWN = 200


def fit_graph(
    argument: str,
    *,
    loss: str,
    vary: Sequence[str],
    frame: float | None,
    steps: int,
    goal: float | None,
    write: bool,
    output: str | None,
    device: str,
    threads: int | None,
    trust: bool,
    settings: Sequence[str],
) -> None:
    if write and (output or argument.startswith("example:")):
        problem = "choose one of --write and -o" if output else "an example cannot be changed; write a copy with -o"
        raise UsageError(problem)
    started, graph, best = time.perf_counter(), open_graph(argument, settings), None
    check_output(graph, loss, "--loss")
    FarmOptions(threads=threads).limit_threads()
    try:
        with termination_as_interrupt():
            for best in fit(graph, loss, vary, frame=frame, steps=steps, device=device, trust=trust):
                report(f"step {best.step:<4} loss {best.loss:.6g}")
                if goal is not None and best.loss <= goal:
                    break
    except KeyboardInterrupt:
        if best is None:
            raise
        say("warning", "stopped early; these are the best values so far")
    assert best is not None
    for address, value in best.values.items():
        text = json.dumps(value)
        report(f"{address} = {text if len(text) <= _MOST_SHOWN else text[:_MOST_SHOWN] + ' ...'}")
    report(
        f"loss {best.loss:.6g} after {best.step} step{'s' * (best.step != 1)}, in {time.perf_counter() - started:.2f} s"
    )
    if goal is not None and best.loss > goal:
        say("warning", f"the goal of {goal:g} was not reached; other starting values may find a lower minimum")
    if write or output:
        best.apply(graph)
        assert graph.path
        save_graph(graph, Path(output) if output else graph.path)
        report(f"wrote {output or argument}")
