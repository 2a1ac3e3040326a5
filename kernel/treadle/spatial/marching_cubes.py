"""Turning a dense field into a triangle mesh."""

from __future__ import annotations

from typing import Any

import numpy as np

from treadle.algorithms.whole_arrays import array_scan
from treadle.base.recording import paused
from treadle.memory.api import array, empty
from treadle.memory.devices import Device
from treadle.runtime.launch import launch
from treadle.spatial.checks import GeometryError, checked_array
from treadle.spatial.cube_cases import MOST_TRIANGLES, case_table
from treadle.spatial.kernels import marching_cubes as kernels
from treadle.types.api import float32, int32, uint8, vec3
from treadle.types.nesting import as_numpy

MOST_SAMPLES = 2**31 // MOST_TRIANGLES


class MarchingCubes:
    """Finds the surface on which a field of `nx` by `ny` by `nz` samples has some value.

    The first and last samples lie at `lower` and `upper`; by default each lies at its index. The output sizes itself
    on the field's device, so `max_verts`, `max_tris` and `device` are accepted for Warp's sake and change nothing.
    """

    def __init__(
        self,
        nx: int,
        ny: int,
        nz: int,
        lower: Any = None,
        upper: Any = None,
        *,
        max_verts: int = 0,
        max_tris: int = 0,
        device: Device | str | None = None,
    ) -> None:
        self.resize(nx, ny, nz)
        self.lower, self.upper = lower, upper
        self.verts, self.indices = empty(0, vec3, device), empty(0, int32, device)

    def resize(self, nx: int, ny: int, nz: int, max_verts: int = 0, max_tris: int = 0) -> None:
        """Expect fields of another shape."""
        self.nx, self.ny, self.nz = nx, ny, nz

    def surface(self, field: array, threshold: float) -> None:
        """Set `verts` and `indices` to what `extract` gives."""
        if checked_array("a field", field, float32, ndim=3).shape != (self.nx, self.ny, self.nz):
            raise GeometryError(f"expected a field of shape {(self.nx, self.ny, self.nz)}, not {field.shape}")
        self.verts, self.indices = self.extract(field, threshold, lower=self.lower, upper=self.upper)

    @staticmethod
    def extract(field: array, threshold: float = 0.0, *, lower: Any = None, upper: Any = None) -> tuple[array, array]:
        """Shared vertices, and three indices for each triangle, which faces the greater values. NaN counts as great."""
        shape, device = checked_array("a field", field, float32, ndim=3).shape, field.device
        if field.size > MOST_SAMPLES:
            raise GeometryError(f"a field can have up to {MOST_SAMPLES:,} samples, not {field.size:,}")
        if min(shape) < 2:
            return empty(0, vec3, device), empty(0, int32, device)
        origin, steps = np.zeros(3) if lower is None else as_numpy(lower, float), np.subtract(shape, 1)
        spacing = ((steps if upper is None else as_numpy(upper, float)) - origin) / steps
        table, cases = array(case_table(), int32, device=device), empty(shape, uint8, device)
        ends = vertex_ends, _ = [empty(shape, int32, device) for _ in range(2)]
        with paused():
            launch(kernels.classify_cubes, shape, [field, threshold, table, cases, *ends], device=device)
            vertex_count, triangle_count = (_accumulate(each.flatten()) for each in ends)
            indices = empty(3 * triangle_count, int32, device)
            launch(kernels.join_vertices, shape, [table, cases, *ends, indices], device=device)
        vertices = empty(vertex_count, vec3, device)
        vertices.requires_grad = field.requires_grad
        placing = vec3(*origin), vec3(*spacing)
        launch(kernels.place_vertices, shape, [field, threshold, cases, vertex_ends, *placing, vertices], device=device)
        return vertices, indices

    def __del__(self) -> None:
        """There is nothing to free, but code written for Warp may call this."""


def _accumulate(counts: array) -> int:
    array_scan(counts, counts, inclusive=True)
    return int(counts[-1:].numpy()[0])
