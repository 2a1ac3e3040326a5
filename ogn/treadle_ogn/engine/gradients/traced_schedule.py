"""A schedule of the nodes that a varied input reaches. It borrows all other results from the engine's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from treadle.hosting import Cancellation
from treadle_ogn.base.errors import NodeError
from treadle_ogn.engine.frame_cache import FrameState
from treadle_ogn.engine.gradients.cells import Cell, Key, cells_as, real_parts
from treadle_ogn.engine.gradients.traced_step import CELLS, TracedStep, cells_of
from treadle_ogn.engine.schedule import Schedule
from treadle_ogn.engine.step import Step
from treadle_ogn.engine.zones import SimulationRun
from treadle_ogn.launching.context import Session
from treadle_ogn.model.records import VISITING_ROLES, Node, split_address
from treadle_ogn.model.zone_layout import upstream

States = dict[SimulationRun, FrameState]
"""Each simulation's state after one frame."""


class _BorrowedStep(Step):
    def __init__(self, node: Node, session: Session, pull: Callable[[str], Step]) -> None:
        super().__init__(node, session)
        self.bounds_zone, self.links, self._pull = False, (), pull
        self.has_news = False
        self._borrowed: dict[str, int] = {}

    @property
    def is_stale(self) -> bool:
        return False

    def update(self) -> None:
        step = self._pull(self.node.name)
        if step.stamps != self._borrowed:
            self._borrowed = step.stamps
            self._stamp(step.values, {})
            self.queries = {}  # A recorded launch still needs its mesh as it was.
        self.values, self.error, self.state = step.values, step.error, step.state
        self.outdated = self.must_run = False


class TracedSchedule(Schedule):
    """Its zones are the engine's own kind, and carry cells in their states."""

    def __init__(
        self, main: Schedule, target: str, varied: Mapping[str, Mapping[Key, Cell]], cancellation: Cancellation | None
    ) -> None:
        super().__init__(main.session, main.table)
        self._main, self._varied, self._cancellation, self._pairs = main, varied, cancellation, main._pairs
        self.cache.budget = 0
        self._reached = self._find_reached(target)
        zones = [self.zone(self.table.nodes[name]) for name in sorted(self._reached & self._pairs.keys())]
        self.traced = [zone for zone in zones if isinstance(zone, SimulationRun)]

    def advance(self, before: States | None, frame: int) -> States:
        """The states after a frame. With none before it, it is the first."""
        self.set_time(float(frame))
        for simulation in self.traced:
            simulation.drop()
            if before:
                simulation.keep(before[simulation])
        for simulation in self.traced:
            self.evaluate(simulation.steps[-1].node.name, frame)
        return {simulation: state for simulation in self.traced if (state := simulation.state_at(frame))}

    def evaluate(self, name: str, frame: float) -> Mapping[str, Any]:
        """A node's values and their cells, within the frame last advanced to."""
        self.set_time(float(frame))
        (step,) = self.pull([name], self._cancellation)
        if step.error:
            raise step.error.with_traceback(None)
        return step.values

    def stopping(self, inputs: int) -> list[str]:
        """The nodes that these varied inputs came into, and left in no real output."""
        steps = sorted(self.steps.values(), key=lambda step: step.node.id)
        return [step.node.name for step in steps if isinstance(step, TracedStep) and step.stops & inputs]

    def set_time(self, frame: float) -> None:
        if frame != self.session.frame:
            self._main.set_time(frame)
            self.outdate(self.timed)

    def next_state(self, node: Node, read: dict[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
        cells = dict(self._varied.get(node.name, {}))
        for name in read.keys() & node.wires.keys():
            source, output = split_address(node.wires[name][0])
            cells |= cells_as(cells_of(self.steps[source].values), output, name)
        kept = {key: cell for key, cell in cells_of(earlier).items() if key[0] not in read}
        return {**earlier, **read, CELLS: kept | {key: cells[key] for key, _ in real_parts(read) if key in cells}}

    def _new_step(self, node: Node) -> Step:
        if node.name in self._reached:
            if node.role in VISITING_ROLES:
                raise NodeError("no gradient passes through a Time Shift or a File Cache", node=node.name)
            return TracedStep(node, self.session, self._varied.get(node.name, {}))
        self.timed.add(node.name)
        return _BorrowedStep(node, self.session, lambda name: self._main.pull([name], self._cancellation)[0])

    def _find_reached(self, target: str) -> set[str]:
        """Of all that the target depends on, with the whole of each zone, what a varied input reaches."""
        names = {target}
        while True:
            nodes = upstream(names, self.table.nodes)
            ends = {end for begin in nodes.keys() & self._pairs.keys() for end in self._pairs[begin]} - nodes.keys()
            if not ends:
                break
            names |= ends
        users = {end: [begin] for begin in nodes.keys() & self._pairs.keys() for end in self._pairs[begin]}
        for name, node in nodes.items():
            for source in node.sources():
                users.setdefault(source, []).append(name)
        found, waiting = set(), [name for name in self._varied if name in nodes]
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += users.get(name, ())
        return found


def detached(state: FrameState) -> FrameState:
    """With new cells that remember nothing of how it came about."""
    cells = {key: Cell(cell.inputs) for key, cell in cells_of(state.values).items()}
    return state._replace(values={**state.values, CELLS: cells})
