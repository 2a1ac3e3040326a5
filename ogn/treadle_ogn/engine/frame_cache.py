"""The states of an engine's simulations by frame, within a memory budget."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

import treadle as wp
from treadle_ogn.geometry.bundle import Bundle, held_arrays

DEFAULT_BUDGET = 2**30
# What Python itself needs to hold a frame and an array, so that tiny states are bounded too.
_FRAME_BYTES, _ARRAY_BYTES = 1024, 1024
# Evicting sorts every frame, so it frees more than it must.
_LEVEL_AFTER_EVICTING = 0.9


class FrameState(NamedTuple):
    """A simulation after a frame. `steps` counts the steps taken since the first."""

    frame: int
    values: dict[str, Any]
    steps: int


class FrameCache:
    def __init__(self, budget: int = DEFAULT_BUDGET) -> None:
        self.budget = budget
        self.used = 0
        self._states: dict[Hashable, dict[int, FrameState]] = {}
        self._frames: dict[Hashable, list[int]] = {}
        self._holders: dict[int, int] = {}

    def frames(self, owner: Hashable) -> list[int]:
        return self._frames.get(owner, [])

    def latest(self, owner: Hashable, frame: int) -> FrameState | None:
        """The last state at or before a frame."""
        frames = self.frames(owner)
        index = bisect_right(frames, frame)
        return self._states[owner][frames[index - 1]] if index else None

    def put(self, owner: Hashable, state: FrameState) -> None:
        states = self._states.setdefault(owner, {})
        if state.frame not in states:
            states[state.frame] = state
            insort(self._frames.setdefault(owner, []), state.frame)
            self._count(state, 1)

    def drop(self, owner: Hashable, first: float) -> None:
        """Forget a frame and all after it."""
        frames = self.frames(owner)
        index = bisect_left(frames, first)
        for frame in frames[index:]:
            self._count(self._states[owner].pop(frame), -1)
        del frames[index:]
        if not frames:
            self._frames.pop(owner, None)
            self._states.pop(owner, None)

    def trim(self, playhead: float, start: int) -> None:
        """Meet the budget. A frame that is a multiple of 2**k from the start counts as 2**k times nearer."""
        if self.used <= self.budget:
            return

        def remoteness(entry: tuple[Hashable, int]) -> float:
            offset = entry[1] - start
            return abs(entry[1] - playhead) / (offset & -offset) if offset else 0.0

        entries = sorted(((owner, frame) for owner, frames in self._frames.items() for frame in frames), key=remoteness)
        while entries and self.used > self.budget * _LEVEL_AFTER_EVICTING:
            owner, frame = entries.pop()
            self._count(self._states[owner].pop(frame), -1)
        self._frames = {owner: sorted(states) for owner, states in self._states.items()}

    def _count(self, state: FrameState, change: int) -> None:
        self.used += change * _FRAME_BYTES
        for part in _large_parts(state):
            before = self._holders.pop(id(part), 0)
            if before + change:
                self._holders[id(part)] = before + change
            if not before or not before + change:
                self.used += change * (_size(part) + _ARRAY_BYTES)


def _large_parts(state: FrameState) -> Iterator[Any]:
    for value in state.values.values():
        if isinstance(value, Bundle):
            yield from held_arrays(value)
        elif isinstance(value, wp.array | str | wp.Volume):
            yield value


def _size(part: Any) -> int:
    if isinstance(part, str):
        return len(part)
    array = part if isinstance(part, wp.array) else part.array()
    return int(array.size * math.prod(array.dtype._shape_) * np.dtype(array.dtype._scalar_._numpy_).itemsize)
