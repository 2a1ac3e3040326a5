"""The engine: evaluates what is asked for, and reruns only what has changed.

An edit, a new frame or a changed file marks steps outdated, downstream. Evaluation walks upstream through outdated
steps alone, so nodes that are current cost nothing.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import treadle as wp
from treadle.hosting import Cancellation
from treadle_ogn.context import Session
from treadle_ogn.errors import NodeError
from treadle_ogn.graph import Graph
from treadle_ogn.keyframes import read_frame
from treadle_ogn.model import split_address
from treadle_ogn.plan import Plan
from treadle_ogn.step import State, Step
from treadle_ogn.wiring import find_port


@dataclass(frozen=True)
class NodeStatus:
    """How a node's last evaluation went.

    A node is `blocked` by the failure upstream that `error` gives, and `skipped` when no execution wire fired.
    `runs` counts how often it has run in this engine; `seconds` is how long the last run took.
    """

    state: State = "outdated"
    device: str | None = None
    seconds: float = 0.0
    error: NodeError | None = None
    warnings: tuple[str, ...] = ()
    runs: int = 0


class Engine:
    """Evaluates a graph, following its edits. Use an engine from one thread at a time.

    `graph` and `trust` may be assigned. Given each new `Graph.snapshot()`, an engine on a worker thread keeps every
    result that the edits did not touch.
    """

    def __init__(
        self,
        graph: Graph,
        device: str | wp.Device | None = "cpu",
        *,
        trust: bool = False,
        output_folder: str | os.PathLike[str] | None = None,
    ) -> None:
        self.graph = graph
        self.trust = trust
        folder = None if output_folder is None else Path(output_folder).absolute()
        self._session = Session(wp.get_device(device), trust, folder, graph.registry, frame=float(graph.timeline.start))
        self._plan = Plan(self._session)

    @property
    def device(self) -> wp.Device:
        """The device of nodes that do not choose their own."""
        return self._session.device

    def evaluate(self, output: str, frame: float | None = None, *, cancellation: Cancellation | None = None) -> Any:
        """The value of "node.output" at a frame (by default the timeline's first), or the NodeError that prevents it.

        Arrays come as read-only `wp.array`s, geometry as a Bundle, vectors as tuples.
        """
        name, port = split_address(output)
        node = self.graph.node(name)
        if node.definition:
            find_port(node, "outputs", port)
        (step,) = self._pull([name], frame, cancellation)
        if step.error:
            raise step.error.with_traceback(None)
        if port not in step.values:
            raise NodeError("it did not run, because an execution wire did not fire", node=name)
        return step.values[port]

    def run(
        self,
        nodes: Iterable[str] | None = None,
        frame: float | None = None,
        *,
        cancellation: Cancellation | None = None,
    ) -> list[NodeError]:
        """Evaluate these nodes, or every end of the graph. Returns the errors that stopped any, and raises none."""
        names = self.graph.ends() if nodes is None else [self.graph.node(name).name for name in _listed(nodes)]
        steps = self._pull(names, frame, cancellation)
        return [step.error for step in self._plan.failures(steps) if step.error]

    def check(self, nodes: Iterable[str] | None = None) -> list[NodeError]:
        """Load and compile these nodes, or all, and evaluate nothing. Returns the errors."""
        self._follow()
        chosen = self.graph.nodes.values() if nodes is None else map(self.graph.node, _listed(nodes))
        errors = (Step(node, self._session).check() for node in sorted(chosen, key=lambda node: node.id))
        return [error for error in errors if error]

    def status(self, node: str) -> NodeStatus:
        """A node's status at the frame last asked for; `outdated` if an edit has touched it since."""
        step = self._current(node)
        if step is None:
            return NodeStatus()
        if step.outdated:
            return NodeStatus(runs=step.runs)
        device = step.context.device.alias if step.state in ("ok", "failed") else None
        return NodeStatus(step.state, device, step.seconds, step.error, tuple(step.context._warnings), step.runs)

    def outputs(self, node: str) -> Mapping[str, Any]:
        """A node's values at the frame last asked for, without evaluating; empty if it is outdated or failed."""
        step = self._current(node)
        return {} if step is None or step.outdated else dict(step.values)

    def files_changed(self) -> bool:
        """Whether a file that a node read has changed since; poll it to reload while idle."""
        return self._plan.check_files()

    def _current(self, name: str) -> Step | None:
        self.graph.node(name)
        self._follow()
        return self._plan.steps.get(name)

    def _follow(self) -> None:
        self._plan.follow(self.graph, self.trust)

    def _pull(self, names: list[str], frame: float | None, cancellation: Cancellation | None) -> list[Step]:
        self._follow()
        self._plan.set_time(read_frame(self.graph.timeline.start if frame is None else frame), self._session.fps)
        self._plan.check_files()
        with cancellation or nullcontext():
            return self._plan.pull(names, cancellation)


def _listed(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names
