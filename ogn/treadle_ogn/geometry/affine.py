"""Affine transforms, many at once, and the parts of them that attributes follow."""

from functools import cached_property
from typing import Any

import numpy as np

from treadle_ogn.geometry.arrays import Array


class Affine:
    """A list of 4 x 4 matrices for column vectors: the translation is the last column."""

    def __init__(self, matrices: Any) -> None:
        self.matrices = np.asarray(matrices, np.float64).reshape(-1, 4, 4)
        self.linear, self.shifts = self.matrices[:, :3, :3], self.matrices[:, :3, 3]

    def __len__(self) -> int:
        return len(self.matrices)

    @cached_property
    def mirrors(self) -> Array:
        return self._volumes < 0

    @cached_property
    def growth(self) -> Array:
        """By how much each multiplies a length that has no direction."""
        growth: Array = np.cbrt(abs(self._volumes))
        return growth

    @cached_property
    def across(self) -> Array:
        """The inverse transposes, up to a factor. As cofactors, they also serve a transform that flattens."""
        largest = abs(self._cofactors).max(axis=(1, 2))
        factors = np.where(self.mirrors, -1.0, 1.0) / np.where(largest > 0, largest, 1.0)
        across: Array = self._cofactors * factors[:, None, None]
        return across

    @cached_property
    def turns(self) -> Array:
        """The nearest rotations, as quaternions. A mirroring is a rotation and a scale of -1."""
        left, _, right = np.linalg.svd(np.nan_to_num(self.linear, posinf=0.0, neginf=0.0))
        rotations = left @ right
        (a, b, c), (d, e, f), (g, h, i) = (rotations * np.linalg.det(rotations)[:, None, None]).transpose(1, 2, 0)
        # Row k is the quaternion times four of its component k, so the row with the largest diagonal is the soundest.
        rows = np.array(
            [
                [1 + a - e - i, b + d, c + g, h - f],
                [b + d, 1 - a + e - i, f + h, c - g],
                [c + g, f + h, 1 - a - e + i, d - b],
                [h - f, c - g, d - b, 1 + a + e + i],
            ]
        ).transpose(2, 0, 1)
        return unit(rows[np.arange(len(rows)), np.diagonal(rows, axis1=1, axis2=2).argmax(axis=1)])

    @cached_property
    def _cofactors(self) -> Array:
        return np.cross(np.roll(self.linear, -1, axis=1), np.roll(self.linear, -2, axis=1))

    @cached_property
    def _volumes(self) -> Array:
        volumes: Array = (self.linear[:, 0] * self._cofactors[:, 0]).sum(axis=1)
        return volumes


def composed(places: Array, turns: Array, scales: Array) -> Array:
    """The 4 x 4 matrices that scale, then turn by a quaternion, then move."""
    matrices = np.zeros((len(places), 4, 4))
    matrices[:, :3, :3] = turned_axes(turns).swapaxes(1, 2) * scales[:, np.newaxis]
    matrices[:, :3, 3], matrices[:, 3, 3] = places, 1.0
    return matrices


def unit(vectors: Array) -> Array:
    """At length 1 along the last axis; zero where there is no direction."""
    lengths = np.sqrt(np.einsum("...k,...k", vectors, vectors))[..., np.newaxis]
    result: Array = np.divide(vectors, lengths, out=np.zeros_like(vectors), where=(lengths > 0) & (lengths < np.inf))
    return result


def quaternion_product(after: Array, before: Array) -> Array:
    (u, s), (v, t) = ((each[..., :3], each[..., 3:]) for each in (after, before))
    return np.concatenate([s * v + t * u + np.cross(u, v), s * t - (u * v).sum(axis=-1, keepdims=True)], axis=-1)


def turned_axes(turns: Array) -> Array:
    """For each quaternion, rows that say where it takes X, Y and Z."""
    turns = unit(np.asarray(turns, np.float64))[:, np.newaxis]
    twice = 2.0 * np.cross(turns[..., :3], np.eye(3))
    axes: Array = np.eye(3) + turns[..., 3:] * twice + np.cross(turns[..., :3], twice)
    return axes
