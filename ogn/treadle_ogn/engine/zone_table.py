"""An engine's zones, kept level with the graph's edits."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from treadle_ogn.engine.file_cache import FileCacheRun
from treadle_ogn.engine.invalidation import shifts_time
from treadle_ogn.engine.step import Step
from treadle_ogn.engine.step_table import StepTable
from treadle_ogn.engine.time_shift import TimeShiftRun
from treadle_ogn.engine.zones import RepeatRun, SimulationRun, ZoneRun
from treadle_ogn.launching.context import Session
from treadle_ogn.model.expansion import NodeTable
from treadle_ogn.model.records import TIME_SHIFT, VISITING_ROLES, ZONE_ENDS, ZONE_ROLES, Node, same_settings
from treadle_ogn.model.zone_layout import begin_of, lay_out, pair_up


def _only_moved(old: Node | None, new: Node | None) -> bool:
    if old is None or new is None or old.id != new.id or old.definition is not new.definition:
        return False
    return (old.inputs, old.outputs) == (new.inputs, new.outputs) and same_settings(old, new)


class ZoneTable(StepTable):
    def __init__(self, session: Session, table: NodeTable) -> None:
        super().__init__(session, table)
        self._pairs: dict[str, list[str]] = {}
        self._zones: dict[Step, ZoneRun] = {}
        self._shifts: dict[Step, TimeShiftRun] = {}

    def driver(self, step: Step) -> ZoneRun | TimeShiftRun | None:
        """What brings a step of one of `DRIVING_ROLES` up to date."""
        if step.node.role not in VISITING_ROLES:
            return self.zone(step.node)
        if step not in self._shifts:
            kind = TimeShiftRun if step.node.role == TIME_SHIFT else FileCacheRun
            self._shifts[step] = kind(self, step.node.name, self._zones)
        return self._shifts[step]

    def force(self, names: Iterable[str]) -> None:
        super().force(names := list(names))
        if self._shifts:
            self._forget_shifts(names)

    def _forget_shifts(self, names: list[str]) -> None:
        for step in [step for step, shift in self._shifts.items() if not shift.needed.keys().isdisjoint(names)]:
            del self._shifts[step]
            self.outdate([step.node.name])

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

    def drop(self, simulations: list[SimulationRun], first: float = -math.inf) -> None:
        """Forget frames of these simulations, and of those that read them."""
        begins = {each.layout.begin for each in simulations}
        for each in self.simulations() if begins else ():
            if each in simulations or not begins.isdisjoint(each.needed):
                each.drop(-math.inf if shifts_time(each.needed) else first)

    def _looks_outwards(self, zone: ZoneRun) -> bool:
        """Whether wires that a zone does not depend on can decide if it may run, as when it lies in another."""
        others = self._pairs.keys() & zone.needed.keys()
        return bool(zone.layout.error) or any(self._pairs[other][0] not in zone.needed for other in others)

    def _follow_zones(self, before: Mapping[str, Node | None]) -> None:
        nodes, old_pairs = self.table.nodes, self._pairs
        if self._shifts:
            self._forget_shifts([name for name, old in before.items() if not _only_moved(old, nodes.get(name))])
        if any(node and node.role in ZONE_ROLES for name in before for node in (before[name], nodes.get(name))):
            self._pairs = pair_up(self.table.zone_ends, nodes)
        for begin, zone in list(self._zones.items()):
            name = begin.node.name
            if self.steps.get(name) is not begin or begin.node.role != f"{zone.layout.kind}Begin":
                self.cache.drop(self._zones.pop(begin), -math.inf)
                self.session.zone_steps.pop(zone.layout.begin, None)
            elif old_pairs != self._pairs or self._looks_outwards(zone) or not zone.needed.keys().isdisjoint(before):
                zone.adopt(*lay_out(name, nodes, self._pairs))
        if old_pairs != self._pairs or any(zone.layout.error for zone in self._zones.values()):
            self.force([name for name in self.table.zone_ends if name in self.steps and self.steps[name].error])
