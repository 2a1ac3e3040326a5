"""The steps that write files. They run again if a file has gone, and some gather many frames in one file."""

from __future__ import annotations

import math
import os
from collections.abc import Collection

import treadle as wp
from treadle_ogn.base.errors import NodeError
from treadle_ogn.engine.fingerprints import fingerprint
from treadle_ogn.engine.step import Step
from treadle_ogn.engine.zone_table import ZoneTable
from treadle_ogn.launching.provenance import Provenance
from treadle_ogn.model.expansion import INPUT_ROLES
from treadle_ogn.model.records import Node, exposed_name
from treadle_ogn.model.zone_layout import upstream


class Writers:
    def __init__(self, schedule: ZoneTable) -> None:
        self._schedule, self.files, self.unfinished = schedule, schedule.written, schedule.unfinished

    def note_run(self, step: Step) -> None:
        self.files[step] = [file for file in step.context._written if os.path.exists(file)]
        if step.context._gathered:
            self._note_provenance(step)
        if step.error:
            return
        readers = self._schedule.session.file_rules.reading_back(step.node.name)
        self._schedule.force(readers)  # The path on their wire is the same, but not what is in the file.
        if step.context._gathered:
            self.unfinished[step] = None
            if readers:
                self._finish(step)

    def remove(self, step: Step) -> None:
        self._schedule.session.file_rules.release(step.node.name)
        self.files.pop(step, None)
        self.unfinished.pop(step, None)

    def finish(self) -> list[NodeError]:
        """Write the files that gather frames. A node whose file cannot be written fails."""
        return [error for step in list(self.unfinished) if (error := self._finish(step))]

    def check_files(self) -> bool:
        """Outdate what wrote a file that has gone. Of a simulation's files, those of the present frame count."""
        schedule, frame = self._schedule, math.floor(self._schedule.session.frame)
        lost = [step for step, files in self.files.items() if not all(map(os.path.exists, files))]
        self.files |= {step: [] for step in lost}
        for simulation in schedule.simulations():
            for file, step in simulation.written.get(frame, {}).items():
                if not (step in self.unfinished or step.error or os.path.exists(file)):
                    schedule.drop([simulation], frame)
                    lost.append(step)
                    break
        schedule.force([step.node.name for step in lost])
        return bool(lost)

    def follow_change(self, changed: Collection[str]) -> None:
        """Let go of the files and gathered frames that depend on these nodes, so that no file holds two versions."""
        schedule = self._schedule
        for step in list(self.files) if changed else ():
            name = step.node.name
            if self._sources(name).keys().isdisjoint(changed):
                continue
            schedule.session.file_rules.release(name)
            if step.context._gathered:
                step.context._gathered = step.context._provenance = None
                self.unfinished.pop(step, None)
                schedule.force([name])
                schedule.drop([each for each in schedule.simulations() if name in each.needed])

    def _sources(self, name: str) -> dict[str, Node]:
        """A node and all that it depends on. Inside a simulation, that is also what comes after it."""
        needed = upstream([name], self._schedule.table.nodes)
        for simulation in [each for each in self._schedule.simulations() if each.layout.begin in needed]:
            needed |= simulation.needed
        return needed

    def _note_provenance(self, step: Step) -> None:
        session, context, name = self._schedule.session, step.context, step.node.name
        sources = self._sources(name)
        if context._provenance is None:
            ends = sorted(sources.keys() & self._schedule.table.zone_ends)
            digest = fingerprint([name, *ends], self._schedule.table.nodes, (), session)
            context._provenance = Provenance(digest, session.folder)
        context._provenance.note_files(session.file_rules.read_by(sources))
        exposed = (exposed_name(node) for node in sources.values() if node.role in INPUT_ROLES)
        context._provenance.is_supplied = not session.supplies.keys().isdisjoint(exposed)

    def _finish(self, step: Step) -> NodeError | None:
        context = step.context
        try:
            context._finish_gathering()
        except wp.Cancelled:
            raise
        except Exception as error:
            del self.unfinished[step]
            self._schedule.outdate([step.node.name])
            return self._schedule.fail_until_next_pull(step, error)
        del self.unfinished[step]
        self.files[step] = [file for file in context._written if os.path.exists(file)]
        return None
