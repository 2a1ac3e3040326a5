"""What each node of an engine has cost."""

from __future__ import annotations

from dataclasses import dataclass

import treadle as wp
from treadle.hosting import Gather
from treadle_ogn.bundle import Bundle
from treadle_ogn.step import Step


@dataclass(frozen=True)
class NodeProfile:
    """Times are totals over `runs`. `bytes` is the size of the arrays that its last run made and gave out."""

    node: str
    runs: int
    seconds: float
    compile_seconds: float
    bytes: int
    gathers: tuple[Gather, ...]


def profile_of(step: Step) -> NodeProfile:
    made = _arrays(step)
    for link in step.links or ():
        made = {address: size for address, size in made.items() if address not in _arrays(link.source)}
    launcher = step.context._launcher
    gathers = tuple(launcher.gathers()) if launcher else ()
    seconds = step.total_seconds, step.total_compile_seconds
    return NodeProfile(step.node.name, step.runs, *seconds, sum(made.values()), gathers)


def _arrays(step: Step) -> dict[int | None, int]:
    parts = [value._arrays.values() if isinstance(value, Bundle) else [value] for value in step.values.values()]
    return {array.ptr: array.capacity for part in parts for array in part if isinstance(array, wp.array)}
