"""Fusion: a pass over the launches that wait, which finds those that feed each other and can run as one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from treadle.hosting import FusedKernel, Joints
from treadle_ogn.launching.plans import WaitingLaunch

MOST_KERNELS = 32
MOST_COST = 2500
MOST_PARAMETERS = 480
"""A GPU takes 4 KiB of them."""

Group = list[WaitingLaunch]


def find_groups(launches: Sequence[WaitingLaunch]) -> list[Group]:
    """In an order in which they can run."""
    groups = [part for run in _runs(launches) for part in _connected_parts(run)]
    for group in groups:
        for launch in group:
            for _, promise in launch.promised_inputs():
                if promise.source not in group:
                    promise.source.asked.add(promise.slot)
    return groups


class _Run:
    """Launches that could share their threads."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.launches: Group = []
        self.cost = self.parameters = 0

    def has_room(self, each: WaitingLaunch) -> bool:
        cost, parameters = self.cost + each.launch.cost, self.parameters + each.launch.parameter_count
        return len(self.launches) < MOST_KERNELS and cost <= MOST_COST and parameters <= MOST_PARAMETERS

    def add(self, each: WaitingLaunch) -> None:
        self.launches.append(each)
        self.cost, self.parameters = self.cost + each.launch.cost, self.parameters + each.launch.parameter_count


def _runs(launches: Sequence[WaitingLaunch]) -> list[Group]:
    """Each joins the latest run of its shape, if what it reads is made before that or at its own index in that."""
    if len(launches) == 1:
        return [list(launches)]
    runs: list[_Run] = []
    latest: dict[object, _Run] = {}
    numbers: dict[WaitingLaunch, int] = {}
    for each in launches:
        plan = each.launch
        earliest = [
            numbers[promise.source] + (plan.slots[slot] not in plan.facts.point_wise)
            for slot, promise in each.promised_inputs()
            if promise.source in numbers
        ]
        run = latest.get((plan.shape, plan.device))
        if run is None or run.number < max(earliest, default=0) or not run.has_room(each):
            runs.append(run := _Run(len(runs)))
            latest[plan.shape, plan.device] = run
        run.add(each)
        numbers[each] = run.number
    return [run.launches for run in runs]


def _connected_parts(run: Group) -> list[Group]:
    """Launches that pass nothing to each other gain nothing from being one."""
    parts: list[set[WaitingLaunch]] = []
    for launch in run:
        sources = {promise.source for _, promise in launch.promised_inputs()}
        joined = {launch}.union(*(part for part in parts if part & sources))
        parts = [*(part for part in parts if not part & sources), joined]
    return [[launch for launch in run if launch in part] for part in parts]


def joints_of(group: Group) -> list[Joints]:
    """A result is left out of memory if the group itself reads it, and nothing else has been seen to."""
    places = {launch: at for at, launch in enumerate(group)}
    feeds = [[pair for pair in launch.promised_inputs() if pair[1].source in places] for launch in group]
    passed_on = {(promise.source, promise.slot) for feed in feeds for _, promise in feed}
    joints = []
    for each, feed in zip(group, feeds, strict=True):
        names, outputs, needed = each.launch.slots, each.plan.outputs, each.wanted | each.asked
        joints.append(
            Joints(
                tuple((names[slot], places[x.source], x.source.launch.slots[x.slot]) for slot, x in feed),
                tuple((names[slot], names[start] if start >= 0 else None) for slot, _, start in outputs),
                tuple(names[slot] for slot, _, _ in outputs if slot in needed or (each, slot) not in passed_on),
            )
        )
    return joints


def launch_fused(fused: FusedKernel, group: Group, joints: Sequence[Joints]) -> None:
    arguments: list[Any] = []
    results: list[dict[int, Any]] = []
    for each, joint in zip(group, joints, strict=True):
        names = each.launch.slots
        values = each.inputs(leaving_out=[names.index(name) for name, _, _ in joint.fed])
        results.append({})
        for slot, layout, _ in each.plan.outputs:
            if names[slot] in joint.stored:
                buffer = each.pool.take(layout)
                values[slot], results[-1][slot] = buffer.writable, (buffer.writable, buffer.frozen)
        arguments += each.launch.arguments(values)
    fused.launch(group[0].launch.shape, arguments)
    for each, arrays in zip(group, results, strict=True):
        each.finish(arrays)
