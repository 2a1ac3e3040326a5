"""`treadle run`."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import treadle as wp
from treadle_cli.arguments import (
    UsageError,
    apply_setting,
    find_graph,
    parse_frames,
    split_assignment,
    warn_of_broken_node_types,
)
from treadle_cli.messages import report, say
from treadle_nodes.formats import FileError, FrameWriter
from treadle_ogn import Bundle, Engine, Graph, GraphError


class RunError(wp.TreadleError):
    """A frame could not be evaluated or saved."""


@dataclass(frozen=True)
class _Save:
    output: str
    path: str
    writer: FrameWriter


def run_graph(
    argument: str,
    *,
    frames: str | None,
    device: str,
    threads: int | None,
    trust: bool,
    settings: Sequence[str],
    saves: Sequence[str],
) -> None:
    started = time.perf_counter()
    warn_of_broken_node_types()
    graph = Graph.load(find_graph(argument))
    for setting in settings:
        apply_setting(graph, setting)
    targets = _parse_saves(saves, graph)
    span = _choose_frames(frames, graph, targets)
    if threads is not None:
        wp.set_thread_count(threads)
    engine = Engine(graph, device, trust=trust)

    warned: set[str] = set()
    with _termination_as_interrupt(), ExitStack() as stack:
        advance = stack.enter_context(_progress_bar(len(span)))
        for target in targets:
            stack.enter_context(target.writer)
        for frame in span:
            _run_frame(engine, frame, targets, name_frame=frame != span[0])
            for warning in _warnings(engine):
                if warning not in warned:
                    warned.add(warning)
                    say("warning", warning)
            advance()

    for target in targets:
        report(f"wrote {target.path}")
    what = f"frame {span[0]}" if len(span) == 1 else f"frames {span[0]}-{span[-1]}"
    report(f"ran {what} on {engine.device.alias} in {time.perf_counter() - started:.2f} s")


def _parse_saves(saves: Sequence[str], graph: Graph) -> list[_Save]:
    targets: dict[str, _Save] = {}
    for save in saves:
        node, port, path = split_assignment(save, "--save", "node.output=PATH")
        path = os.path.expanduser(path)
        try:
            outputs = graph.outputs(node)
            if graph.node(node).definition and port not in outputs:
                raise GraphError(f"there is no output '{port}'", hint=f"choose from {', '.join(outputs)}", node=node)
            target = _Save(f"{node}.{port}", path, FrameWriter(path, fps=graph.timeline.fps, render=_render))
        except (GraphError, FileError) as error:
            raise UsageError(f"--save {node}.{port}: {error}") from None
        if targets.setdefault(os.path.realpath(path), target) is not target:
            raise UsageError(f"--save {target.output}: another --save already writes {path}")
    return list(targets.values())


def _choose_frames(text: str | None, graph: Graph, targets: list[_Save]) -> range:
    stills = [target for target in targets if not target.writer.takes_many_frames]
    timeline = graph.timeline
    if text is not None:
        span = parse_frames(text)
    else:
        only_stills = 0 < len(stills) == len(targets)
        span = range(timeline.start, (timeline.start if only_stills else timeline.end) + 1)
    if stills and len(span) > 1:
        stem, suffix = os.path.splitext(stills[0].path)
        raise UsageError(
            f"--save {stills[0].output}: {stills[0].path} holds one frame, but {len(span)} are to run\n"
            f"hint: write {stem}.####{suffix} for a file per frame, or choose one with --frames {span[-1]}"
        )
    return span


def _run_frame(engine: Engine, frame: int, targets: list[_Save], *, name_frame: bool) -> None:
    """Every output is evaluated before any is written, so that a frame that fails leaves no file."""
    try:
        values = [engine.evaluate(target.output, frame) for target in targets]
        for error in [] if targets else engine.run(frame=frame):
            raise error
    except GraphError as error:
        raise RunError(f"frame {frame}: {error}" if name_frame else str(error)) from None
    for target, value in zip(targets, values, strict=True):
        try:
            target.writer.write(value, frame)
        except wp.TreadleError as error:
            raise RunError(f"--save {target.output}: {error}") from None


def _warnings(engine: Engine) -> Iterator[str]:
    for name, node in engine.graph.nodes.items():
        if node.definition is None:
            yield f"node '{name}': unknown node type '{node.type}'; nothing that is saved depends on it"
        for warning in engine.status(name).warnings:
            yield f"node '{name}': {warning}"


def _render(geometry: Bundle) -> Any:
    from treadle_ui import render_geometry

    return render_geometry(geometry)


@contextmanager
def _progress_bar(frames: int) -> Iterator[Callable[[], None]]:
    """A function to call after each frame. Only a terminal gets a bar; a log would fill with it."""
    if frames == 1 or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich import progress
    from rich.console import Console

    columns = ("frames", progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=frames)
        yield lambda: bar.advance(task)


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Let `kill` unwind as Ctrl-C does, so that unfinished files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
