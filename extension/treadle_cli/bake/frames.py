"""Evaluating the frames of a bake: here, from a checkpoint, or on a farm."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import treadle as wp
from treadle_cli.bake.writer import BakedFrame, BakeWriter
from treadle_cli.common.jobs import (
    Job,
    RunError,
    warnings_of,
)
from treadle_cli.common.messages import report, say
from treadle_cli.common.saving import evaluate_frame
from treadle_cli.common.source_digests import Sources
from treadle_cli.farm.cluster import open_farm
from treadle_cli.farm.deliveries import Delivery
from treadle_cli.farm.options import FarmOptions
from treadle_nodes.formats import FileError
from treadle_nodes.formats.bakes import Bake
from treadle_nodes.formats.errors import file_errors
from treadle_nodes.formats.values import describe, is_geometry
from treadle_ogn import Engine, GraphError
from treadle_ogn.hosting import files_written


def resume(bake: Bake, engine: Engine, first_missing: int, span: range) -> list[int]:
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


def baked_frames(engine: Engine, bake: Bake, output: str, frames: Sequence[int]) -> Iterator[BakedFrame]:
    sources = Sources(engine)
    for frame in frames:
        (value,) = evaluate_frame(engine, frame, [output])
        if not is_geometry(value):
            raise RunError(f"a bake holds geometry, but {output} is {describe(value)}; save it with 'treadle run'")
        inputs = sources.digests()
        yield BakedFrame(frame, bake.store(value), inputs, list(warnings_of(engine)))


def bake_on_farm(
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
        baked.extend(baked_frames(engine, bake, output, frames))
    except wp.TreadleError as error:
        failure = str(error)
    arrays = {file for frame in baked for file in bake.array_paths(frame.record)}
    return Delivery((baked, failure), [*sorted(arrays), *files_written(engine)])
