"""Splitting polygons into triangles: a fan where the polygon is convex, and clipped ears where it is not."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

import treadle as wp
from treadle_ogn.base.errors import GraphError
from treadle_ogn.geometry import kernels
from treadle_ogn.geometry.arrays import Array, frozen_array
from treadle_ogn.geometry.attributes import vectors
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.geometry.topology import Chains, running_starts, table, topology_of

TRIANGLE_KERNELS = (kernels.split,)

Run = Callable[..., None]
"""Launches a kernel, as `context.run` does."""

_latest: WeakKeyDictionary[Chains, Triangles] = WeakKeyDictionary()


class Triangles:
    """For each triangle: its three `corners` and its three `points`, as `vec3i`, and which of the `faces` it is in."""

    def __init__(self, corners: Array, chains: Chains) -> None:
        self.corners = frozen_array(corners, wp.vec3i)
        self.are_fans = False
        """They are known to be what convex faces give."""
        self._counts, self._indices = chains.counts.numpy(), chains.indices.numpy()

    def __len__(self) -> int:
        return len(self.corners)

    @cached_property
    def indices(self) -> wp.array:
        """The points in one flat list, as `wp.Mesh` takes them."""
        return table(self._indices[self.corners.numpy().ravel()])

    @cached_property
    def points(self) -> wp.array:
        return frozen_array(self.indices.numpy().reshape(-1, 3), wp.vec3i)

    @cached_property
    def faces(self) -> wp.array:
        return table(np.repeat(np.arange(len(self._counts)), np.maximum(self._counts - 2, 0)))


def triangles_of(geometry: Bundle, key: str | None = None, run: Run | None = None) -> Triangles:
    """The triangles of the faces as the points now lie. While moving points leave them alike, they are one object."""
    faces = topology_of(geometry, key).faces
    counts, latest = faces.counts.numpy(), _latest.get(faces)
    if latest is not None and 3 * len(latest) == len(faces.indices) and (counts == 3).all():
        return latest
    are_fans = run is None and bool((counts > 3).any()) and not _has_concave_face(faces, geometry, key)
    if latest is not None and latest.are_fans and are_fans:
        return latest
    if (counts == 3).all():
        corners = np.arange(len(faces.indices), dtype=np.int32).reshape(-1, 3)
    else:
        corners = _split(faces, vectors(geometry._read_on(None), key=key).to("cpu"), run)
    if latest is None or not np.array_equal(latest.corners.numpy(), corners):
        if len(corners) and not 0 <= corners.min() <= corners.max() < len(faces.indices):  # From an edited kernel.
            wild = corners[(corners < 0) | (corners >= len(faces.indices))][0]
            raise GraphError(f"a triangle uses corner {wild}, but there are {len(faces.indices)} corners")
        latest = _latest[faces] = Triangles(corners, faces)
    latest.are_fans |= are_fans
    return latest


def _has_concave_face(faces: Chains, geometry: Bundle, key: str | None) -> bool:
    points = vectors(geometry._read_on(None), key=key)
    found, tables = wp.zeros(1, int, device=points.device), (faces.indices, faces.starts)
    arguments = [points, *(each.to(points.device) for each in tables), found]
    wp.launch(kernels.find_concave, len(faces), arguments, device=points.device, record_tape=False)
    return bool(found.numpy()[0])


def _split(faces: Chains, points: wp.array, run: Run | None) -> Array:
    firsts = running_starts(np.maximum(faces.counts.numpy() - 2, 0))
    corners = wp.zeros(int(firsts[-1]), wp.vec3i, device="cpu")
    arguments = [points, faces.indices, faces.starts, table(firsts), wp.clone(faces.following), corners]
    if run:
        run(kernels.split, len(faces), *arguments)
    else:
        wp.launch(kernels.split, len(faces), arguments, device="cpu")
    return corners.numpy()
