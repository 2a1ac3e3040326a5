"""Fusion: point-wise launches wait in a queue until a result is needed, and those that feed each other run as one.

A group runs unfused the first time that it is seen, so an edit shows its result before anything more is compiled.
A fault cannot be laid at one node's door, so the queued nodes then run again, each at once.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

import treadle as wp
from treadle.base.compile_clock import compile_clock
from treadle.runtime.fused import FusedKernel, Stage
from treadle.transforms.fusion import Joints
from treadle_ogn.launching.deferring import DeferredLaunch
from treadle_ogn.launching.gpu_work import GpuWork, LateFault

if TYPE_CHECKING:
    from treadle_ogn.engine.step import Step
    from treadle_ogn.launching.kernel_launch import LaunchLayout

LEAST_THREADS = 2**16
"""Smaller arrays stay in the processor's cache, so queueing would cost more than it saves."""
MOST_KERNELS = 32
MOST_COST = 2500
MOST_PARAMETERS = 480
"""A GPU takes 4 KiB of them."""
KEPT_GROUPS = 4
"""For each node that ends one."""

Group = list[DeferredLaunch]


def stage_of(kernel: wp.Kernel, input_type: Any, layout: LaunchLayout, shape: tuple[int, ...]) -> Stage | None:
    """None unless the launch is large, and each thread writes only its own elements."""
    if math.prod(shape) < LEAST_THREADS or layout.block_dim or not layout.writes:
        return None
    stage = Stage(kernel, [input_type, layout.output_type])
    own = [f"outputs.{name}" in stage.point_wise and size == shape for name, _, size, _, _ in layout.writes]
    return stage if all(own) and stage.rank == len(shape) else None


class LaunchQueue:
    def __init__(self, work: GpuWork) -> None:
        self.enabled = True
        self.running: Step | None = None
        self.waiting: dict[DeferredLaunch, Step] = {}
        self.seconds = 0.0
        """All the time spent in `flush`, which is not that of the node that happens to be running."""
        self._work = work

    @property
    def is_open(self) -> bool:
        """A node that failed last time will probably fail again, and would then have to run twice."""
        step = self.running
        return self.enabled and not self._work.waits_for_each_node and step is not None and step.state != "failed"

    def add(self, launch: DeferredLaunch) -> None:
        assert self.running
        self.waiting[launch], launch.flush = self.running, self.flush

    def ends_with(self, step: Step) -> bool:
        return next(reversed(self.waiting.values()), None) is step

    def flush(self) -> None:
        if not self.waiting:
            return
        started, compiled, launches = perf_counter(), compile_clock.seconds, list(self.waiting)
        for launch in launches:
            launch.flush = None
        groups = [part for run in _runs(launches) for part in _connected_parts(run)]
        _note_reads_between(groups)
        try:
            for group in groups:
                self._run(group)
        except wp.Cancelled:
            raise
        except Exception:
            raise LateFault from None
        self.waiting.clear()
        self.seconds += perf_counter() - started
        compile_clock.seconds = compiled  # It is in `seconds` already.
        if self.running:
            self.running.restart_stopwatch()

    def abandon(self) -> list[Step]:
        """Empty the queue. Gives the steps whose results were promised and may never come."""
        steps = list(self.waiting.values())
        for launch in self.waiting:
            launch.flush = None
        self.waiting.clear()
        return steps

    def _run(self, group: Group) -> None:
        joints = _joints(group) if len(group) > 1 else []
        fused = self._fused_kernel(group, joints) if joints else None
        for part in [group] if fused else [[launch] for launch in group]:
            total = sum(launch.stage.cost for launch in part)
            shares = [(self.waiting[launch], launch.stage.cost / total) for launch in part]
            with self._work.timed(part[0].device, shares):
                if fused:
                    _launch_fused(fused, part, joints)
                else:
                    part[0].run_alone()
        for launch in group:
            launch.pool.end_run()
            self.waiting[launch].fused_into = self.waiting[group[-1]] if fused else None

    def _fused_kernel(self, group: Group, joints: list[Joints]) -> FusedKernel | None:
        """None if the group is new."""
        instances, device = [launch.stage.instance for launch in group], group[0].device
        key = (device, *instances, *(each[:2] for each in joints))
        last, stored = self.waiting[group[-1]], tuple(each.stored for each in joints)
        known = last.fused_groups
        is_new, variants = key not in known, known.pop(key, {})
        known[key] = variants  # The latest comes last.
        if len(known) > KEPT_GROUPS:
            del known[next(iter(known))]
        if is_new:
            return None
        if stored not in variants:
            started = perf_counter()
            variants[stored] = FusedKernel(instances, joints, device)
            last.total_compile_seconds += perf_counter() - started
        return variants[stored]


def _runs(launches: Sequence[DeferredLaunch]) -> Iterator[Group]:
    """Cut the queue wherever a launch cannot share the threads of those before it."""
    run: Group = []
    cost = parameters = 0
    for launch in launches:
        stage = launch.stage
        cost, parameters = cost + stage.cost, parameters + stage.parameter_count
        fits = len(run) < MOST_KERNELS and cost <= MOST_COST and parameters <= MOST_PARAMETERS
        if run and not (fits and _may_follow(launch, run)):
            yield run
            run, cost, parameters = [], stage.cost, stage.parameter_count
        run.append(launch)
    yield run


def _may_follow(launch: DeferredLaunch, run: Group) -> bool:
    fed = [name for name, promise in launch.promised_inputs() if promise._launch in run]
    same_threads = launch.shape == run[0].shape and launch.device is run[0].device
    return same_threads and all(f"inputs.{name}" in launch.stage.point_wise for name in fed)


def _connected_parts(run: Group) -> list[Group]:
    """Launches that pass nothing to each other gain nothing from being one."""
    parts: list[set[DeferredLaunch]] = []
    for launch in run:
        sources = {promise._launch for _, promise in launch.promised_inputs()}
        joined = {launch}.union(*(part for part in parts if part & sources))
        parts = [*(part for part in parts if not part & sources), joined]
    return [[launch for launch in run if launch in part] for part in parts]


def _note_reads_between(groups: Sequence[Group]) -> None:
    for group in groups:
        for launch in group:
            for _, promise in launch.promised_inputs():
                if promise._launch not in group:
                    promise._launch.asked.add(promise._name)


def _joints(group: Group) -> list[Joints]:
    """A result is left out of memory if the group itself reads it, and nothing else has been seen to."""
    places = {launch: at for at, launch in enumerate(group)}
    feeds = [[pair for pair in launch.promised_inputs() if pair[1]._launch in places] for launch in group]
    passed_on = {(promise._launch, promise._name) for feed in feeds for _, promise in feed}
    joints = []
    for launch, feed in zip(group, feeds, strict=True):
        starts = {name: start for name, _, _, _, start in launch.layout.writes}
        needed = launch.wanted | launch.asked
        joints.append(
            Joints(
                tuple((f"inputs.{name}", places[each._launch], f"outputs.{each._name}") for name, each in feed),
                tuple((f"outputs.{name}", f"inputs.{name}" if starts[name] == "copy" else None) for name in starts),
                tuple(f"outputs.{name}" for name in starts if name in needed or (launch, name) not in passed_on),
            )
        )
    return joints


def _launch_fused(fused: FusedKernel, group: Group, joints: Sequence[Joints]) -> None:
    arguments: list[Any] = []
    results = []
    for launch, joint in zip(group, joints, strict=True):
        outputs, arrays = launch.outputs([name.removeprefix("outputs.") for name in joint.stored])
        arguments += launch.inputs([name.removeprefix("inputs.") for name, _, _ in joint.fed]), outputs
        results.append(arrays)
    fused.launch(group[0].shape, arguments)
    for launch, arrays in zip(group, results, strict=True):
        launch.finish(arrays)
