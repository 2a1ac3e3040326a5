"""Ranks that rise along every wire, so that most new wires are seen to make no cycle without a search."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from graphlib import TopologicalSorter

from treadle_ogn.model.records import Node

Neighbours = Callable[[str], Iterable[str]]


class Ranking:
    """It catches up with the nodes named in `edited` when it is next asked."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.edited = set(nodes)
        self._nodes = nodes
        self._ranks: dict[str, float] = {}

    def reaches(self, start: str, goal: str, consumers: Neighbours) -> bool:
        """Whether wires lead from `start` to `goal`."""
        self._catch_up(consumers)
        if start == goal or self._ranks[goal] <= self._ranks[start]:
            return start == goal
        low, high, ranks = self._ranks[start], self._ranks[goal], self._ranks
        forwards = _walk(start, lambda name: [each for each in consumers(name) if ranks[each] <= high])
        backwards = _walk(goal, lambda name: [each for each in self._sources(name) if ranks[each] >= low])
        return any(ahead == goal or behind == start for ahead, behind in zip(forwards, backwards, strict=False))

    def _sources(self, name: str) -> Iterable[str]:
        return self._nodes[name].sources()

    def _catch_up(self, consumers: Neighbours) -> None:
        ranks, present = self._ranks, []
        for name in self.edited:
            present.append(name) if name in self._nodes else ranks.pop(name, None)
        self.edited = set()
        if fresh := {name: list(self._sources(name)) for name in present if name not in ranks}:
            for name in TopologicalSorter(fresh).static_order():
                if name in fresh:
                    ranks[name] = 1.0 + max((ranks[source] for source in fresh[name]), default=0.0)
        for name in present:
            for source in self._sources(name):
                if ranks[source] >= ranks[name]:
                    self._put_in_order(source, name, consumers)

    def _put_in_order(self, source: str, target: str, consumers: Neighbours) -> None:
        """Mend one wire and spoil no other: move one end if there is room, or else the smaller side as a whole."""
        ranks = self._ranks
        floor = max((ranks[each] for each in self._sources(source)), default=ranks[target] - 2)
        if floor < (between := (floor + ranks[target]) / 2) < ranks[target]:
            ranks[source] = between
            return
        ceiling = min((ranks[each] for each in consumers(target)), default=ranks[source] + 2)
        if ranks[source] < (between := (ranks[source] + ceiling) / 2) < ceiling:
            ranks[target] = between
            return
        sides = [(_walk(target, consumers), 1), (_walk(source, self._sources), -1)]
        found: tuple[list[str], list[str]] = ([], [])
        turn = 0
        while (name := next(sides[turn][0], None)) is not None:
            found[turn].append(name)
            turn = 1 - turn
        # Whole steps in turn, since adding one number to all could round two close ranks together.
        rank, step = ranks[target if turn else source], sides[turn][1]
        for name in sorted(found[turn], key=lambda name: step * ranks[name]):
            rank = ranks[name] = step * max(step * rank + 1, step * ranks[name])


def _walk(start: str, neighbours: Neighbours) -> Iterator[str]:
    seen, waiting = {start}, [start]
    yield start
    while waiting:
        for name in neighbours(waiting.pop()):
            if name not in seen:
                seen.add(name)
                waiting.append(name)
                yield name
