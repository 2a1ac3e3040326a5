"""The steps of an engine and the links between them, kept level with a graph at a cost linear in what changed."""

from __future__ import annotations

import os
from collections.abc import Iterable

import treadle as wp
from treadle.hosting import Cancellation
from treadle_ogn.context import Session
from treadle_ogn.document import Document, Revision
from treadle_ogn.model import Node, split_address
from treadle_ogn.step import Link, Step


class Plan:
    """A step is made when it is first needed, and linked again only when its wires change."""

    def __init__(self, session: Session) -> None:
        self.steps: dict[str, Step] = {}
        self._session = session
        self._nodes: dict[str, Node] = {}
        self._revision = Revision()
        self._place: object = None
        self._consumers: dict[str, set[str]] = {}
        self._timed: set[str] = set()
        self._watching: set[str] = set()
        self._retrying: set[str] = set()

    def follow(self, graph: Document, trust: bool) -> None:
        """Outdate whatever the graph's edits since the last call have touched."""
        session = self._session
        self._nodes, session.registry = graph._nodes, graph.registry
        if graph._revision is not self._revision:
            edited = self._revision.names_until(graph._revision)
            for name in list(self.steps) if edited is None else edited:
                if name in self.steps:
                    self._follow_node(name)
            self._revision = graph._revision
        if trust != session.trust:
            session.trust = trust
            self._force(self.steps)
        if (place := graph.path or os.getcwd()) is not self._place and place != self._place:
            self._place, session.folder = place, graph.folder
            self._force([name for name, step in self.steps.items() if step.context._uses_folder])
        self.set_time(session.frame, graph.timeline.fps)

    def set_time(self, frame: float, fps: float) -> None:
        if frame != self._session.frame or fps != self._session.fps:
            self._session.frame, self._session.fps = frame, fps
            for name in self._timed:
                self.steps[name].must_run |= self.steps[name].context._reads_time
            self._outdate(self._timed)

    def check_files(self) -> bool:
        """Outdate the steps whose files have changed. Returns whether there were any."""
        stale = [
            name
            for name in self._watching
            if any(stamp.changed() for stamp in self.steps[name].context._files.values())
        ]
        self._watching.difference_update(stale)
        self._force(stale)
        return bool(stale)

    def pull(self, names: list[str], cancellation: Cancellation | None) -> list[Step]:
        """Bring these nodes up to date, sources first."""
        self._force(self._retrying)
        wanted = [self._step(name) for name in names]
        stack = wanted[::-1]
        while stack:
            step = stack[-1]
            if step.outdated:
                links = self._link(step) if step.links is None else step.links
                if waiting := [link.source for link in links if link.source.outdated]:
                    stack += reversed(waiting)
                    continue
                if cancellation is not None and cancellation.cancelled:
                    raise wp.Cancelled("the evaluation was cancelled")
                self._update(step)
            stack.pop()
        return wanted

    def failures(self, steps: list[Step]) -> list[Step]:
        """The failed steps among these, or that block them, in file order."""
        found = {step for step in steps if step.error}
        waiting = list(found)
        while waiting:
            sources = {link.source for link in waiting.pop().links or () if link.source.error} - found
            found |= sources
            waiting += sources
        return sorted((step for step in found if step.state == "failed"), key=lambda step: step.node.id)

    def _update(self, step: Step) -> None:
        name, context = step.node.name, step.context
        try:
            step.update()
        finally:
            # Memory and disk may come free with no change that the engine can see.
            cause = step.error.cause if step.error and step.state == "failed" else None
            retry = isinstance(cause, MemoryError) or (isinstance(cause, OSError) and not context._files)
            (self._timed.add if context._reads_time or step.node.keyframes else self._timed.discard)(name)
            (self._watching.add if context._files else self._watching.discard)(name)
            (self._retrying.add if retry else self._retrying.discard)(name)

    def _step(self, name: str) -> Step:
        if name not in self.steps:
            self.steps[name] = Step(self._nodes[name], self._session)
        return self.steps[name]

    def _link(self, step: Step) -> list[Link]:
        links = []
        for input, group in step.node.wires.items():
            for source, output in map(split_address, group):
                links.append(Link(input, self._step(source), output))
                self._consumers.setdefault(source, set()).add(step.node.name)
        step.links = links
        return links

    def _unlink(self, step: Step) -> None:
        for link in step.links or ():
            self._consumers.get(link.source.node.name, set()).discard(step.node.name)
        step.links = None

    def _follow_node(self, name: str) -> None:
        step, node = self.steps[name], self._nodes.get(name)
        if node is step.node:
            return
        if node is None or node.wires != step.node.wires:
            self._unlink(step)
        if node is None or step.adopt(node):
            self._outdate([name])
        if node is None:
            del self.steps[name]
            self._consumers.pop(name, None)
            for names in (self._timed, self._watching, self._retrying):
                names.discard(name)

    def _force(self, names: Iterable[str]) -> None:
        for name in names:
            self.steps[name].must_run = True
            self._outdate([name])

    def _outdate(self, names: Iterable[str]) -> None:
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            step = self.steps[name]
            if not step.outdated:
                step.outdated = True
                waiting += self._consumers.get(name, ())
