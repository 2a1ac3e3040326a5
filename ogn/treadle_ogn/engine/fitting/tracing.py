"""Evaluating the nodes that a varied input reaches, a frame at a time. The engine's own plan gives all the others."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import treadle as wp
from treadle.hosting import Cancellation
from treadle_ogn.base.errors import GraphError
from treadle_ogn.engine.fitting.cells import Cell, Key, Result, real_parts
from treadle_ogn.engine.fitting.nodes import TracedStep
from treadle_ogn.engine.plan import Plan
from treadle_ogn.engine.step import node_error
from treadle_ogn.engine.zones import ZoneRun
from treadle_ogn.launching.runners import unpaired_end
from treadle_ogn.model.keyframes import value_at
from treadle_ogn.model.records import ZONE_ENDS, ZONE_ROLES, Node, split_address
from treadle_ogn.model.zone_layout import upstream
from treadle_ogn.values.wire_values import conform, from_node, from_stored


class State(NamedTuple):
    """What a zone carries from step to step."""

    values: dict[str, Any]
    cells: dict[Key, Cell]
    steps: int = 0

    def detached(self) -> State:
        """With new cells that remember nothing of how it came about."""
        return self._replace(cells={key: Cell(cell.inputs) for key, cell in self.cells.items()})


States = dict[str, State]
"""Each simulation's state after one frame, by the name of its beginning."""


class Tracer:
    def __init__(
        self, plan: Plan, target: str, varied: Mapping[str, Mapping[Key, Cell]], cancellation: Cancellation | None
    ) -> None:
        self._plan, self._session, self._varied, self._cancellation = plan, plan.session, varied, cancellation
        self._nodes, self._zones = self._needed(target)
        self._order = {name: at for at, name in enumerate(self._sorted())}
        self._active = self._reached()
        zones = [zone for name, zone in self._zones.items() if name == zone.layout.begin and name in self._active]
        simulations = [zone for zone in zones if zone.layout.kind == "simulation"]
        self.simulations = sorted(simulations, key=lambda zone: self._order[zone.steps[-1].node.name])
        self.steps: dict[str, TracedStep] = {}
        self._constants: dict[str, tuple[object, Result]] = {}
        self._schedules: dict[tuple[str, ...], list[str]] = {}
        self._driven: dict[str, Result] = {}
        """What the beginning of each zone showed at its latest step."""
        self._open: frozenset[str] = frozenset()
        self._ends: dict[str, dict[int, Result]] = {}
        self._repeated: dict[str, tuple[object, Result]] = {}

    def advance(self, before: States | None, frame: int) -> States:
        """The states after a frame. With none before it, it is the first."""
        after: States = {}
        for zone in self.simulations:
            begin, end = zone.begin.node, zone.steps[-1].node
            self._plan.set_time(float(frame))
            count = self._count(zone)
            if before is None or zone.idle:
                state = before[begin.name] if before else self._read(begin, _state_ports(begin))
                self._drive_step(begin, state, count, 0)
            else:
                state = before[begin.name]
                for substep in range(count):
                    self._plan.set_time(frame - 1 + (substep + 1) / count)
                    self._drive_step(begin, state, count, substep)
                    state = self._step(zone, state)
            after[begin.name] = state
            shown = {frame - 1: before[begin.name], frame: state} if before else {frame: state}
            self._ends[end.name] = {at: Result(end, each.values, each.cells) for at, each in shown.items()}
        return after

    def evaluate(self, name: str, frame: float) -> Result:
        """A node's outputs, within the frame last advanced to."""
        self._plan.set_time(frame)
        return self._results((name,))[name]

    def _needed(self, target: str) -> tuple[dict[str, Node], dict[str, ZoneRun]]:
        """All that the target depends on, with the whole of each zone; and the zones by their beginnings and ends."""
        table, names = self._plan.table.nodes, {target}
        while True:
            nodes, zones = upstream(names, table), {}
            for name, node in nodes.items():
                if node.role in ZONE_ROLES:
                    if (zone := self._plan.zone(node)) is None:
                        raise node_error(name, unpaired_end(node))
                    if error := zone.layout.error:
                        raise node_error(error.node or name, error)
                    zones[name] = zone
            ends = {zone.layout.end for zone in zones.values() if zone.layout.end} - nodes.keys()
            if not ends:
                return nodes, zones
            names |= ends

    def _sorted(self) -> Iterable[str]:
        return TopologicalSorter({name: node.sources() for name, node in self._nodes.items()}).static_order()

    def _reached(self) -> set[str]:
        users: dict[str, list[str]] = {name: [zone.layout.begin] for name, zone in self._zones.items()}
        for name, node in self._nodes.items():
            for source in node.sources():
                users.setdefault(source, []).append(name)
        found, waiting = set(), [name for name in self._varied if name in self._nodes]
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += users.get(name, ())
        return found

    def _schedule(self, names: tuple[str, ...]) -> list[str]:
        """These nodes and their sources in order, going no further than a zone, which sees to its own."""
        if names not in self._schedules:
            found, waiting = set(), list(names)
            while waiting:
                if (name := waiting.pop()) not in found:
                    found.add(name)
                    if name in self._active and name not in self._zones:
                        waiting += self._nodes[name].sources()
            self._schedules[names] = sorted(found, key=self._order.__getitem__)
        return self._schedules[names]

    def _results(self, names: tuple[str, ...]) -> dict[str, Result]:
        results: dict[str, Result] = {}
        for name in self._schedule(names):
            if self._cancellation is not None and self._cancellation.cancelled:
                raise wp.Cancelled("the evaluation was cancelled")
            if name not in self._active:
                results[name] = self._constant(name)
            elif name in self._zones:
                results[name] = self._zone_result(name)
            else:
                if name not in self.steps:
                    self.steps[name] = TracedStep(self._nodes[name], self._session, self._varied.get(name, {}))
                results[name] = self.steps[name].result(results)
        return results

    def _constant(self, name: str) -> Result:
        (step,) = self._plan.pull([name], self._cancellation)
        if step.error:
            raise step.error.with_traceback(None)
        if name not in self._constants or self._constants[name][0] != step.stamps:
            self._constants[name] = step.stamps, Result(step.node, step.values, {})
        return self._constants[name][1]

    def _zone_result(self, name: str) -> Result:
        zone, is_end = self._zones[name], self._nodes[name].role in ZONE_ENDS
        if zone.layout.kind == "simulation":
            frame = max(math.floor(self._session.frame), self._session.start)
            return self._ends[name][frame] if is_end else self._driven[name]
        if zone.layout.begin not in self._open:
            result = self._repeat(zone)
            if is_end:
                return result
        return self._driven[name]

    def _repeat(self, zone: ZoneRun) -> Result:
        begin, members = zone.begin.node, zone.layout.nodes
        outside = tuple(sorted({source for name in members for source in self._nodes[name].sources()} - members))
        results = self._results(outside)
        seen = [self._session.frame, *(results[name] for name in outside)]
        if begin.name not in self._repeated or self._repeated[begin.name][0] != seen:
            state = self._read(begin, _state_ports(begin))
            self._drive(begin, state, iteration=0)
            for index in range(0 if zone.idle else self._count(zone)):
                self._drive(begin, state, iteration=index)
                state = self._step(zone, state)
            self._repeated[begin.name] = seen, Result(zone.steps[-1].node, state.values, state.cells)
        return self._repeated[begin.name][1]

    def _step(self, zone: ZoneRun, state: State) -> State:
        opened, self._open = self._open, self._open | {zone.layout.begin}
        try:
            return self._read(zone.steps[-1].node, _state_ports(zone.begin.node), state)
        finally:
            self._open = opened

    def _count(self, zone: ZoneRun) -> int:
        node, port = zone.begin.node, zone.count_port
        count: int = self._read(node, [port]).values[port]
        try:
            node.inputs[port].check(count)
        except GraphError as error:
            error.key = f"inputs.{port}"
            raise node_error(node.name, error) from None
        return count

    def _drive(self, begin: Node, state: State, **counters: Any) -> None:
        self._driven[begin.name] = Result(begin, {"zone": None, **state.values, **counters}, state.cells)

    def _drive_step(self, begin: Node, state: State, count: int, substep: int) -> None:
        frame, fps = self._session.frame, self._session.fps
        seconds = {"deltaSeconds": 1.0 / (fps * count), "time": frame / fps}
        self._drive(begin, state, **seconds, frame=frame, substep=substep, step=state.steps)

    def _read(self, node: Node, ports: list[str], earlier: State | None = None) -> State:
        """Inputs of a zone's beginning or end, by the rules of the engine's own zones."""
        wires = {name: split_address(node.wires[name][0]) for name in ports if name in node.wires}
        results = self._results(tuple(source for source, _ in wires.values()))
        values: dict[str, Any] = {}
        cells = dict(self._varied.get(node.name, {}))
        for name in ports:
            port = node.inputs[name]
            try:
                if name in wires:
                    source, output = wires[name]
                    if output in results[source].values:
                        values[name] = conform(results[source].values[output], port.type)
                        cells |= results[source].cells_as(output, name)
                    elif earlier is None:
                        raise GraphError(f"'{source}' did not run, because an execution wire did not fire")
                elif name in node.keyframes:
                    values[name] = value_at(node.keyframes[name], self._session.frame)
                elif earlier is None or name in node.values:
                    values[name] = from_node(from_stored(node.values.get(name, port.default), port), port)
            except GraphError as error:
                error.key = f"inputs.{name}"
                raise node_error(node.name, error) from None
        if earlier:
            cells = {key: cell for key, cell in cells.items() if key[0] in values}
            cells |= {key: cell for key, cell in earlier.cells.items() if key[0] not in values}
            values = earlier.values | values
        real = {key: cells[key] for key, _ in real_parts(values) if key in cells}
        return State(values, real, earlier.steps + 1 if earlier else 0)


def _state_ports(begin: Node) -> list[str]:
    return ["geometry", *(port.name for port in begin.user_inputs)]
