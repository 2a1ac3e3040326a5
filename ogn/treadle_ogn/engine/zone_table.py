"""An engine's zones, kept level with the graph's edits."""

from __future__ import annotations

import math
from collections.abc import Mapping

from treadle_ogn.engine.step import Step
from treadle_ogn.engine.step_table import StepTable
from treadle_ogn.engine.zones import RepeatRun, SimulationRun, ZoneRun
from treadle_ogn.launching.context import Session
from treadle_ogn.model.expansion import NodeTable
from treadle_ogn.model.records import ZONE_ENDS, ZONE_ROLES, Node
from treadle_ogn.model.zone_layout import begin_of, lay_out, pair_up


class ZoneTable(StepTable):
    def __init__(self, session: Session, table: NodeTable) -> None:
        super().__init__(session, table)
        self._pairs: dict[str, list[str]] = {}
        self._zones: dict[Step, ZoneRun] = {}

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
                each.drop(first)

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
                self.session.zone_steps.pop(zone.layout.begin, None)
            elif old_pairs != self._pairs or self._looks_outwards(zone) or not zone.needed.keys().isdisjoint(before):
                zone.adopt(*lay_out(name, nodes, self._pairs))
        if old_pairs != self._pairs or any(zone.layout.error for zone in self._zones.values()):
            self.force([name for name in self.table.zone_ends if name in self.steps and self.steps[name].error])
