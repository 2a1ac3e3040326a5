"""`treadle bake`.

Files are written in an order that is sound wherever it stops: a frame's arrays, the manifest if the frame read a
new file, its record, its checkpoint, and after the last frame the USD stage.
"""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import treadle as wp
from treadle_cli.farm import open_farm
from treadle_cli.farm_options import SIMULATION_STAYS, FarmOptions
from treadle_cli.jobs import (
    FORWARD_CACHE_BUDGET,
    Job,
    RunError,
    check_output,
    main_output,
    nodes_of,
    open_graph,
    simulates,
    warnings_of,
)
from treadle_cli.messages import Warnings, report, say
from treadle_cli.progress import name_frames, progress_bar, termination_as_interrupt
from treadle_cli.result_folders import choose_folder, claimed, refuse_own_results
from treadle_cli.saving import choose_frames, evaluate_frame
from treadle_cli.sources import Sources, changed_source, merge_digests
from treadle_cli.space import Space, declared_by, space_of
from treadle_nodes.formats import FileError, FrameWriter
from treadle_nodes.formats.bakes import MANIFEST, Bake, Manifest, Record
from treadle_nodes.formats.geometry import file_errors
from treadle_nodes.formats.staging import remove_drafts, write_bytes
from treadle_nodes.formats.values import describe, is_geometry
from treadle_ogn import Engine, GraphError

_RESTART = "hint: --restart replaces it, and -o chooses another folder"


@dataclass(frozen=True)
class _Frame:
    """A frame whose arrays are stored."""

    number: int
    record: Record
    inputs: dict[str, str]
    warnings: list[str]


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
    output = main_output(graph, "--output") if output is None else check_output(graph, output, "--output")
    span, nodes = choose_frames(frames, graph), nodes_of([output])
    bake = Bake(choose_folder(folder, argument, ".bake").absolute())
    space = space_of(graph, up, meters_per_unit)
    farm.limit_threads()

    with termination_as_interrupt():
        engine = Engine(graph, "cpu" if farm.asks_for_farm else device, trust=trust, cache_budget=FORWARD_CACHE_BUDGET)
        if restart:  # A mistake in the code must not cost the old bake, and a simulation's first runs a frame in.
            evaluate_frame(engine, min(graph.timeline.start + 1, span[-1]), [output], name_frame=False)
            refuse_own_results(bake.folder, engine.files_read(), graph.folder)
        is_simulation = simulates(engine, nodes)
        if is_simulation and farm.asks_for_farm:
            say("warning", SIMULATION_STAYS)
            engine = Engine(graph, device, trust=trust, cache_budget=FORWARD_CACHE_BUDGET)
        fingerprint = engine.fingerprint(nodes, files=())
        wanted = Manifest(span[0], span[-1], graph.timeline.fps, output, device.partition(":")[0], fingerprint, {})
        with claimed(bake.folder, MANIFEST):
            if restart:
                _clear(bake)
            writer = _Writer(bake, wanted, graph.folder)
            missing = writer.missing()
            if missing and is_simulation:
                missing = _resume(bake, engine, missing[0], writer.span)
            with progress_bar(len(missing)) as advance:
                if farm.asks_for_farm and not is_simulation:
                    _bake_on_farm(Job.of(graph, device, trust), writer, missing, farm, advance)
                else:
                    for frame in _evaluate(engine, bake, output, missing):
                        writer.commit(frame)
                        since_start = frame.number - graph.timeline.start
                        if is_simulation and (since_start % checkpoint_every == 0 or frame.number == missing[-1]):
                            write_bytes(bake.checkpoint_path(frame.number), engine.checkpoint(frame.number, nodes))
                        advance()
            writer.finish(space)

    kept = len(writer.span) - len(missing)
    report(f"wrote {bake.stage_path}")
    report(
        f"baked {name_frames(writer.span)} of {output} in {time.perf_counter() - started:.2f} s"
        + (f"; {kept} were there already" if kept else "")
    )


class _Writer:
    """The one process that writes a bake's manifest, records and stage."""

    def __init__(self, bake: Bake, wanted: Manifest, graph_folder: Path) -> None:
        self.bake, self._warn = bake, Warnings()
        if held := bake.frames():
            self._saved = _matching_manifest(bake, wanted, graph_folder)
            wanted = replace(
                wanted, start=min(wanted.start, held[0]), end=max(wanted.end, held[-1]), inputs=self._saved.inputs
            )
        else:
            _clear(bake)
            bake.write_manifest(wanted)
            self._saved = wanted
        self.manifest, self.span = wanted, range(wanted.start, wanted.end + 1)

    def missing(self) -> list[int]:
        """The frames that are absent or damaged. It reads every array once, and removes those that are damaged."""
        held, sound = set(self.bake.frames()), dict[str, bool]()
        missing = []
        for frame in self.span:
            record = None
            with suppress(FileError):
                record = self.bake.read_record(frame) if frame in held else None
            digests = [entry["array"] for entry in record or ()]
            sound |= {digest: self.bake.holds(digest) for digest in digests if digest not in sound}
            if record is None or not all(sound[digest] for digest in digests):
                missing.append(frame)
        if damaged := sorted(held.intersection(missing)):
            say("warning", f"baking again what was damaged: {len(damaged)} of the frames, from frame {damaged[0]}")
        self._keep_arrays({digest for digest, is_sound in sound.items() if is_sound})
        return missing

    def commit(self, frame: _Frame) -> None:
        inputs = dict(self.manifest.inputs)
        merge_digests(inputs, frame.inputs)
        self.manifest = replace(self.manifest, inputs=dict(sorted(inputs.items())))
        self._remove_stage()
        self._save_manifest()
        self.bake.write_record(frame.number, frame.record)
        self._warn(frame.warnings)

    def finish(self, space: Space) -> None:
        other_frames = (self._saved.start, self._saved.end) != (self.manifest.start, self.manifest.end)
        if other_frames or declared_by(self.bake.stage_path) != (space.up, space.meters_per_unit):
            self._remove_stage()
        self._save_manifest()
        records = [self.bake.read_record(frame) for frame in self.span]
        self._keep_arrays({entry["array"] for record in records for entry in record})
        remove_drafts(self.bake.folder)
        if not self.bake.stage_path.exists():
            with FrameWriter(self.bake.stage_path, fps=self.manifest.fps, **vars(space)) as writer:
                for frame, record in zip(self.span, records, strict=True):
                    geometry = self.bake.load(record)  # While the last is held, what they share is not read again.
                    writer.write(geometry, frame)

    def _save_manifest(self) -> None:
        if self.manifest != self._saved:
            self.bake.write_manifest(self.manifest)
            self._saved = self.manifest

    def _remove_stage(self) -> None:
        with file_errors("remove", self.bake.stage_path):
            self.bake.stage_path.unlink(missing_ok=True)

    def _keep_arrays(self, digests: set[str]) -> None:
        for digest in self.bake.arrays() - digests:
            with file_errors("remove", self.bake.array_path(digest)):
                self.bake.array_path(digest).unlink()


def _matching_manifest(bake: Bake, wanted: Manifest, graph_folder: Path) -> Manifest:
    try:
        saved = bake.read_manifest()
    except FileError as error:
        raise RunError(f"{error}\n{_RESTART}") from None
    if saved.fingerprint != wanted.fingerprint:
        reason = "another graph, or other values or code"
    elif saved.output.partition(".")[2] != wanted.output.partition(".")[2]:
        reason = f"another output, {saved.output}"
    elif saved.device != wanted.device:
        reason = f"a run on another kind of device, {saved.device}"
    elif name := changed_source(saved.inputs, graph_folder):
        reason = f"another version of {name}"
    else:
        return saved
    raise RunError(f"the bake in {bake.folder} was made from {reason}\n{_RESTART}")


def _clear(bake: Bake) -> None:
    """The manifest stays until the frames have gone, so that whatever a kill leaves here is still labelled."""
    with file_errors("clear", bake.folder):
        bake.stage_path.unlink(missing_ok=True)
        for folder in (bake.checkpoint_path(0).parent, bake.frame_path(0).parent, bake.array_path("").parent):
            if folder.exists():
                shutil.rmtree(folder)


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


def _evaluate(engine: Engine, bake: Bake, output: str, frames: Sequence[int]) -> Iterator[_Frame]:
    sources = Sources(engine)
    for frame in frames:
        (value,) = evaluate_frame(engine, frame, [output])
        if not is_geometry(value):
            raise RunError(f"a bake holds geometry, but {output} is {describe(value)}; save it with 'treadle run'")
        inputs = sources.digests()
        yield _Frame(frame, bake.store(value), inputs, list(warnings_of(engine)))


def _bake_on_farm(
    job: Job, writer: _Writer, frames: Sequence[int], options: FarmOptions, advance: Callable[[], None]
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


def _bake_batch(job: Job, bake: Bake, output: str, frames: Sequence[int]) -> tuple[list[_Frame], str | None]:
    """The frames that a worker could bake, and why it stopped."""
    baked: list[_Frame] = []
    try:
        baked.extend(_evaluate(job.engine(), bake, output, frames))
    except wp.TreadleError as error:
        return baked, str(error)
    return baked, None
