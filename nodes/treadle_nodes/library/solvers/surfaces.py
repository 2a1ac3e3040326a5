"""What solvers work out from a mesh's faces and rest shape, once for as long as those stay the same."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_nodes.library.solvers.state import longest
from treadle_ogn import Bundle, GraphError
from treadle_ogn.toolkit import STRUCTURE, topology_of, triangles_of

Table = TypeVar("Table")
_recent: deque[tuple[Any, tuple[wp.array, ...], Any]] = deque(maxlen=12)
_lock = threading.Lock()


class Surface:
    """Polygons by corner: its `point`, its `face`, and the corners `ahead` of it and `behind` it in that face."""

    def __init__(self, geometry: Bundle, rest: wp.array) -> None:
        faces = topology_of(geometry, "inputs.geometry").faces
        tables = (faces.indices, faces.owners, faces.following)
        self.point, self.face, self.ahead = (each.numpy().astype(np.int64) for each in tables)
        self.size, self.first = faces.counts.numpy()[self.face], faces.starts.numpy()[self.face]
        self.behind = np.empty_like(self.ahead)
        self.behind[self.ahead] = np.arange(len(self.ahead))
        longest(rest, "restPoints")
        self.device, self.rest = rest.device, rest.numpy().astype(np.float64)
        self.triangles = triangles_of(geometry.with_attribute("points", rest)).points.numpy().astype(np.int64)

    def areas(self) -> NDArray[np.float64]:
        """Each point's share of the faces round it."""
        origin = self.rest[self.point[self.first]]
        spans = np.cross(self.rest[self.point] - origin, self.rest[self.point[self.ahead]] - origin)
        faces = np.bincount(self.face, np.linalg.norm(spans, axis=1) / 2)
        return np.asarray(np.bincount(self.point, faces[self.face] / self.size, len(self.rest)), np.float64)

    def upload(self, values: NDArray[Any], dtype: Any) -> wp.array:
        return wp.array(np.ascontiguousarray(values, dtype._scalar_._numpy_), dtype=dtype, device=self.device)

    def rows_by_point(self, owners: NDArray[np.int64]) -> tuple[wp.array, Callable[[NDArray[Any], Any], wp.array]]:
        """How many items each point owns, and a function that puts each point's k-th value in row k of a table."""
        counts, order = np.bincount(owners, minlength=len(self.rest)), np.argsort(owners, kind="stable")
        ranks = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)

        def rows(values: NDArray[Any], dtype: Any) -> wp.array:
            table = np.zeros((max(counts.max(), 1), len(counts), *values.shape[1:]), dtype._scalar_._numpy_)
            table[ranks, owners[order]] = values[order]
            return self.upload(table, dtype)

        return self.upload(counts, wp.int32), rows


def faces_of(geometry: Bundle, port: str = "geometry") -> tuple[wp.array, ...]:
    """The arrays that say what the faces are."""
    if not len(geometry.get("faceVertexIndices", ())):
        raise GraphError("this must be a mesh, but it has no faces", key=f"inputs.{port}")
    return tuple(geometry[name] for name in STRUCTURE if name in geometry)


def remembered(key: Any, arrays: tuple[wp.array, ...], make: Callable[[], Table]) -> Table:
    """`make()`, which must depend on nothing but the key and the arrays' content, so that this hides no state."""
    with _lock:
        for at, (known_key, known, table) in enumerate(_recent):
            if known_key == key and len(known) == len(arrays) and all(map(_same, known, arrays)):
                del _recent[at]
                _recent.appendleft((key, arrays, table))
                return cast(Table, table)
    table = make()
    with _lock:
        _recent.appendleft((key, arrays, table))
    return table


def derived(make: Callable[[Surface], Table], geometry: Bundle, rest: wp.array) -> Table:
    arrays = (*faces_of(geometry), rest)
    return remembered((make, rest.device), arrays, lambda: make(Surface(geometry, rest)))


def _same(one: wp.array, other: wp.array) -> bool:
    return one is other or (one.dtype is other.dtype and np.array_equal(one.numpy(), other.numpy()))


@wp.kernel
def _find_normals(
    points: wp.array[wp.vec3], counts: wp.array[int], wings: wp.array2d[wp.vec2i], normals: wp.array[wp.vec3]
):
    i = wp.tid()
    point, total = points[i], wp.vec3()
    for k in range(counts[i]):
        wing = wings[k, i]
        total += wp.cross(points[wing.x] - point, points[wing.y] - point)
    normals[i] = wp.normalize(total)


class Shading:
    """Gives a mesh's point normals as it deforms."""

    def __init__(self, surface: Surface) -> None:
        self._counts, rows = surface.rows_by_point(surface.point)
        wings = surface.point[np.stack([surface.ahead, surface.behind], axis=1)]
        self._wings = rows(wings, wp.vec2i)

    def normals(self, points: wp.array) -> wp.array:
        normals = wp.empty_like(points)
        wp.launch(_find_normals, len(points), [points, self._counts, self._wings, normals], device=points.device)
        return normals
