"""Sums over the points near each voxel of a sparse grid. Each tile lists the points that reach it, and gathers."""

import copy
from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.library.tables import floats, ints, launch, spread
from treadle_nodes.library.volumes.tiles import FURTHEST_VOXEL, MOST_VOXELS, TILE, VOXELS
from treadle_ogn import Bundle, Context, GraphError
from treadle_ogn.toolkit import Array, check_size, numbers, running_starts, typed, vectors

BUMP_VOLUME = 64 * np.pi / 315
"""The integral of a bump of radius 1."""
_COARSER = "use a larger voxel size or smaller widths"
_Row = wp.types.vector(TILE, float)
_GAP = (TILE - 1) / 3
_PLACES_AT_ONCE = 16
_RECENT = 2**17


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


@wp.func
def _floor(place: wp.vec3d) -> wp.vec3i:
    return wp.vec3i(int(wp.floor(place.x)), int(wp.floor(place.y)), int(wp.floor(place.z)))


@wp.kernel
def _box_points(
    places: wp.array[wp.vec3d],
    lists: Lists,
    lows: wp.array[wp.vec3i],
    spans: wp.array[wp.vec3i],
    counts: wp.array[float],
) -> None:
    """The corner of the first tile that each reaches, and how many it reaches on each axis and in all."""
    i = wp.tid()
    place, reach, side = places[i], wp.vec3d(wp.float64(lists.radii[i])), wp.float64(TILE)
    whole, low = _floor(place), _floor((place - reach) / side)
    span = _floor((place + reach) / side) - low + wp.vec3i(1)
    lists.wholes[i], lists.parts[i] = whole, wp.vec3(place - wp.vec3d(whole))
    lows[i], spans[i], counts[i] = low * TILE, span, float(span.x) * float(span.y) * float(span.z)


@wp.kernel
def _drop_repeats(
    corners: wp.array[wp.vec3i], recent: wp.array[wp.vec3i], found: wp.array[wp.vec3i], count: wp.array[int]
) -> None:
    """One thread drops most repeats, since a grid sorts all that it is given."""
    for i in range(len(corners)):
        slot = (wp.dot(corners[i], wp.vec3i(1, 67, 4507)) >> 3) & (_RECENT - 1)
        if recent[slot] != corners[i]:
            recent[slot], found[count[0]] = corners[i], corners[i]
            count[0] += 1


@wp.kernel
def _number_tiles(grid: wp.uint64, corners: wp.array[wp.vec3i], tiles: wp.array[int]) -> None:
    i = wp.tid()
    tiles[i] = wp.volume_lookup_index(grid, corners[i].x, corners[i].y, corners[i].z) / VOXELS


@wp.kernel
def _widen_boxes(boxes: wp.array[int], spans: wp.array[wp.vec3i], box_spans: wp.array[wp.vec3i]) -> None:
    """One thread."""
    for i in range(len(boxes)):
        box_spans[boxes[i]] = wp.max(box_spans[boxes[i]], spans[i])


@wp.kernel
def _file_points(
    lists: Lists,
    boxes: wp.array[int],
    box_spans: wp.array[wp.vec3i],
    box_starts: wp.array[int],
    box_tiles: wp.array[int],
    spans: wp.array[wp.vec3i],
    cursors: wp.array[int],
) -> None:
    """One thread lists each point under the tiles that its ball touches; with no `members`, it only counts."""
    for point in range(len(boxes)):
        span, size, first = spans[point], box_spans[boxes[point]], box_starts[boxes[point]]
        radius, place = lists.radii[point], _offset(lists, box_tiles[first], point)
        for x in range(span.x):
            for y in range(span.y):
                across, row = _gap(place.x, x) + _gap(place.y, y), first + (x * size.y + y) * size.z
                for z in range(span.z):
                    if across + _gap(place.z, z) < radius * radius:
                        tile = box_tiles[row + z]
                        if len(lists.members) > 0:
                            lists.members[cursors[tile]] = point
                        cursors[tile] += 1


@wp.func
def _gap(place: float, tile: int) -> float:
    """The square of the distance to a tile, along one axis."""
    gap = wp.max(wp.abs(place - (float(tile) + 0.5) * float(TILE)) - 0.5 * float(TILE), 0.0)
    return gap * gap


@wp.func
def _bump(height: float) -> float:
    """From 1 less the square of the distance, in radii."""
    height = wp.max(height, 0.0)
    return height * height * height


@wp.func
def _sum_row(lists: Lists, heights: wp.array[float], tile: int, y: float, z: float, spacing: float, totals: Any):
    """The bumps at places along X, so that a point is fetched once for all of those."""
    for at in range(lists.starts[tile], lists.starts[tile + 1]):
        point = lists.members[at]
        place, radius, height = _offset(lists, tile, point), lists.radii[point], heights[point]
        scale = 1.0 / (radius * radius)
        left = 1.0 - ((y - place.y) * (y - place.y) + (z - place.z) * (z - place.z)) * scale
        for x in range(len(totals)):
            along = float(x) * spacing - place.x
            totals[x] += height * _bump(left - along * along * scale)
    return totals


@wp.kernel
def _add_bumps(lists: Lists, heights: wp.array[float], tiles: wp.array[int], field: wp.array3d[float]) -> None:
    k, n = wp.tid()
    totals = _sum_row(lists, heights, tiles[k], float(n >> 3), float(n & 7), 1.0, _Row())
    for x in range(TILE):
        field[k, x, n] = totals[x]


@wp.kernel
def _probe(lists: Lists, heights: wp.array[float], probes: wp.array2d[wp.vec4]) -> None:
    """The sums at 4 x 4 x 4 places, from a tile's first voxel to its last."""
    tile, n = wp.tid()
    probes[tile, n] = _sum_row(lists, heights, tile, float(n >> 2) * _GAP, float(n & 3) * _GAP, _GAP, wp.vec4())


@wp.kernel
def _spread_probes(probes: wp.array2d[wp.vec4], field: wp.array3d[float]) -> None:
    tile, n = wp.tid()
    y, z = float(n >> 3) / _GAP, float(n & 7) / _GAP
    j, k = wp.min(int(y), 2), wp.min(int(z), 2)
    near = wp.lerp(probes[tile, 4 * j + k], probes[tile, 4 * j + k + 1], z - float(k))
    far = wp.lerp(probes[tile, 4 * j + k + 4], probes[tile, 4 * j + k + 5], z - float(k))
    row = wp.lerp(near, far, y - float(j))
    for x in range(TILE):
        i = wp.min(int(float(x) / _GAP), 2)
        field[tile, x, n] = wp.lerp(row[i], row[i + 1], float(x) / _GAP - float(i))


@wp.kernel
def _find_nearest(lists: Lists, band: float, field: wp.array3d[float]) -> None:
    tile, n = wp.tid()
    y, z, least = float(n >> 3), float(n & 7), _Row(band)
    for at in range(lists.starts[tile], lists.starts[tile + 1]):
        point = lists.members[at]
        place, radius = _offset(lists, tile, point), lists.radii[point] - band
        for x in range(TILE):
            least[x] = wp.min(least[x], wp.length(wp.vec3(float(x), y, z) - place) - radius)
    for x in range(TILE):
        field[tile, x, n] = wp.max(least[x], -band)


@wp.kernel(repeatable=False)
def _average(
    lists: Lists,
    tiles: wp.array[int],
    firsts: wp.array[int],
    places: wp.array[wp.vec3],
    values: wp.array[wp.vec4],
    means: wp.array[wp.vec4],
) -> None:
    """The places of a batch are in one tile, so its threads go through the same points together."""
    batch, n = wp.tid()
    i, tile = wp.min(firsts[batch] + n, firsts[batch + 1] - 1), tiles[firsts[batch]]
    place, total, weight = places[i], wp.vec4(), float(0.0)
    for at in range(lists.starts[tile], lists.starts[tile + 1]):
        point = lists.members[at]
        scale = 1.0 / (lists.radii[point] * lists.radii[point])
        share = _bump(1.0 - wp.length_sq(place - _offset(lists, tile, point)) * scale)
        total += wp.where(share > 0.0, share * values[point], wp.vec4())
        weight += share
    means[i] = total / wp.max(weight, 1e-30)


def _field(kernel: wp.Kernel, count: int, *arguments: Any) -> Array:
    launch(kernel, (count, TILE * TILE), *arguments, field := np.empty((count, TILE, TILE * TILE), np.float32))
    return field.reshape(count, VOXELS)


def _numbered(corners: Array) -> tuple[wp.Volume, Array, Array]:
    """A grid of these tiles, its distinct tiles, and the number of each corner's among those."""
    found, count = np.empty_like(corners), np.zeros(1, np.int32)
    launch(_drop_repeats, 1, corners, np.ones((_RECENT, 3), np.int32), found, count)
    grid = wp.Volume.allocate_by_tiles(found[: count[0]], 1.0, None, device="cpu")
    launch(_number_tiles, len(corners), grid.id, corners, numbers := np.empty(len(corners), np.int32))
    return grid, grid.get_tiles().numpy(), numbers


class Splats:
    """Points with radii, both in voxels, on the tiles that they reach with a voxel to spare.

    `grid` numbers the voxels, tile by tile. Points whose reach starts in the same tile share a *box* of tiles.
    """

    def __init__(self, places: Array, radii: Array) -> None:
        if not max(places.max(initial=0), -places.min(initial=0)) + radii.max(initial=0) < FURTHEST_VOXEL:
            raise GraphError("the points reach too far from the origin for voxels this small", key="inputs.voxelSize")
        count, lists = len(places), Lists()
        lists.wholes, lists.parts = (wp.empty(count, dtype, device="cpu") for dtype in (wp.vec3i, wp.vec3))
        lists.radii, lists.members = typed(radii, wp.float32), wp.empty(0, int, device="cpu")
        (lows, spans), counts = np.empty((2, count, 3), np.int32), np.empty(count, np.float32)
        launch(_box_points, count, typed(places, wp.vec3d), lists, lows, spans, counts)
        check_size(counts.sum(dtype=float), "pairs of a point and a tile", _COARSER, 2**28)
        check_size(float(counts.max(initial=0)) * VOXELS, "voxels", _COARSER, MOST_VOXELS)
        _, box_lows, boxes = _numbered(lows)
        launch(_widen_boxes, 1, boxes, spans, box_spans := np.zeros_like(box_lows))
        owners, n = spread(sizes := box_spans.prod(axis=1))
        y, z = box_spans[owners, 1], box_spans[owners, 2]
        corners = ints(box_lows[owners] + TILE * np.stack([n // (y * z), n // z % y, n % z], axis=1))
        self.grid, self.tiles, box_tiles = _numbered(corners)
        check_size(len(self.tiles) * VOXELS, "voxels", _COARSER, MOST_VOXELS)
        lists.tiles, self._lists = typed(self.tiles, wp.vec3i), lists
        tables = lists, boxes, box_spans, running_starts(sizes), box_tiles, spans
        launch(_file_points, 1, *tables, lengths := np.zeros(len(self.tiles), np.int32))
        starts = running_starts(lengths)
        lists.starts, lists.members = typed(starts, wp.int32), wp.empty(int(starts[-1]), int, device="cpu")
        launch(_file_points, 1, *tables, starts.copy())

    def total(self, heights: Array, calm: tuple[float, float] | None = None) -> Array:
        """A row for each tile, of the sum of a smooth bump of each point's height and radius.

        A tile whose probes all lie within `calm` is only interpolated from those, which is several times quicker.
        """
        lists, heights, exact = self._lists, floats(heights), np.arange(len(self.tiles))
        if np.count_nonzero(heights) < len(heights):
            lists, kept = copy.copy(lists), np.flatnonzero((heights != 0).take(lists.members.numpy()))
            lists.starts = typed(np.searchsorted(kept, lists.starts.numpy()), wp.int32)
            lists.members = typed(lists.members.numpy()[kept], wp.int32)
        if calm is None:
            return _field(_add_bumps, len(exact), lists, heights, ints(exact))
        launch(_probe, (len(exact), 16), lists, heights, probes := np.empty((len(exact), 16, 4), np.float32))
        field = _field(_spread_probes, len(exact), probes)
        exact = exact[~((probes > calm[0]) & (probes < calm[1])).all(axis=(1, 2))]
        field[exact] = _field(_add_bumps, len(exact), lists, heights, ints(exact))
        return field

    def distances(self, band: float) -> Array:
        """The signed distance to balls that are `band` smaller than the radii, as far as `band`."""
        return _field(_find_nearest, len(self.tiles), self._lists, band)

    def means(self, columns: Array, tiles: Array, places: Array) -> Array:
        """The points' rows of values, weighed by their bumps at some places.

        Each place is measured from the corner of its tile, and they are in the order of their tiles.
        """
        firsts = ints(np.append(np.flatnonzero(spread(np.bincount(tiles))[1] % _PLACES_AT_ONCE == 0), len(tiles)))
        result, means = np.empty((len(tiles), columns.shape[1]), np.float32), np.empty((len(tiles), 4), np.float32)
        for first in range(0, columns.shape[1], 4):
            four = floats(columns.take(range(first, first + 4), axis=1, mode="clip"))
            launch(_average, (len(firsts) - 1, _PLACES_AT_ONCE), self._lists, ints(tiles), firsts, places, four, means)
            result[:, first : first + 4] = means[:, : columns.shape[1] - first]
        return result


def sized_points(geometry: Bundle, width: float, context: Context) -> tuple[Array, Array, Array]:
    """The numbers, places and widths of the points that are finite and have a size."""
    places = vectors(geometry, key="inputs.geometry").numpy().astype(np.float64)
    widths = np.full(len(places), width)
    if "widths" in geometry and len(places):
        widths = numbers(geometry, "widths", "point", "inputs.geometry").astype(np.float64)
    is_finite = np.isfinite(places[:, 0] + places[:, 1] + places[:, 2] + widths)
    if not is_finite.all():
        context.warn(f"{(~is_finite).sum()} points are not finite, and are left out")
    kept = np.flatnonzero(is_finite & (widths > 0))
    return kept, places.take(kept, axis=0), widths[kept]
