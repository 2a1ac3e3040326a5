"""The steps that write files. They run again if a file has gone, and some gather many frames in one file."""

from __future__ import annotations

import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import treadle as wp
from treadle_ogn.base.errors import NodeError
from treadle_ogn.engine.step import Step
from treadle_ogn.model.zone_layout import upstream

if TYPE_CHECKING:
    from treadle_ogn.engine.plan import Plan
    from treadle_ogn.engine.zones import SimulationRun


class Writers:
    def __init__(self, plan: Plan) -> None:
        self.files: dict[Step, list[Path]] = {}
        """The files that each left at its last run."""
        self.unfinished: dict[Step, None] = {}
        self._plan = plan

    def note_run(self, step: Step) -> None:
        self.files[step] = [file for file in step.context._written if os.path.exists(file)]
        if step.error:
            return
        readers = self._plan.session.file_rules.reading_back(step.node.name)
        self._plan.force(readers)  # The path on their wire is the same, but not what is in the file.
        if step.context._gathered:
            self.unfinished[step] = None
            if readers:
                self._finish(step)

    def note_frame(self, simulation: SimulationRun, frame: int) -> None:
        for step, files in self.files.items():
            if step.node.name in simulation.needed and not (step.outdated or step.error):
                for file in step.context._written if step in self.unfinished else files:
                    simulation.written.setdefault(frame, {})[file] = step

    def remove(self, step: Step) -> None:
        self.files.pop(step, None)
        self.unfinished.pop(step, None)

    def finish(self) -> list[NodeError]:
        """Write the files that gather frames. A node whose file cannot be written fails."""
        return [error for step in list(self.unfinished) if (error := self._finish(step))]

    def check_files(self) -> bool:
        """Outdate what wrote a file that has gone. Of a simulation's files, those of the present frame count."""
        plan, frame = self._plan, math.floor(self._plan.session.frame)
        lost = [step for step, files in self.files.items() if not all(map(os.path.exists, files))]
        self.files |= {step: [] for step in lost}
        for simulation in plan.simulations():
            for file, step in simulation.written.get(frame, {}).items():
                if not (step in self.unfinished or step.error or os.path.exists(file)):
                    plan.drop([simulation], frame)
                    lost.append(step)
                    break
        plan.force([step.node.name for step in lost])
        return bool(lost)

    def follow_change(self, changed: Collection[str]) -> None:
        """Let go of gathered frames that depend on these nodes, so that no file holds two versions."""
        plan = self._plan
        for step in [step for step in self.files if step.context._gathered]:
            name = step.node.name
            needed = set(upstream([name], plan.table.nodes))
            simulations = [each for each in plan.simulations() if each.layout.begin in needed]
            if not needed.union(*(each.needed for each in simulations)).isdisjoint(changed):
                step.context._gathered = None
                self.unfinished.pop(step, None)
                plan.force([name])
                plan.drop([each for each in plan.simulations() if name in each.needed])

    def _finish(self, step: Step) -> NodeError | None:
        context = step.context
        try:
            context._finish_gathering()
        except wp.Cancelled:
            raise
        except Exception as error:
            del self.unfinished[step]
            self._plan.outdate([step.node.name])
            return self._plan.fail_until_next_pull(step, error)
        del self.unfinished[step]
        self.files[step] = [file for file in context._written if os.path.exists(file)]
        return None
