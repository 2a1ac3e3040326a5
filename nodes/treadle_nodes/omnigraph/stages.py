"""Opening a stage, and finding prims and times in it. Unlike a geometry file, a scene may lack some of its assets."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pxr import Sdf, Usd

from treadle_nodes.formats import usd, usd_read
from treadle_nodes.formats.errors import Unfit, check_has_content, file_errors
from treadle_nodes.formats.usd_stages import OpenStage, with_open_stage
from treadle_nodes.formats.usd_times import time_code
from treadle_ogn import Context, Inputs

T = TypeVar("T")


class Clock:
    """Asks for the time only where it can matter, since asking makes a node run again at every frame."""

    def __init__(self, ask: Callable[[], Any]) -> None:
        self._ask = ask

    def time(self, might_vary: bool = True) -> Any:
        return self._ask() if might_vary else Usd.TimeCode.EarliestTime()


def with_stage(
    path: Path, work: Callable[[Any, list[str]], T], watch: Callable[[Path], object] | None = None, verb: str = "read"
) -> T:
    """Call `work` with the composed stage and what is missing from it, or raise `FileError`.

    `watch` is told of every file that the stage uses or lacks. With it, the stage stays open for the next call.
    """

    def run(opened: OpenStage) -> T:
        opened.is_worth_keeping = watch is not None
        return work(opened.stage, [problem.rstrip(".") for problem in opened.problems])

    with file_errors(verb, path):
        if path.suffix.lower() not in usd.SUFFIXES:
            raise Unfit(f"the extension must be one of {', '.join(usd.SUFFIXES)}")
        check_has_content(path)
        # USD would undo a `..` by its text, though a link may lead elsewhere.
        return with_open_stage(path.parent.resolve() / path.name, run, watch or (lambda file: None))


def with_node_stage(inputs: Inputs, context: Context, work: Callable[[Any, Clock], T], verb: str = "read") -> T:
    """Call `work` with the stage at a node's `path`, and the node's time in it."""

    def time(stage: Any) -> Any:
        if not getattr(inputs, "useTimecode", False) or math.isnan(inputs.timecode):
            return time_code(stage, context.frame, context.fps)
        return Usd.TimeCode(inputs.timecode)

    def run(stage: Any, problems: list[str]) -> T:
        for problem in problems:
            context.warn(f"the stage is incomplete: {problem}")
        try:
            return work(stage, Clock(lambda: time(stage)))
        except Unfit as unfit:
            raise (
                Unfit(f"{unfit}; the stage is incomplete: {problems[0]}", unfit.where) if problems else unfit
            ) from None

    return with_stage(context.read_path(inputs.path).absolute(), run, context.read_path, verb)


def find_prim(stage: Any, path: str) -> Any:
    if not path:
        raise Unfit("no prim is given")
    return usd_read.prim_at(stage, path)


def prim_path(text: str) -> Any:
    """The absolute path of a prim that need not exist."""
    if not Sdf.Path.IsValidPathString(text) or not (path := Sdf.Path("/" + text.lstrip("/"))).IsPrimPath():
        raise Unfit(f"'{text}' is not the path of a prim")
    return path
