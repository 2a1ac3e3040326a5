"""Sums over the points near each voxel of a sparse grid. Each tile lists the points that reach it, and gathers."""

import numpy as np

import treadle as wp
from treadle_nodes.library.tables import floats, ints, launch
from treadle_nodes.library.volumes.tiles import FURTHEST_VOXEL, MOST_VOXELS, TILE, VOXELS, voxel_in_tile
from treadle_ogn import Bundle, Context, GraphError
from treadle_ogn.toolkit import Array, check_size, grouped, numbers, running_starts, vectors

BUMP_VOLUME = 64 * np.pi / 315
"""The integral of a bump of radius 1."""
_COARSER = "use a larger voxel size or smaller widths"


@wp.func
def _bump(offset: wp.vec3, radius: float) -> float:
    height = wp.max(1.0 - wp.dot(offset, offset) * (1.0 / (radius * radius)), 0.0)
    return height * height * height


@wp.kernel
def _list_tiles(
    lows: wp.array[wp.vec3i],
    spans: wp.array[wp.vec3i],
    starts: wp.array[int],
    corners: wp.array[wp.vec3i],
    owners: wp.array[int],
) -> None:
    i = wp.tid()
    span = spans[i]
    for n in range(starts[i + 1] - starts[i]):
        corners[starts[i] + n] = (lows[i] + wp.vec3i(n / (span.y * span.z), n / span.z % span.y, n % span.z)) * TILE
        owners[starts[i] + n] = i


@wp.kernel
def _number_tiles(grid: wp.uint64, corners: wp.array[wp.vec3i], tiles: wp.array[int]) -> None:
    i = wp.tid()
    tiles[i] = wp.volume_lookup_index(grid, corners[i].x, corners[i].y, corners[i].z) / VOXELS


@wp.struct
class Lists:
    """A point lies at its `wholes` plus its `parts`, in voxels, which is exact however far out it is."""

    tiles: wp.array[wp.vec3i]
    starts: wp.array[int]
    members: wp.array[int]
    wholes: wp.array[wp.vec3i]
    parts: wp.array[wp.vec3]
    radii: wp.array[float]


@wp.func
def _offset(lists: Lists, tile: int, point: int) -> wp.vec3:
    return wp.vec3(lists.wholes[point] - lists.tiles[tile]) + lists.parts[point]


@wp.kernel
def _add_bumps(lists: Lists, heights: wp.array[float], field: wp.array2d[float]) -> None:
    tile, n = wp.tid()
    place, total = wp.vec3(voxel_in_tile(n)), float(0.0)
    for at in range(lists.starts[tile], lists.starts[tile + 1]):
        point = lists.members[at]
        total += heights[point] * _bump(place - _offset(lists, tile, point), lists.radii[point])
    field[tile, n] = total


@wp.kernel
def _find_nearest(lists: Lists, band: float, field: wp.array2d[float]) -> None:
    tile, n = wp.tid()
    place, least = wp.vec3(voxel_in_tile(n)), band
    for at in range(lists.starts[tile], lists.starts[tile + 1]):
        point = lists.members[at]
        least = wp.min(least, wp.length(place - _offset(lists, tile, point)) - (lists.radii[point] - band))
    field[tile, n] = wp.max(least, -band)


@wp.kernel
def _average(
    lists: Lists, tiles: wp.array[int], places: wp.array[wp.vec3], values: wp.array[wp.vec4], means: wp.array[wp.vec4]
) -> None:
    i = wp.tid()
    tile, total, weight = tiles[i], wp.vec4(), float(0.0)
    for at in range(lists.starts[tile], lists.starts[tile + 1]):
        point = lists.members[at]
        share = _bump(places[i] - _offset(lists, tile, point), lists.radii[point])
        if share > 0.0:
            total += share * values[point]
            weight += share
    means[i] = total / wp.max(weight, 1e-30)


class Splats:
    """Points with radii, both in voxels, on the tiles that they reach with a voxel to spare."""

    def __init__(self, places: Array, radii: Array) -> None:
        if not np.abs(places).max(initial=0) + radii.max(initial=0) < FURTHEST_VOXEL:
            raise GraphError("the points reach too far from the origin for voxels this small", key="inputs.voxelSize")
        reach = radii[:, np.newaxis]
        lows, highs = np.floor((places - reach) / TILE), np.floor((places + reach) / TILE)
        counts = (highs - lows + 1).prod(axis=1)
        check_size(counts.sum(), "pairs of a point and a tile", _COARSER, 2**28)
        check_size(counts.max(initial=0) * VOXELS, "voxels", _COARSER, MOST_VOXELS)
        starts = running_starts(ints(counts))
        corners, owners = np.empty((starts[-1], 3), np.int32), np.empty(starts[-1], np.int32)
        launch(_list_tiles, len(places), ints(lows), ints(highs - lows + 1), starts, corners, owners)
        self.grid = wp.Volume.allocate_by_tiles(corners, 1.0, None, device="cpu")
        """It numbers the voxels, tile by tile."""
        self.tiles = self.grid.get_tiles().numpy()
        check_size(len(self.tiles) * VOXELS, "voxels", _COARSER, MOST_VOXELS)
        numbered = np.empty_like(owners)
        launch(_number_tiles, len(owners), self.grid.id, corners, numbered)
        starts, order = grouped(numbered, len(self.tiles))
        wholes, self._lists = np.floor(places), Lists()
        for name, values, dtype in (
            ("tiles", self.tiles, wp.vec3i),
            ("starts", starts, wp.int32),
            ("members", owners[order], wp.int32),
            ("wholes", ints(wholes), wp.vec3i),
            ("parts", floats(places - wholes), wp.vec3),
            ("radii", floats(radii), wp.float32),
        ):
            setattr(self._lists, name, wp.array(values, dtype, device="cpu", copy=False))

    def total(self, heights: Array) -> Array:
        """A row for each tile, of the sum of a smooth bump of each point's height and radius."""
        field = np.empty((len(self.tiles), VOXELS), np.float32)
        launch(_add_bumps, field.shape, self._lists, floats(heights), field)
        return field

    def distances(self, band: float) -> Array:
        """The signed distance to balls that are `band` smaller than the radii, as far as `band`."""
        field = np.empty((len(self.tiles), VOXELS), np.float32)
        launch(_find_nearest, field.shape, self._lists, band, field)
        return field

    def means(self, values: Array, tiles: Array, places: Array) -> Array:
        """The points' values, weighed by their bumps at some places. Each is measured from the corner of a tile."""
        rows = values.reshape(len(values), -1)
        result, means = np.empty((len(tiles), rows.shape[1]), np.float32), np.empty((len(tiles), 4), np.float32)
        for first in range(0, rows.shape[1], 4):
            four = floats(rows.take(range(first, first + 4), axis=1, mode="clip"))
            launch(_average, len(tiles), self._lists, ints(tiles), floats(places), four, means)
            result[:, first : first + 4] = means[:, : rows.shape[1] - first]
        return result.reshape(len(tiles), *values.shape[1:])


def sized_points(geometry: Bundle, width: float, context: Context) -> tuple[Array, Array, Array]:
    """The numbers, places and widths of the points that are finite and have a size."""
    places = vectors(geometry, key="inputs.geometry").numpy().astype(np.float64)
    widths = np.full(len(places), width)
    if "widths" in geometry and len(places):
        widths = numbers(geometry, "widths", "point", "inputs.geometry").astype(np.float64)
    is_finite = np.isfinite(places).all(axis=1) & np.isfinite(widths)
    if not is_finite.all():
        context.warn(f"{(~is_finite).sum()} points are not finite, and are left out")
    kept = np.flatnonzero(is_finite & (widths > 0))
    return kept, places[kept], widths[kept]
