"""USD's implicit shapes as meshes, with shared points and outward faces."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from treadle_nodes.formats.values import mesh_of
from treadle_ogn import Bundle
from treadle_ogn.geometry.arrays import Array

SHAPES = ("Cube", "Sphere", "Plane", "Cone", "Cylinder", "Cylinder_1", "Capsule", "Capsule_1")
_SPHERE_CELLS, _SEGMENTS, _CAP_RINGS = 12, 32, 8


def shape_mesh(kind: str, get: Callable[[str], Any]) -> Bundle:
    """`get` gives the prim's attributes, and None for those that it lacks."""

    def size(*names: str) -> float:
        return next((float(value) for value in map(get, names) if value is not None), 0.0)

    if kind in ("Cube", "Sphere"):
        points, quads = _cube(_SPHERE_CELLS if kind == "Sphere" else 1)
        points = points / (np.linalg.norm(points, axis=1, keepdims=True) if kind == "Sphere" else 2.0)
        return mesh_of(points * size("radius" if kind == "Sphere" else "size"), np.full(len(quads), 4), quads.ravel())
    turn = {"X": 1, "Y": 2}.get(get("axis"), 0)  # These shapes are made about Z.
    if kind == "Plane":
        sides = [size("width"), size("length")][:: -1 if turn else 1]
        points = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * [*sides, 0] / 2
        return mesh_of(np.roll(points, turn, axis=1), np.array([4]), np.arange(4))
    half, bottom, top = size("height") / 2, size("radiusBottom", "radius"), size("radiusTop", "radius")
    if kind.startswith("Capsule"):
        angles = np.linspace(0, np.pi / 2, _CAP_RINGS + 1)[1:]
        cap = np.stack([np.sin(angles), np.cos(angles)], axis=1)
        rings = np.concatenate([cap * [bottom, -bottom] - [0, half], cap[::-1] * top + [0, half]])
        points, counts, indices = _turned(-half - bottom, rings, half + top)
    else:
        points, counts, indices = _turned(-half, np.array([[bottom, -half], [top, half]][: 1 + (kind != "Cone")]), half)
    return mesh_of(np.roll(points, turn, axis=1), counts, indices)


def _cube(cells: int) -> tuple[Array, Array]:
    """The points and quads of the cube from -1 to 1."""
    cell = np.stack(np.meshgrid(range(cells), range(cells)), axis=-1).reshape(-1, 1, 2)
    square = 2 * (cell + np.array([(0, 0), (1, 0), (1, 1), (0, 1)])) - cells
    top = np.concatenate([square, np.full((len(square), 4, 1), cells)], axis=-1)
    sides = np.concatenate([np.roll(side, turn, axis=-1) for side in (top, -top[:, ::-1]) for turn in range(3)])
    points, corners = np.unique(sides.reshape(-1, 3), axis=0, return_inverse=True)
    return points / cells, corners.reshape(-1, 4)


def _turned(low: float, rings: Array, high: float) -> tuple[Array, Array, Array]:
    """Rings of a radius and a height, from the bottom up, between two poles."""
    angles = np.arange(_SEGMENTS) * 2 * np.pi / _SEGMENTS
    radii, heights = rings[:, :1], rings[:, 1:].repeat(_SEGMENTS, axis=1)
    points = np.stack([radii * np.cos(angles), radii * np.sin(angles), heights], axis=-1).reshape(-1, 3)
    here = np.arange(len(points)).reshape(-1, _SEGMENTS)
    ahead, pole = np.roll(here, -1, axis=1), np.full(_SEGMENTS, len(points))
    quads = np.stack([here[:-1], ahead[:-1], ahead[1:], here[1:]], axis=-1).ravel()
    fans = np.stack([[pole, ahead[0], here[0]], [pole + 1, here[-1], ahead[-1]]]).transpose(0, 2, 1).ravel()
    counts = np.repeat([4, 3], [len(quads) // 4, len(fans) // 3])
    return np.concatenate([points, [[0, 0, low], [0, 0, high]]]), counts, np.concatenate([quads, fans])
