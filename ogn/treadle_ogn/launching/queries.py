"""What `mesh`, `hashGrid` and `volume` ports receive. Meshes and grids are kept with the output that they come from."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import treadle as wp
from treadle_ogn.base.errors import GraphError
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.geometry.placing import realized
from treadle_ogn.geometry.triangulation import triangles_of

_MOST_GRIDS = 4
_SAMPLED = 1024
_POINTS_IN_A_CELL = 4


class Queries:
    """The mesh and the grids of one output's geometry."""

    def __init__(self) -> None:
        self._mesh: Any = None
        self._faces: wp.array | None = None
        self._mesh_stamp: int | None = None
        self._fresh = False
        """It is as a node that can tell needs it: never refitted, and with winding numbers."""
        self._grids: dict[float, tuple[int, Any]] = {}

    def mesh(self, geometry: Bundle, stamp: int, refit: bool, device: wp.Device) -> Any:
        """The geometry as a wp.Mesh, or None if it has no faces. `stamp` changes whenever the geometry does."""
        mesh = self._mesh
        if stamp == self._mesh_stamp and (refit or self._fresh) and mesh.points.device == device:
            return mesh
        geometry = realized(geometry, volumes=False)
        if not all(name in geometry and geometry[name].size for name in ("points", "faceVertexIndices")):
            return None
        points, faces = _vectors(geometry, "points").to(device), triangles_of(geometry).indices
        has_velocities = "velocities" in geometry
        velocities = _vectors(geometry, "velocities").to(device) if has_velocities else wp.zeros_like(points)
        self._mesh = self._mesh_stamp = None  # Until it is whole again.
        reusable = mesh is not None and len(mesh.points) == len(points) and mesh.points.device == device
        if reusable and self._has_faces(faces):
            # On a GPU, looking would cost more than the refit.
            moved = device.is_cuda or mesh.points.numpy().tobytes() != points.numpy().tobytes()
            if refit or (self._fresh and not moved):
                mesh.velocities.assign(velocities)
                if moved:
                    mesh.points.assign(points)
                    mesh.refit()
                    self._fresh = False
                self._mesh, self._mesh_stamp = mesh, stamp
                return mesh
        if not faces.size:
            return None
        self._mesh = wp.Mesh(
            points=wp.clone(points),
            indices=wp.clone(faces, device),
            velocities=wp.clone(velocities),
            support_winding_number=not refit,
        )
        self._faces, self._mesh_stamp, self._fresh = faces, stamp, not refit
        return self._mesh

    def _has_faces(self, faces: wp.array) -> bool:
        return faces is self._faces or (self._faces is not None and np.array_equal(faces.numpy(), self._faces.numpy()))

    def grid(self, geometry: Bundle, stamp: int, cell_size: float, device: wp.Device) -> Any:
        """The geometry's points in a wp.HashGrid, or None if it has none."""
        if not 0.0 < cell_size < math.inf:
            raise GraphError(f"a grid's cell size must be above zero and finite, not {cell_size}")
        geometry = realized(geometry, volumes=False)
        if "points" not in geometry or not geometry["points"].size:
            return None
        points = _vectors(geometry, "points").to(device)
        built_for, grid = self._grids.pop(cell_size, (None, None))
        # The table's size sets the order of neighbours, so it depends on nothing but the points.
        side = 2 ** min(max(math.ceil(math.log2(len(points)) / 3) + 1, 4), 7)
        if grid is None or grid[0] != (side, device):
            built_for, grid = None, ((side, device), wp.HashGrid(side, side, side, device=device))
        if built_for != stamp:
            grid[1].build(points, cell_size)
        self._grids = dict(list(self._grids.items())[1 - _MOST_GRIDS :]) | {cell_size: (stamp, grid)}
        return grid[1]


def fitted_grid(points: wp.array, device: wp.Device) -> wp.HashGrid:
    """A grid for queries of any radius: a cell that holds points holds a few, be they a line, a sheet or a solid."""
    host, chance = points.numpy(), np.random.Generator(np.random.PCG64(0))
    some = host[chance.choice(len(host), _SAMPLED, replace=False)] if len(host) > _SAMPLED else host
    some = np.unique(some[np.isfinite(some).all(axis=1)], axis=0).astype(np.float64)
    extent = np.ptp(some, axis=0) if len(some) else np.zeros(3)
    cell = extent.max()
    if len(some) > 4 * _POINTS_IN_A_CELL:
        gaps = np.sort(np.linalg.norm(some[:: -(-len(some) // 16), np.newaxis] - some, axis=2), axis=1)
        close, far = np.median(gaps[:, [_POINTS_IN_A_CELL, 4 * _POINTS_IN_A_CELL]], axis=0)
        cell = 2 * close * (len(some) / len(host)) ** np.clip(math.log(far / close, 4), 1 / 3, 1)
    # The cells set the order of neighbours, so their size is rounded far beyond what machines differ by.
    cell = 2.0 ** round(math.log2(min(cell, 1e30))) if cell > 1e-30 else 1.0
    sides = [int(min(length / cell + 2, 2**20)) for length in extent]
    while math.prod(sides) > min(4 * len(host) + 64, 2**28):
        sides[sides.index(max(sides))] = (max(sides) + 1) // 2
    grid = wp.HashGrid(sides[0], sides[1], sides[2], device=device)
    grid.build(points.to(device), cell)
    return grid


def _vectors(geometry: Bundle, name: str) -> wp.array:
    array = geometry[name]
    if array.dtype is not wp.vec3 or array.shape != geometry["points"].shape[:1]:
        raise GraphError(f"the geometry's '{name}' must hold one float[3] for each point")
    return array
