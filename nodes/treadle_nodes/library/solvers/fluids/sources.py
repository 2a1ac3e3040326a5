"""Where smoke and fuel appear: in a mesh, round points, or in volumes."""

import itertools

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_nodes.library.solvers import state
from treadle_nodes.library.solvers.colliders import mesh_arrays, still_mesh
from treadle_nodes.library.solvers.fluids.boxes import Box, place_of
from treadle_nodes.library.solvers.spaces import Space
from treadle_ogn import Bundle, GraphError
from treadle_ogn.toolkit import realized

_VOLUME_NAMES = ("density", "distance")


@wp.kernel
def _mark_balls(space: Space, points: wp.array[wp.vec3], widths: wp.array[float], marks: wp.array3d[wp.vec4]):
    """A ball is never so small as to miss every middle."""
    i = wp.tid()
    middle, radius = (points[i] - wp.vec3(space.origin)) / space.unit, wp.max(0.5 * widths[i] / space.unit, 0.87)
    low, high = wp.vec3i(), wp.vec3i()
    for axis in range(3):
        low[axis] = int(wp.clamp(middle[axis] - radius, 0.0, float(marks.shape[axis])))
        high[axis] = int(wp.clamp(middle[axis] + radius + 1.0, 0.0, float(marks.shape[axis])))
    for x in range(low.x, high.x):
        for y in range(low.y, high.y):
            for z in range(low.z, high.z):
                if wp.length(wp.vec3(float(x), float(y), float(z)) - middle) < radius:
                    marks[x, y, z] = wp.vec4(0.0, 0.0, 0.0, 1.0)


@wp.kernel
def _mark_volume(space: Space, volume: wp.uint64, is_distance: bool, marks: wp.array3d[wp.vec4]):
    x, y, z = wp.tid()
    value = wp.volume_sample_f(volume, wp.volume_world_to_index(volume, place_of(space, x, y, z)), wp.Volume.LINEAR)
    share = wp.where(is_distance, wp.clamp(0.5 - value / space.unit, 0.0, 1.0), value)
    if share > marks[x, y, z].w:
        marks[x, y, z] = wp.vec4(0.0, 0.0, 0.0, share)


def _corners_of(volume: wp.Volume) -> NDArray[np.float64]:
    """Those of the box round its tiles, in the world."""
    tiles, info = volume.get_tiles().numpy(), volume.get_grid_info()
    voxels = np.array(list(itertools.product(*zip(tiles.min(axis=0) - 1, tiles.max(axis=0) + 8, strict=True))))
    return np.asarray(voxels @ np.array(info.transform_matrix, np.float64).reshape(3, 3).T + np.array(info.translation))


class Source:
    """A mesh, or else balls as wide as its points' `widths`; and any volumes. It lies within `corners`, in cells."""

    def __init__(self, geometry: Bundle, whole: Box) -> None:
        geometry, self._mesh, self._points, self.corners = realized(geometry), None, None, np.zeros((0, 3))
        # Merge numbers the volumes that share a name.
        named = [(name.rstrip("_0123456789"), each) for name, each in geometry.volumes.items()]
        named = [(name, each) for name, each in named if name in _VOLUME_NAMES and each.dtype is wp.float32]
        self._volumes = [(name, state.volume_on(each, whole.device)) for name, each in named if each.get_tile_count()]
        if len(geometry.get("faceVertexIndices", ())):
            self._points, indices = mesh_arrays(geometry, "source", whole.device)
            self._mesh, self.corners = still_mesh(self._points, indices), whole.corners_of(self._points)
        elif state.has_points(geometry):
            self._points = state.per_point(geometry, "points", wp.vec3, whole.device, "source")
            self._widths = state.per_point(geometry, "widths", wp.float32, whole.device, "source")
            state.longest(self._points, "points", "source")
            reach = 0.5 * float(np.nan_to_num(self._widths.numpy()).max()) / whole.cell
            self.corners = whole.corners_of(self._points) + np.array([[-reach], [reach]])
        elif geometry.volumes and not named:
            raise GraphError(
                "a source's volume must hold floats, and be named density or distance", key="inputs.source"
            )
        for _, volume in self._volumes:
            self.corners = np.concatenate([self.corners, (_corners_of(volume) - whole.origin) / whole.cell])

    def marks(self, box: Box) -> wp.array:
        """The last part of each cell's vector is its share of the rates."""
        marks = box.zeros(wp.vec4)
        if self._mesh and self._points is not None:
            box.mark(marks, self._mesh, self._points, 0.0)
        elif self._points is not None:
            wp.launch(_mark_balls, len(self._points), [box.space, self._points, self._widths, marks], device=box.device)
        for name, volume in self._volumes:
            wp.launch(_mark_volume, box.shape, [box.space, volume.id, name == "distance", marks], device=box.device)
        return marks
