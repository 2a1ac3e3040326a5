"""An engine's steps and the links between them, along which news of a change runs downstream."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from treadle_ogn.base.errors import NodeError
from treadle_ogn.engine.failures import node_error
from treadle_ogn.engine.frame_cache import FrameCache
from treadle_ogn.engine.step import Link, Step
from treadle_ogn.launching.context import Session
from treadle_ogn.model.expansion import NodeTable
from treadle_ogn.model.records import Node, split_address


class StepTable:
    """A step is made when it is first needed, and linked again only when its wires change."""

    def __init__(self, session: Session, table: NodeTable) -> None:
        self.session, self.table = session, table
        self.steps: dict[str, Step] = {}
        self.cache = FrameCache()
        self.timed: set[str] = set()
        self.watching: set[str] = set()
        self.written: dict[Step, list[Path]] = {}
        """The files that each writer left at its last run."""
        self.unfinished: dict[Step, None] = {}
        """The writers that hold frames which are not yet in their files."""
        self.orders: dict[tuple[Step, ...], list[Step]] = {}
        """For the steps that were last asked for, those that then ran, in order."""
        self._retrying: set[str] = set()

    def fail_until_next_pull(self, step: Step, error: Exception) -> NodeError:
        """Fail a step that has run: there is no room for an array that fusion left out, or its file is unwritable."""
        step.stop(failure := node_error(step.node.name, error))
        self._retrying.add(step.node.name)
        return failure

    def step(self, name: str) -> Step:
        if name not in self.steps:
            self.steps[name] = self._new_step(self.table.nodes[name])
        return self.steps[name]

    def set_time(self, frame: float) -> None:
        if frame != self.session.frame:
            self.session.frame = frame
            self.outdate(self.timed)

    def force(self, names: Iterable[str]) -> None:
        """Make steps run again."""
        for name in self.steps.keys() & names:
            self.steps[name].must_run = True
            self.outdate([name])

    def outdate(self, names: Iterable[str]) -> None:
        waiting = list(filter(None, map(self.steps.get, names)))
        for step in waiting:  # The list grows as it is read.
            if not step.outdated:
                step.outdated = True
                waiting += step.consumers

    def link_zone(self, begin: Step, end: Step | None) -> None:
        """Link a repeat zone. Its beginning shows the last iteration, so it is outdated whenever its end is."""
        for step in (begin, end):
            if step:
                if step.links is None:
                    self._link(step)
                (self.timed.add if step.node.keyframes else self.timed.discard)(step.node.name)
        if end:
            end.consumers.add(begin)

    def next_state(self, node: Node, read: dict[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
        """A zone's state, from what its beginning or end has just read."""
        return {**earlier, **read}

    def _new_step(self, node: Node) -> Step:
        return Step(node, self.session)

    def _link(self, step: Step) -> Sequence[Link]:
        links = []
        for input, group in step.node.wires.items():
            for source, output in map(split_address, group):
                links.append((sys.intern(input), self.step(source), sys.intern(output)))
                self.step(source).consumers.add(step)
        step.links, step.sources = tuple(links), tuple(source for _, source, _ in reversed(links))
        return step.links

    def _unlink(self, step: Step) -> None:
        for source in step.sources:
            source.consumers.discard(step)
        step.links, step.sources = None, ()
        self.orders.clear()
