"""The triangles that marching cubes draws for each way a cube's corners can lie inside or outside.

A corner's number has a bit for each axis, x lowest, and an edge's is `3 * its lower corner + its axis`.
Each face cuts off its runs of inside corners. That depends on the face alone, so neighbouring cubes agree and the
surface is watertight. The cuts join into loops, which are filled without any triangle's side lying in a face.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from treadle.memory.host_memory import HostArray

MOST_TRIANGLES = 5


def _edge(corner: int, other: int) -> int:
    return 3 * (corner & other) + (corner ^ other).bit_length() - 1


def _faces() -> Iterator[list[int]]:
    """Each face's corners, anticlockwise from outside."""
    for axis in range(3):
        across, up = 1 << (axis + 1) % 3, 1 << (axis + 2) % 3
        yield [0, up, across | up, across]
        yield [corner | 1 << axis for corner in (0, across, across | up, up)]


_FACES = list(_faces())
_EDGES_OF_FACES = [{_edge(face[at - 1], face[at]) for at in range(4)} for face in _FACES]


def _loops(case: int) -> Iterator[list[int]]:
    following: dict[int, int] = {}
    for face in _FACES:
        inside = [case >> corner & 1 for corner in face]
        crossed = [(inside[at], _edge(face[at - 1], face[at])) for at in range(4) if inside[at] != inside[at - 1]]
        following |= {edge: crossed[(at + 1) % len(crossed)][1] for at, (enters, edge) in enumerate(crossed) if enters}
    while following:
        loop = [min(following)]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        yield loop


def _fillings(loop: Sequence[int]) -> Iterator[list[int]]:
    """The corners of triangles that fill a loop, in each way that adds no side within a face."""
    if len(loop) == 2:
        yield []
    for apex in range(1, len(loop) - 1):
        parts = loop[: apex + 1], loop[apex:]
        if not any(len(part) > 2 and {part[0], part[-1]} <= face for part in parts for face in _EDGES_OF_FACES):
            for before in _fillings(parts[0]):
                yield from ([*before, loop[0], loop[apex], loop[-1], *after] for after in _fillings(parts[1]))


@cache
def case_table() -> HostArray:
    """For each case, its number of triangles and then the edge under each of their corners."""
    table = np.zeros((256, 1 + 3 * MOST_TRIANGLES), np.int32)
    for case, row in enumerate(table):
        edges = [edge for loop in _loops(case) for edge in next(_fillings(loop))]
        row[: 1 + len(edges)] = len(edges) // 3, *edges
    return table
