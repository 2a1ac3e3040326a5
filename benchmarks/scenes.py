"""The data of the workloads, in NumPy, the same for every library."""

import numpy as np

REACH = 0.066
GRID_SIDE = 64


def random_points(count, seed=7):
    return np.random.default_rng(seed).uniform(-1, 1, (count, 3)).astype(np.float32)


def wave_heights():
    return np.random.default_rng(7).random((3, 2048, 2048), dtype=np.float32)


def hills(side=300):
    """The points and triangles of a terrain."""
    x, z = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    points = np.dstack([x, 0.2 * np.sin(6 * x) * np.cos(5 * z), z]).reshape(-1, 3).astype(np.float32)
    numbers = np.arange(side * side, dtype=np.int32).reshape(side, side)
    a, b, c, d = numbers[:-1, :-1], numbers[:-1, 1:], numbers[1:, :-1], numbers[1:, 1:]
    return points, np.dstack([a, b, c, b, d, c]).reshape(-1, 3)


def places_near_hills():
    return random_points(50_000) * np.float32([1.0, 0.3, 1.0])


def places_to_aim_at():
    return random_points(200_000) * np.float32(0.8)


def tree_of_hills(depth=16):
    """For libraries with no mesh of their own: a complete tree of boxes, split at medians, over sorted triangles.

    Node n has children 2n and 2n + 1. Gives the boxes, the triangles' corners, and where each leaf starts among them.
    """
    points, triangles = hills()
    corners = points[triangles]
    for level in range(depth + 1):
        starts = np.arange(2**level + 1) * len(corners) >> level
        if level < depth:
            centres, node = corners.mean(1), np.repeat(np.arange(2**level), np.diff(starts))
            extent = np.maximum.reduceat(centres, starts[:-1]) - np.minimum.reduceat(centres, starts[:-1])
            corners = corners[np.lexsort((centres[np.arange(len(centres)), extent.argmax(1)[node]], node))]
    boxes = np.zeros((2 << depth, 2, 3), np.float32)
    for level in range(depth + 1):
        first = starts[: -1 : 1 << depth - level]
        boxes[1 << level : 2 << level, 0] = np.minimum.reduceat(corners.min(1), first)
        boxes[1 << level : 2 << level, 1] = np.maximum.reduceat(corners.max(1), first)
    return boxes, corners, starts.astype(np.int32)
