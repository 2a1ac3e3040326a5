"""`treadle bake`."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import treadle as wp
from treadle_cli.bake.writer import BakedFrame, BakeWriter, check_bake, claimed_bake, clear
from treadle_cli.common.jobs import (
    FORWARD_CACHE_BUDGET,
    Job,
    RunError,
    check_output,
    main_output,
    nodes_of,
    open_graph,
    simulates,
    stays_here,
    warnings_of,
)
from treadle_cli.common.messages import report, say
from treadle_cli.common.progress import name_frames, progress_bar, termination_as_interrupt
from treadle_cli.common.result_folders import choose_folder
from treadle_cli.common.saving import choose_frames, evaluate_frame, finish_writes
from treadle_cli.common.sources import Sources
from treadle_cli.common.units import space_of
from treadle_cli.farm.cluster import open_farm
from treadle_cli.farm.deliveries import Delivery
from treadle_cli.farm.options import FarmOptions
from treadle_nodes.formats import FileError
from treadle_nodes.formats.bakes import Bake, Manifest
from treadle_nodes.formats.geometry import file_errors
from treadle_nodes.formats.staging import write_bytes
from treadle_nodes.formats.values import describe, is_geometry
from treadle_ogn import Engine, GraphError


def bake_graph(
    argument: str,
    *,
    folder: str | None,
    output: str | None,
    frames: str | None,
    device: str,
    farm: FarmOptions,
    trust: bool,
    settings: Sequence[str],
    checkpoint_every: int,
    restart: bool,
    up: str | None,
    meters_per_unit: float | None,
) -> None:
    started = time.perf_counter()
    graph = open_graph(argument, settings)
    output = main_output(graph, "--geometry") if output is None else check_output(graph, output, "--geometry")
    span, nodes = choose_frames(frames, graph), nodes_of([output])
    bake = Bake(choose_folder(folder, argument, ".bake").absolute())
    space = space_of(graph, up, meters_per_unit)
    chosen = [name for name, flag in (("up", up), ("meters_per_unit", meters_per_unit)) if flag]
    farm.limit_threads()

    with termination_as_interrupt():
        engine = Engine(graph, "cpu" if farm.asks_for_farm else device, trust=trust, cache_budget=FORWARD_CACHE_BUDGET)
        engine.defer_writes = True
        if restart:  # A mistake in the code must not cost the old bake, and a simulation's first runs a frame in.
            evaluate_frame(engine, min(graph.timeline.start + 1, span[-1]), [output], name_frame=False)
        is_shared = farm.asks_for_farm and not stays_here(engine, nodes)
        is_simulation = simulates(engine, nodes)
        fingerprint = engine.fingerprint(nodes, files=())
        kind = device.partition(":")[0]
        wanted = Manifest(span[0], span[-1], graph.timeline.fps, output, kind, fingerprint, {}, **vars(space))
        with claimed_bake(bake, restart=restart):
            check_bake(bake, engine, restart=restart)
            if farm.asks_for_farm and not is_shared:
                engine = Engine(graph, device, trust=trust, cache_budget=FORWARD_CACHE_BUDGET)
                engine.defer_writes = True
            if restart:
                clear(bake)
            writer = BakeWriter(bake, wanted, engine, chosen)
            missing = writer.missing()
            if missing and is_simulation:
                missing = _resume(bake, engine, missing[0], writer.span)
            with progress_bar(len(missing)) as advance:
                if is_shared:
                    _bake_on_farm(Job.of(graph, device, trust), writer, missing, farm, advance)
                else:
                    for frame in _evaluate(engine, bake, output, missing):
                        writer.commit(frame)
                        since_start = frame.number - graph.timeline.start
                        if is_simulation and (since_start % checkpoint_every == 0 or frame.number == missing[-1]):
                            write_bytes(bake.checkpoint_path(frame.number), engine.checkpoint(frame.number, nodes))
                        advance()
            if missing:
                finish_writes(engine)
            writer.finish()

    kept = len(writer.span) - len(missing)
    report(f"wrote {bake.stage_path}")
    report(
        f"baked {name_frames(writer.span)} of {output} in {time.perf_counter() - started:.2f} s"
        + (f"; {kept} were there already" if kept else "")
    )


def _resume(bake: Bake, engine: Engine, first_missing: int, span: range) -> list[int]:
    """Restore the last checkpoint before a frame. All frames after it are baked again, since a GPU may not repeat."""
    for frame in reversed([frame for frame in bake.checkpoints() if frame < first_missing]):
        try:
            with file_errors("read", bake.checkpoint_path(frame)):
                if engine.restore(bake.checkpoint_path(frame).read_bytes()) == frame:
                    report(f"resuming after frame {frame}")
                    return [each for each in span if each > frame]
        except (FileError, GraphError) as error:
            say("warning", f"skipping the checkpoint of frame {frame}: {error}")
    return list(span)


def _evaluate(engine: Engine, bake: Bake, output: str, frames: Sequence[int]) -> Iterator[BakedFrame]:
    sources = Sources(engine)
    for frame in frames:
        (value,) = evaluate_frame(engine, frame, [output])
        if not is_geometry(value):
            raise RunError(f"a bake holds geometry, but {output} is {describe(value)}; save it with 'treadle run'")
        inputs = sources.digests()
        yield BakedFrame(frame, bake.store(value), inputs, list(warnings_of(engine)))


def _bake_on_farm(
    job: Job, writer: BakeWriter, frames: Sequence[int], options: FarmOptions, advance: Callable[[], None]
) -> None:
    errors = {}
    with open_farm(options, len(frames)) as farm:
        batches = farm.batches(frames)
        task = partial(_bake_batch, job, writer.bake, writer.manifest.output)
        for outcome in farm.run({name: partial(task, batch) for name, batch in batches.items()}):
            baked, error = outcome.value or ([], outcome.error)
            for frame in baked:
                writer.commit(frame)
                advance()
            if error:
                errors[batches[outcome.name][0]] = error
    if errors:
        raise RunError(errors[min(errors)])


def _bake_batch(
    job: Job, bake: Bake, output: str, frames: Sequence[int]
) -> Delivery[tuple[list[BakedFrame], str | None]]:
    """The frames that a worker could bake, and why it stopped."""
    baked: list[BakedFrame] = []
    engine, failure = job.engine(), None
    try:
        baked.extend(_evaluate(engine, bake, output, frames))
    except wp.TreadleError as error:
        failure = str(error)
    arrays = {file for frame in baked for file in bake.array_paths(frame.record)}
    return Delivery((baked, failure), [*sorted(arrays), *engine._files_written()])
