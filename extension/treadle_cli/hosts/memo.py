"""Keeping what was made at the last frame, for as long as what it was made from stays."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

Made = TypeVar("Made")


class Memo:
    def __init__(self) -> None:
        self._older: dict[Hashable, tuple[Sequence[object], Any]] = {}
        self._used: dict[Hashable, tuple[Sequence[object], Any]] = {}

    def get(self, label: Hashable, sources: Sequence[object], make: Callable[[], Made]) -> Made:
        """Texts among the sources count by their value, and all else by its identity."""
        known = self._used.get(label) or self._older.pop(label, None)
        if known is None or len(known[0]) != len(sources) or not all(map(_is_same, known[0], sources)):
            known = sources, make()
        self._used[label] = known
        made: Made = known[1]
        return made

    def forget_unused(self) -> None:
        """Call it between frames."""
        self._older, self._used = self._used, {}


def _is_same(first: object, second: object) -> bool:
    return first is second or (isinstance(first, str) and isinstance(second, str) and first == second)
