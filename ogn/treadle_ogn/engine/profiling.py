"""What each node of an engine has cost."""

from __future__ import annotations

from dataclasses import dataclass

import treadle as wp
from treadle.hosting import Gather, LazyArray, SharedWrite
from treadle_ogn.engine.step import Step
from treadle_ogn.geometry.bundle import Bundle, held_arrays


@dataclass(frozen=True)
class NodeProfile:
    """Times are totals over `runs`. `bytes` is the size of the arrays that its last run made and gave out."""

    node: str
    runs: int
    seconds: float
    compile_seconds: float
    bytes: int
    gathers: tuple[Gather, ...]
    fused_into: str | None = None
    in_order: tuple[SharedWrite, ...] = ()
    """The lines at which threads met, so that a large launch of the node could not use every core."""


def profile_of(step: Step) -> NodeProfile:
    made = _arrays(step)
    for _, source, _ in step.links or ():
        made = {address: size for address, size in made.items() if address not in _arrays(source)}
    launcher = step.context._port_launch
    gathers = tuple(launcher.gathers()) if launcher else ()
    seconds = step.total_seconds, step.total_compile_seconds
    held = sum(made.values())
    return NodeProfile(step.node.name, step.runs, *seconds, held, gathers, fused_into(step), step.in_order)


def fused_into(step: Step) -> str | None:
    last = step.fused_into
    return last.node.name if last and not last.is_removed and step.state == "ok" else None


def _arrays(step: Step) -> dict[int | None, int]:
    parts = [held_arrays(value) if isinstance(value, Bundle) else [value] for value in step.values.values()]
    held = [each.peek() if isinstance(each, LazyArray) else each for part in parts for each in part]
    return {array.ptr: array.capacity for array in held if isinstance(array, wp.array)}
