"""Running a Time Shift, which visits another frame as a simulation does.

Its step is linked to no source, since they are outdated again when it returns. `ZoneTable` tells it of changes.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path

from treadle_ogn.base.errors import GraphError, NodeError
from treadle_ogn.base.file_watch import FileStamp
from treadle_ogn.engine.failures import node_error
from treadle_ogn.engine.invalidation import shifts_time
from treadle_ogn.engine.step import Step
from treadle_ogn.engine.step_table import StepTable
from treadle_ogn.engine.zones import Reader, SimulationRun, Stopped, Values, Work, ZoneRun
from treadle_ogn.model.records import ZONE_ENDS, Node
from treadle_ogn.model.zone_layout import begin_of, upstream


class TimeShiftRun:
    driving = False
    settings: tuple[str, ...] = ("frame", "offset", "hold", "clamp")

    def __init__(self, schedule: StepTable, name: str, zones: Mapping[Step, ZoneRun]) -> None:
        self._schedule, self._zones, self.needed = schedule, zones, upstream([name], schedule.table.nodes)
        self._settings = Reader(schedule, name, self.settings)
        self._geometry = Reader(schedule, name, ("geometry",))
        self._held: tuple[float, Values | NodeError] | None = None
        """The last frame visited. Two of these nodes outdate each other, so each must then finish without a visit."""

    def work(self, step: Step) -> Work[None]:
        self._schedule.timed.add(step.node.name)
        try:
            settings = yield from self._settings.read()
            frame = self._frame(step.node, settings)
        except Stopped as stop:
            return step.stop(stop.error)
        if self._held is None or self._held[0] != frame:
            self._held = frame, (yield from self._result(step, frame, settings))
        if isinstance(result := self._held[1], NodeError):
            files = step.context._files
            step.stop(result)
            step.context._files = files
        else:
            step.show(result)

    def _frame(self, node: Node, settings: Values) -> float:
        session, ended = self._schedule.session, {begin_of(each, self.needed) for each in self.needed.values()}
        if node.bypass:
            return session.frame
        for name, each in self.needed.items():
            if each.role in ZONE_ENDS.values() and name not in ended:
                error = GraphError(f"this node cannot read from inside the zone of '{name}'", hint="read its end")
                raise Stopped(node_error(node.name, error))
        frame = self._wanted_frame(settings)
        if not math.isfinite(frame):
            raise Stopped(node_error(node.name, GraphError(f"there is no frame {frame}")))
        return frame

    def _wanted_frame(self, settings: Values) -> float:
        session = self._schedule.session
        frame = float(settings["frame"] if settings["hold"] else session.frame + settings["offset"])
        return max(frame, float(session.start)) if settings["clamp"] else frame

    def _result(self, step: Step, frame: float, settings: Values) -> Work[Values | NodeError]:
        return self._visit(step, frame)

    def _visit(self, step: Step, frame: float) -> Work[Values | NodeError]:
        schedule, now = self._schedule, self._schedule.session.frame
        try:
            schedule.set_time(frame)
            return (yield from self._geometry.read())
        except Stopped as stop:
            return stop.error
        finally:
            self._watch(step, self._files_read(frame))
            schedule.set_time(now)

    def _files_read(self, frame: float) -> dict[Path, FileStamp]:
        """Those that were read at the other frame, which their readers forget at the next."""
        schedule, files = self._schedule, dict[Path, FileStamp]()
        for name in schedule.watching & self.needed.keys():
            if not schedule.steps[name].outdated:
                files |= schedule.steps[name].context._files
        last = math.inf if shifts_time(self.needed) else max(frame, schedule.session.start)
        for zone in self._zones.values():
            if isinstance(zone, SimulationRun) and zone.layout.begin in self.needed:
                files |= {path: stamp for path, (stamp, first) in zone.files.items() if first <= last}
        return files

    def _watch(self, step: Step, files: dict[Path, FileStamp]) -> None:
        step.context._files = files
        (self._schedule.watching.add if files else self._schedule.watching.discard)(step.node.name)
