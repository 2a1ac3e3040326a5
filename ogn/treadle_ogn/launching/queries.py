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


def _vectors(geometry: Bundle, name: str) -> wp.array:
    array = geometry[name]
    if array.dtype is not wp.vec3 or array.shape != geometry["points"].shape[:1]:
        raise GraphError(f"the geometry's '{name}' must hold one float[3] for each point")
    return array
