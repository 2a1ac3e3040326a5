"""The lines for whose sake each thread's launches ran in order, until a host takes them for its profile."""

import threading
from collections.abc import Iterable

from treadle.transforms.thread_order.sharing import SharedWrite

MOST_LINES = 64


class _OrderedLines(threading.local):
    def __init__(self) -> None:
        self.lines: dict[SharedWrite, None] = {}

    def note(self, lines: Iterable[SharedWrite]) -> None:
        if len(self.lines) >= MOST_LINES:
            self.lines.clear()
        self.lines.update(dict.fromkeys(lines))

    def take(self) -> list[SharedWrite]:
        taken, self.lines = list(self.lines), {}
        return taken


ordered_lines = _OrderedLines()
