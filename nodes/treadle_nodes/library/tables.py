"""Lists of lists, and connected pieces, for nodes that work on NumPy arrays."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_ogn import Bundle
from treadle_ogn.toolkit import Array, running_starts, vectors


def launch(kernel: wp.Kernel, dim: int | tuple[int, ...], *arguments: Any) -> None:
    """On the CPU, where a NumPy array can stand for an array of the kernel's."""
    wp.launch(kernel, dim, arguments, device="cpu")


def ints(values: Any) -> Array:
    return np.ascontiguousarray(values, np.int32)


def floats(values: Any) -> Array:
    return np.ascontiguousarray(values, np.float32)


def places_of(geometry: Bundle, key: str = "inputs.geometry") -> Array:
    """The points in double precision, so that differences hold far from the origin."""
    return vectors(geometry, key=key).numpy().astype(np.float64)


def spread(counts: Array) -> tuple[Array, Array]:
    """For all the members of lists with these lengths: the list that each is in, and its place there."""
    owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    return owners, np.arange(len(owners), dtype=np.int32) - running_starts(counts)[owners]


def sums(keys: Array, values: Array, count: int) -> Array:
    """The total of the numbers, or the vectors, under each key."""
    if values.ndim == 1:
        return np.bincount(keys, values, count).astype(np.float64)
    return np.stack([sums(keys, column, count) for column in values.T], axis=1)


def dots(first: Array, second: Array) -> Array:
    products: Array = np.einsum("...k,...k", first, second)
    return products


def lengths(values: Array) -> Array:
    return np.sqrt(dots(values, values))


def ratios(above: Array, below: Array) -> Array:
    """Zero where there is nothing to divide by."""
    with np.errstate(all="ignore"):
        return np.where(below != 0, above / below, 0.0)


def units(values: Array) -> Array:
    return ratios(values, lengths(values)[..., np.newaxis])


@wp.func
def _root(parents: wp.array[int], start: int) -> int:
    at = start
    while parents[at] != at:
        parents[at] = parents[parents[at]]
        at = parents[at]
    return at


@wp.kernel
def _join(firsts: wp.array[int], seconds: wp.array[int], parents: wp.array[int]) -> None:
    """One thread. A parent is never above its child, so a last pass in order can number the pieces."""
    for link in range(len(firsts)):
        a, b = _root(parents, firsts[link]), _root(parents, seconds[link])
        parents[wp.max(a, b)] = wp.min(a, b)
    count = int(0)
    for i in range(len(parents)):
        if parents[i] == i:
            parents[i] = count
            count += 1
        else:
            parents[i] = parents[parents[i]]


def pieces_of(count: int, firsts: Array, seconds: Array) -> Array:
    """The piece of each of `count` things that these pairs link, numbered in order of their first members."""
    pieces = np.arange(count, dtype=np.int32)
    launch(_join, 1, ints(firsts), ints(seconds), pieces)
    return pieces


def are_outvoted(count: int, one: Array, other: Array, clash: Array) -> Array:
    """Which faces to turn over, so that no two neighbours `clash`.

    Each is linked to its neighbours twice: as it is, and turned over. The side with more faces as is wins.
    """
    sides = pieces_of(2 * count, np.append(one, one + count), np.append(other + count * clash, other + count * ~clash))
    votes = np.bincount(sides[:count], minlength=2 * count) - np.arange(2 * count) / (2 * count + 1)
    return np.asarray(votes[sides[count:]] > votes[sides[:count]])


def renumbered(keys: Array) -> tuple[Array, Array]:
    """The distinct ones of some indices, in order; and the place of each index among those."""
    is_used = np.zeros(keys.max(initial=-1) + 1, bool)
    is_used[keys] = True
    return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[keys]


def first_members(keys: Array, count: int) -> Array:
    """Where each key below `count` is first found; -1 if nowhere."""
    firsts = np.full(count, len(keys), np.int32)
    np.minimum.at(firsts, keys, np.arange(len(keys), dtype=np.int32))
    return np.where(firsts < len(keys), firsts, -1)
