"""The steps of an engine and the links between them, kept level with a graph at a cost linear in what changed."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import treadle as wp
from treadle.hosting import Cancellation
from treadle.memory.devices import abandon_work, has_found_gpus
from treadle_ogn.base.errors import NodeError
from treadle_ogn.engine.frame_cache import FrameCache
from treadle_ogn.engine.step import Link, Step, node_error
from treadle_ogn.engine.writers import Writers
from treadle_ogn.engine.zones import RepeatRun, SimulationRun, Work, ZoneRun
from treadle_ogn.launching.context import Session
from treadle_ogn.launching.gpu_work import LateFault
from treadle_ogn.model.document import Document
from treadle_ogn.model.expansion import INPUT_ROLES, NodeTable
from treadle_ogn.model.records import ZONE_ENDS, ZONE_ROLES, Node, exposed_name, split_address
from treadle_ogn.model.wiring import with_sources_renamed
from treadle_ogn.model.zone_layout import begin_of, lay_out, pair_up


class Plan:
    """A step is made when it is first needed, and linked again only when its wires change."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.table = NodeTable()
        self.steps: dict[str, Step] = {}
        self.cache = FrameCache()
        self.timed: set[str] = set()
        self.watching: set[str] = set()
        self.writers = Writers(self)
        session.file_rules.nodes = self.table.nodes
        self._retrying: set[str] = set()
        self._place: object = None
        self._consumers: dict[str, set[str]] = {}
        self._pairs: dict[str, list[str]] = {}
        self._zones: dict[Step, ZoneRun] = {}

    # Following changes

    def follow(self, graph: Document, trust: bool) -> None:
        """Outdate whatever the graph's edits since the last call have touched."""
        session, timeline = self.session, graph._timeline
        session.registry = graph.registry
        if before := self.table.follow(graph):
            self._follow_renames(before)
            session.file_rules.follow_edit()
            changed = [name for name in before.keys() & self.steps.keys() if self._follow_node(name)]
            self._follow_zones(before)
            self.writers.follow_change(changed)
        if trust != session.trust:
            session.trust = trust
            self.force(self.steps)
            self.drop(self.simulations())
        if (place := graph._path or graph._folder or os.getcwd()) is not self._place and place != self._place:
            self._place, folder, session.folder = place, session.folder, graph.folder
            session.file_rules.graph_file = graph._path
            if folder != session.folder:
                self.force([name for name, step in self.steps.items() if step.context._uses_folder])
                self.drop([each for each in self.simulations() if each.files])
                session.files_read.clear()
                session.file_rules.follow_folder()
        if timeline.fps != session.fps or timeline.start != session.start:
            session.fps, session.start = timeline.fps, timeline.start
            self.outdate(self.timed)
            self.drop(self.simulations())
            self.writers.follow_change(self.steps)

    def set_time(self, frame: float) -> None:
        if frame != self.session.frame:
            self.session.frame = frame
            self.outdate(self.timed)

    def check_files(self) -> bool:
        """Outdate the steps and frames whose files have changed. Returns whether there were any."""
        stale = [
            name for name in self.watching if any(stamp.changed() for stamp in self.steps[name].context._files.values())
        ]
        self.watching.difference_update(stale)
        self.force(stale)
        for simulation in self.simulations() if self._zones else ():
            if frames := [frame for stamp, frame in simulation.files.values() if stamp.changed()]:
                self.drop([simulation], min(frames))
                stale.append(simulation.layout.begin)
        if self.writers.files:
            if stale:
                self.writers.follow_change(stale)
            return self.writers.check_files() or bool(stale)
        return bool(stale)

    def follow_supply(self, exposed: str, first: float) -> None:
        """Outdate what reads a host's value, from a frame on."""
        names = [name for name in self.table.exposed if exposed_name(self.table.nodes[name]) == exposed]
        self.force(names)
        first = -math.inf if first <= self.session.start else first
        self.drop([each for each in self.simulations() if not each.needed.keys().isdisjoint(names)], first)

    def force(self, names: Iterable[str]) -> None:
        """Make steps run again."""
        for name in self.steps.keys() & names:
            self.steps[name].must_run = True
            self.outdate([name])

    def outdate(self, names: Iterable[str]) -> None:
        waiting, steps, consumers = list(names), self.steps, self._consumers
        while waiting:
            name = waiting.pop()
            if (step := steps.get(name)) and not step.outdated:
                step.outdated = True
                if name in consumers:
                    waiting += consumers[name]

    # Evaluating

    def pull(
        self, names: list[str], cancellation: Cancellation | None, then: Callable[[Step], None] | None = None
    ) -> list[Step]:
        """Bring these nodes up to date, sources first.

        `then` may queue launches of its own, as the last of the nodes. After a fault it is called again.
        """
        work = self.session.gpu_work
        if has_found_gpus() and not work.waits_for_each_node:
            wp.synchronize()  # A fault of the caller's own launches is no node's.
        try:
            wanted = self._pull(names, cancellation)
            if then:
                self._go_on_from(wanted[-1], then)
            self.session.queue.flush()
            work.confirm()
            return wanted
        except LateFault:
            self._distrust_queued_work()
        except BaseException:
            self._distrust_queued_work()
            raise
        waited, work.waits_for_each_node = work.waits_for_each_node, True
        try:
            return self.pull(names, cancellation, then)
        finally:
            work.waits_for_each_node = waited

    def _go_on_from(self, step: Step, then: Callable[[Step], None]) -> None:
        queue, work = self.session.queue, self.session.gpu_work
        if work.steps:  # Reading from a GPU would raise a fault that is some node's.
            queue.flush()
            work.confirm()
        queue.running = step
        try:
            then(step)
        finally:
            queue.running = None

    def _distrust_queued_work(self) -> None:
        work = self.session.gpu_work
        self.force([step.node.name for step in self.session.queue.abandon()])
        for step in work.steps:
            for link in step.links or ():
                link.source.queries.clear()
        self.force([step.node.name for step in work.steps])
        for simulation, frame in work.frames.items():
            self.drop([simulation], frame)
        work.forget()
        abandon_work()

    def _pull(self, names: list[str], cancellation: Cancellation | None) -> list[Step]:
        if self._retrying:
            for simulation in self.simulations():
                if simulation.failure and simulation.failure[1].node in self._retrying:
                    self.drop([simulation], simulation.failure[0])
            self.force(self._retrying)
        wanted = [self.step(name) for name in names]
        stack: list[Step | Work[None]] = []
        try:
            # A simulation visits other frames, which can outdate steps that were done before it.
            while outdated := [step for step in wanted if step.outdated]:
                stack += reversed(outdated)
                self._work_off(stack, cancellation)
        finally:
            for entry in reversed(stack):
                if not isinstance(entry, Step):
                    entry.close()
        return wanted

    def failures(self, steps: list[Step]) -> list[NodeError]:
        """The errors of the failed nodes among these, or that block them, in file order."""
        found = {step for step in steps if step.error}
        waiting, errors = list(found), {}
        while waiting:
            step = waiting.pop()
            assert step.error
            if step.state == "failed" or step.node.role in ZONE_ROLES:
                errors[step.error.node or ""] = step.error
            else:
                sources = {link.source for link in step.links or () if link.source.error} - found
                found |= sources
                waiting += sources
        nodes = self.table.nodes
        return [errors[name] for name in sorted(errors, key=lambda name: nodes[name].id if name in nodes else 0)]

    def fail_until_next_pull(self, step: Step, error: Exception) -> NodeError:
        """Fail a step that has run: there is no room for an array that fusion left out, or its file is unwritable."""
        step.stop(failure := node_error(step.node.name, error))
        self._retrying.add(step.node.name)
        return failure

    def step(self, name: str) -> Step:
        if name not in self.steps:
            self.steps[name] = Step(self.table.nodes[name], self.session)
        return self.steps[name]

    def zone(self, node: Node) -> ZoneRun | None:
        """The zone that a node begins or ends; None for an end that is not wired to a beginning."""
        name = begin_of(node, self.table.nodes) if node.role in ZONE_ENDS else node.name
        if name is None:
            return None
        if (begin := self.step(name)) not in self._zones:
            layout, needed = lay_out(name, self.table.nodes, self._pairs)
            self._zones[begin] = (SimulationRun if layout.kind == "simulation" else RepeatRun)(self, layout, needed)
        return self._zones[begin]

    def simulations(self) -> list[SimulationRun]:
        """The simulations that have been asked for."""
        return [zone for zone in self._zones.values() if isinstance(zone, SimulationRun)]

    def link_zone(self, begin: Step, end: Step | None) -> None:
        """Link a repeat zone. Its beginning shows the last iteration, so it is outdated whenever its end is."""
        for step in (begin, end):
            if step:
                if step.links is None:
                    self._link(step)
                (self.timed.add if step.node.keyframes else self.timed.discard)(step.node.name)
        if end:
            self._consumers.setdefault(end.node.name, set()).add(begin.node.name)

    def _work_off(self, stack: list[Step | Work[None]], cancellation: Cancellation | None) -> None:
        while stack:
            step = stack[-1]
            if cancellation is not None and cancellation.cancelled:
                raise wp.Cancelled("the evaluation was cancelled")
            if not isinstance(step, Step):
                if (waiting := next(step, None)) is None:
                    stack.pop()
                else:
                    stack += reversed(waiting)
            elif not step.outdated:
                stack.pop()
            elif step.bounds_zone and (zone := self.zone(step.node)):
                if zone.driving:
                    step.outdated = False
                else:
                    stack.append(zone.work(step))
            else:
                for _, source, _ in (self._link(step) if step.links is None else step.links)[::-1]:
                    if source.outdated:
                        stack.append(source)
                if stack[-1] is step:
                    if not step.repeat():
                        self._update(step)
                    stack.pop()

    def _update(self, step: Step) -> None:
        name, context, queue = step.node.name, step.context, self.session.queue
        queue.running, runs = step, step.runs
        try:
            step.update()
        finally:
            queue.running = None
            if context._reads_time or step.node.keyframes:
                self.timed.add(name)
            elif name in self.timed:
                self.timed.remove(name)
            if context._files or self.watching:
                (self.watching.add if context._files else self.watching.discard)(name)
            if context._written and step.runs != runs:
                self.writers.note_run(step)
            if step.error or self._retrying:
                # Memory and disk may come free with no change that the engine can see.
                cause = step.error.cause if step.error and step.state == "failed" else None
                retry = isinstance(cause, MemoryError) or (isinstance(cause, OSError) and not context._files)
                retry = retry or (cause is not None and step in self.writers.files)
                (self._retrying.add if retry else self._retrying.discard)(name)

    def _link(self, step: Step) -> Sequence[Link]:
        links = []
        for input, group in step.node.wires.items():
            for source, output in map(split_address, group):
                links.append(Link(input, self.step(source), sys.intern(output)))
                self._consumers.setdefault(source, set()).add(step.node.name)
        step.links = tuple(links)
        return step.links

    def _unlink(self, step: Step) -> None:
        for source in step.node.sources() if step.links else ():
            self._consumers.get(source, set()).discard(step.node.name)
        step.links = None

    def drop(self, simulations: list[SimulationRun], first: float = -math.inf) -> None:
        """Forget frames of these simulations, and of those that read them."""
        begins = {each.layout.begin for each in simulations}
        for each in self.simulations() if begins else ():
            if each in simulations or not begins.isdisjoint(each.needed):
                each.drop(first)

    def _follow_node(self, name: str) -> bool:
        """Returns whether the edit could change its results."""
        step, node = self.steps[name], self.table.nodes.get(name)
        if node is step.node:
            return False
        if node is None or node.wires != step.node.wires or node.role != step.node.role:
            self._unlink(step)
        if is_changed := node is None or step.adopt(node):
            self.outdate([name])
            self.session.file_rules.forget(step.context)
        if node is None:
            self.writers.remove(step)
            del self.steps[name]
            step.is_removed = True
            self._consumers.pop(name, None)
            for names in (self.timed, self.watching, self._retrying):
                names.discard(name)
        return is_changed

    def _follow_renames(self, before: Mapping[str, Node | None]) -> None:
        """Carry steps over to their nodes' new names, so that nothing reruns."""
        nodes = self.table.nodes
        gone = {old.id: name for name, old in before.items() if old and name not in nodes and "/" not in name}
        added = [name for name, old in before.items() if gone and old is None and name in nodes and "/" not in name]
        names = {gone[nodes[name].id]: name for name in added if nodes[name].id in gone}
        for old, new in list(names.items()):
            names |= {old + path[len(new) :]: path for path in self.table.inside(new)}
        if not names:
            return
        for name in before.keys() & self.steps.keys():
            step = self.steps.pop(name)
            step.node = replace(with_sources_renamed(step.node, names), name=names.get(name, name))
            self.steps[step.node.name] = step
        self._consumers = {
            names.get(name, name): {names.get(user, user) for user in users} for name, users in self._consumers.items()
        }
        for group in (self.timed, self.watching, self._retrying):
            moved = group & names.keys()
            group -= moved
            group |= {names[name] for name in moved}
        # An error names its node, and a host knows an input by its name.
        renamed = [self.steps[name] for name in names.values() if name in self.steps]
        self.force([step.node.name for step in renamed if step.error or step.node.role in INPUT_ROLES])

    def _looks_outwards(self, zone: ZoneRun) -> bool:
        """Whether wires that a zone does not depend on can decide if it may run, as when it lies in another."""
        others = self._pairs.keys() & zone.needed.keys()
        return bool(zone.layout.error) or any(self._pairs[other][0] not in zone.needed for other in others)

    def _follow_zones(self, before: Mapping[str, Node | None]) -> None:
        nodes, old_pairs = self.table.nodes, self._pairs
        if any(node and node.role in ZONE_ROLES for name in before for node in (before[name], nodes.get(name))):
            self._pairs = pair_up(self.table.zone_ends, nodes)
        for begin, zone in list(self._zones.items()):
            name = begin.node.name
            if self.steps.get(name) is not begin or begin.node.role != f"{zone.layout.kind}Begin":
                self.cache.drop(self._zones.pop(begin), -math.inf)
            elif old_pairs != self._pairs or self._looks_outwards(zone) or not zone.needed.keys().isdisjoint(before):
                zone.adopt(*lay_out(name, nodes, self._pairs))
        if old_pairs != self._pairs or any(zone.layout.error for zone in self._zones.values()):
            self.force([name for name in self.table.zone_ends if name in self.steps and self.steps[name].error])
