"""`--save`: evaluating frames and writing their outputs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import treadle as wp
from treadle_cli.common.arguments import UsageError, parse_frames, split_assignment
from treadle_cli.common.jobs import RunError, check_output
from treadle_cli.common.messages import Warnings
from treadle_cli.common.units import Space
from treadle_nodes.formats import FileError, FrameWriter
from treadle_nodes.formats.errors import Unfit
from treadle_nodes.formats.registry import find_format, is_ours, side_files_like
from treadle_nodes.formats.values import as_geometry, is_geometry
from treadle_ogn import Engine, Graph, GraphError
from treadle_ogn.hosting import bounds_of, check_replaceable, numbered

Box = list[list[float]]


@dataclass(frozen=True)
class Save:
    output: str
    path: str
    space: Space
    bounds: Box | None = None
    """What the camera frames, in a picture of geometry."""

    @property
    def is_picture(self) -> bool:
        return find_format(self.path, "write", "image") is not None

    def file(self, frame: int) -> Path:
        return Path(numbered(self.path, frame)).absolute()

    def writer(self, fps: float = 24.0, warn: Callable[[str], None] | None = None) -> FrameWriter:
        render = partial(self.space.picture, bounds=self.bounds)
        once = Warnings()
        warn = warn or (lambda message: once([message]))
        return FrameWriter(self.path, fps=fps, render=render, warn=warn, **vars(self.space))


def parse_saves(texts: Sequence[str], graph: Graph, space: Space) -> list[Save]:
    saves: dict[str, Save] = {}
    for text in texts:
        node, port, path = split_assignment(text, "--save", "node.output=PATH")
        save = Save(check_output(graph, f"{node}.{port}", "--save"), os.path.expanduser(path), space)
        try:
            save.writer()
        except FileError as error:
            raise UsageError(f"--save {save.output}: {error}") from None
        if saves.setdefault(os.path.realpath(save.path), save) is not save:
            raise UsageError(f"--save {save.output}: another --save already writes {save.path}")
    return list(saves.values())


def choose_frames(text: str | None, graph: Graph, saves: Sequence[Save] = ()) -> range:
    stills = [save for save in saves if not save.writer().takes_many_frames]
    timeline = graph.timeline
    if text is not None:
        span = parse_frames(text)
    else:
        only_stills = 0 < len(stills) == len(saves)
        span = range(timeline.start, (timeline.start if only_stills else timeline.end) + 1)
    if stills and len(span) > 1:
        stem, suffix = os.path.splitext(stills[0].path)
        raise UsageError(
            f"--save {stills[0].output}: {stills[0].path} holds one frame, but {len(span)} are to run\n"
            f"hint: write {stem}.####{suffix} for a file per frame, or choose one with --frames {span[-1]}"
        )
    return span


def evaluate_frame(engine: Engine, frame: int, outputs: Sequence[str], *, name_frame: bool = True) -> list[Any]:
    """The values of these outputs. With none, every end of the graph is evaluated."""
    try:
        for error in [] if outputs else engine.run(frame=frame):
            raise error
        return [engine.evaluate(output, frame) for output in outputs]
    except GraphError as error:
        raise RunError(f"frame {frame}: {error}" if name_frame else str(error)) from None


@contextmanager
def save_errors(save: Save) -> Iterator[None]:
    try:
        yield
    except wp.TreadleError as error:
        raise RunError(f"--save {save.output}: {error}") from None


def check_saves(engine: Engine, saves: Sequence[Save], frames: Sequence[int]) -> None:
    """Refuse to replace a file that the graph reads or writes or, without trust, one that Treadle did not write."""
    for save in saves:
        with save_errors(save):
            for file in dict.fromkeys(map(save.file, frames)):
                exists = os.path.isfile(os.path.realpath(file))
                check_replaceable(engine, file, is_ours, side_files_like(file) if exists else None)


def finish_writes(engine: Engine) -> None:
    for error in engine.finish_writes():
        raise RunError(str(error))


def save_frames(
    engine: Engine,
    span: range,
    saves: Sequence[Save],
    after_frame: Callable[[], None],
    warn: Callable[[str], None] | None = None,
) -> None:
    check_saves(engine, saves, span)
    engine.defer_writes = True
    if len(span) > 1:
        saves = [replace(save, bounds=picture_bounds(engine, span, save)) for save in saves]
    with ExitStack() as stack:
        writers = [stack.enter_context(save.writer(engine.graph.timeline.fps, warn)) for save in saves]
        for frame in span:
            # Every output is evaluated before any is written, so that a frame that fails leaves no file.
            values = evaluate_frame(engine, frame, [save.output for save in saves], name_frame=frame != span[0])
            check_saves(engine, saves, [frame])  # A path that is computed is known only now.
            for save, writer, value in zip(saves, writers, values, strict=True):
                with save_errors(save):
                    writer.write(value, frame)
            after_frame()
        finish_writes(engine)


def picture_bounds(engine: Engine, frames: Sequence[int], save: Save) -> Box | None:
    """The box that holds all these frames, if they are saved as pictures of geometry."""
    boxes = []
    with suppress(GraphError, Unfit):  # Saving that frame will report it, after those before it.
        for frame in frames if save.is_picture else ():
            if not is_geometry(value := engine.evaluate(save.output, frame)):
                break
            boxes.append(box_of(value))
    return joined(boxes)


def box_of(value: object) -> Box | None:
    bounds = bounds_of(as_geometry(value))
    return None if bounds is None else bounds.tolist()


def joined(boxes: Iterable[Box | None]) -> Box | None:
    corners = [corner for box in boxes for corner in box or ()]
    return [np.min(corners, axis=0).tolist(), np.max(corners, axis=0).tolist()] if corners else None
