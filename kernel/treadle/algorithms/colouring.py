"""Colouring the nodes of a graph so that no edge joins two of one colour. Each colour can then run in parallel."""

from __future__ import annotations

import enum
import math
import operator
import warnings
from typing import Any

import numpy as np

from treadle.base import recording
from treadle.base.errors import ArrayError
from treadle.memory.array import array
from treadle.memory.creation import zeros
from treadle.memory.devices import CPU, Device
from treadle.memory.host_memory import HostArray
from treadle.runtime.kernel import Kernel
from treadle.runtime.launch import launch
from treadle.types.layout import LONGEST_AXIS
from treadle.types.scalars import int32


class GraphColoringAlgorithm(enum.IntEnum):
    """The order in which nodes take their first free colour."""

    MCS = 0
    """Most neighbours coloured first. It usually needs fewer colours."""
    GREEDY = 1
    """Most neighbours first."""


def _on_host(values: array, name: str, rank: int) -> HostArray:
    if not isinstance(values, array) or values.dtype is not int32 or values.shape[1:] != (2,) * (rank - 1):
        raise ArrayError(f"{name} is an int32 array of shape {'(n,)' if rank == 1 else '(n, 2)'}, not {values!r}")
    if recording.is_capturing():
        raise ArrayError("a graph cannot be coloured inside a capture")
    return values.numpy()


def _check_below(values: HostArray, limit: int, what: str) -> None:
    if len(wrong := values[(values < 0) | (values >= limit)]):
        raise ArrayError(f"{what} must be from 0 to {limit - 1}, not {wrong[0]}")


def _neighbours(edges: array, count: int) -> tuple[HostArray, HostArray]:
    """An edge that is repeated counts once, and one from a node to itself not at all."""
    pairs = _on_host(edges, "edges", 2).astype(np.int64)
    _check_below(pairs, count, "the nodes of an edge")
    a, b = pairs[pairs[:, 0] != pairs[:, 1]].T
    nodes, others = np.divmod(np.unique(np.concatenate([a * count + b, b * count + a])), max(count, 1))
    return np.searchsorted(nodes, np.arange(count + 1)).astype(np.int32), others.astype(np.int32)


def _run(kernel: Kernel, *arguments: Any) -> None:
    launch(kernel, 1, arguments, device=CPU, record_tape=False)


def graph_coloring_assign(
    edges: array, node_colors: array, algorithm: GraphColoringAlgorithm = GraphColoringAlgorithm.MCS
) -> int:
    """Fill `node_colors` with a colour from 0 for each node, and give the number of colours."""
    from treadle.algorithms.kernels.colouring import first_fit, order_by_ties

    count = len(_on_host(node_colors, "node_colors", 1))
    starts, others = _neighbours(edges, count)
    order = np.argsort(-np.diff(starts), kind="stable").astype(np.int32)
    if GraphColoringAlgorithm(algorithm) is GraphColoringAlgorithm.MCS:
        _run(order_by_ties, starts, others, zeros(2 * count + 3 + len(others), int32, CPU), order)
    colours = np.full(count, -1, np.int32)
    _run(first_fit, starts, others, order, zeros(count, int32, CPU), colours)
    node_colors.assign(colours)
    return int(colours.max(initial=-1)) + 1


def graph_coloring_balance(
    edges: array,
    node_colors: array,
    color_count: int,
    target_max_min_ratio: float,
    *,
    max_iterations: int | None = None,
) -> float:
    """Move nodes to smaller colours until the largest is within a ratio of the smallest, and give the ratio reached.

    It stops sooner if no node can move, and with a warning after `max_iterations` moves, by default one for each node.
    """
    from treadle.algorithms.kernels.colouring import even_out

    colours = _on_host(node_colors, "node_colors", 1).copy()
    if isinstance(max_iterations, bool):
        raise TypeError("max_iterations is a whole number, not a bool")
    most = len(colours) if max_iterations is None else operator.index(max_iterations)
    if not 0 <= most <= LONGEST_AXIS:
        raise ValueError(f"max_iterations must be from 0 to {LONGEST_AXIS}, not {most}")
    starts, others = _neighbours(edges, len(colours))
    _check_below(colours, color_count, "a node's colour")
    sizes = np.bincount(colours, minlength=color_count).astype(np.int32)
    moves_left, before = np.array([most], np.int32), -1
    while before != moves_left[0] >= 0:
        before = moves_left[0]
        _run(even_out, starts, others, target_max_min_ratio, moves_left, np.zeros_like(sizes), sizes, colours)
    node_colors.assign(colours)
    ratio = 1.0 if not len(colours) else float(sizes.max() / sizes.min()) if sizes.min() else math.inf
    if moves_left[0] < 0:
        warnings.warn(f"balancing stopped after {most} moves, at a ratio of {ratio:g}", stacklevel=2)
    return ratio


def graph_coloring_get_groups(
    node_colors: array, color_count: int, return_wp_array: bool = True, device: Device | str | None = "cpu"
) -> tuple[Any, ...]:
    """The nodes of each colour in rising order, as arrays on `device` or else as NumPy's."""
    colours = _on_host(node_colors, "node_colors", 1)
    _check_below(colours, color_count, "a node's colour")
    ends = np.cumsum(np.bincount(colours, minlength=color_count))
    groups = np.split(np.argsort(colours, kind="stable").astype(np.int32), ends)[:-1]
    return tuple(array(group, int32, device=device) if return_wp_array else group for group in groups)
