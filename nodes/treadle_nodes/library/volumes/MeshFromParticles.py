"""A liquid's surface from its particles.

Each particle spreads its volume in a smooth bump, and the surface is where half of space is filled. That is exact under
a flat surface, but shrinks what is curved, so each piece is then moved along its normals to its particles' volume.
"""

import math

import numpy as np

import treadle as wp
from treadle_nodes.library.attribute_names import matching
from treadle_nodes.library.surfaces import real_geometry
from treadle_nodes.library.tables import first_members, floats, ints, launch, pieces_of, ratios, sums
from treadle_nodes.library.volumes.sparse_surface import surface_above
from treadle_nodes.library.volumes.splatting import BUMP_VOLUME, Splats, sized_points
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import (
    Array,
    blends,
    check_finite,
    check_least,
    data_names,
    direction,
    grouped,
    origin_of,
    typed,
    with_normals,
    with_origin,
)

DROP_RADIUS = (3 / (4 * np.pi)) ** (1 / 3)
"""That of a ball with the volume of a cube of width 1."""
FULLEST = 1.5
"""Particles that fill space more than this overlap, and count for less."""
DEEP = (0.75, FULLEST)
"""Where they fill this much of space throughout a tile, the surface is not in it."""
SMALLEST_BUBBLE = 64
"""In particles. A smaller hollow is a chance gap between them."""
FURTHEST_SHIFT = 0.4
TAUBIN_PASSES = 6
MOST_BLUR = 320.0
LONGEST_STEP = 1.2
"""Of one pass over triangles. Beyond 4 / 3, the finest ripples would grow."""
BLUR_CYCLES = 3
SHEET = 315 / 256
"""How much of space a single layer of particles fills, times their smoothness."""


@wp.kernel
def _read(grid: wp.uint64, field: wp.array[float], places: wp.array[wp.vec3], values: wp.array[float]) -> None:
    i = wp.tid()
    values[i] = wp.volume_sample_index(grid, places[i], wp.Volume.LINEAR, field, 0.0)


@wp.kernel
def _relax(
    starts: wp.array[int],
    neighbours: wp.array[int],
    freedom: wp.array[float],
    step: float,
    inertia: float,
    points: wp.array[wp.vec3],
    result: wp.array[wp.vec3],
) -> None:
    """`result` holds the points of the pass before, which `inertia` carries on from."""
    i = wp.tid()
    pull = wp.vec3()
    for at in range(starts[i], starts[i + 1]):
        pull += points[neighbours[at]] - points[i]
    pull *= step * freedom[i] / float(starts[i + 1] - starts[i])
    result[i] = points[i] + pull + inertia * (points[i] + pull - result[i])


@wp.kernel
def _measure(
    starts: wp.array[int],
    ahead: wp.array[int],
    behind: wp.array[int],
    points: wp.array[wp.vec3],
    anchors: wp.array[int],
    normals: wp.array[wp.vec3],
    areas: wp.array[float],
    volumes: wp.array[float],
) -> None:
    """Each point's share of its piece's area and volume."""
    i = wp.tid()
    total = wp.vec3()
    for at in range(starts[i], starts[i + 1]):
        total += wp.cross(points[ahead[at]] - points[i], points[behind[at]] - points[i]) / 6.0
    normals[i], areas[i] = direction(total), wp.length(total)
    volumes[i] = wp.dot(total, points[i] - points[anchors[i]]) / 3.0


@wp.kernel
def _find_walls(mesh: wp.uint64, places: wp.array[wp.vec3], reach: float, walls: wp.array[int]) -> None:
    """A triangle of the piece that each place is in, or else near; or -1."""
    i = wp.tid()
    ray = wp.mesh_query_ray(mesh, places[i], wp.vec3(0.0, 1.0, 0.0), wp.inf)
    wall = ray.face
    if not (ray.result and ray.sign < 0.0):
        near = wp.mesh_query_point_no_sign(mesh, places[i], reach)
        wall = wp.where(near.result, near.face, -1)
    walls[i] = wall


class _Skin:
    """A closed mesh in pieces. Round each point, `ahead` lists every neighbour once."""

    def __init__(self, points: Array, triangles: Array) -> None:
        self.points, self.triangles = floats(points), triangles
        self.starts, order = grouped(triangles.ravel(), len(points))
        self.ahead, self.behind = (np.roll(triangles, shift, axis=1).ravel()[order] for shift in (-1, 1))
        self.pieces = pieces_of(len(points), triangles[:, :2].ravel(), triangles[:, 1:].ravel())
        self.firsts = first_members(self.pieces, self.pieces.max() + 1)

    def smooth(self, depths: Array, amount: float) -> None:
        """Neither way of smoothing shrinks it much. The stronger would still ruin drops and sheets, of depth 0."""
        self.points = self._relaxed(self.points, np.ones_like(depths), [(0.5, 0.0), (-0.52, 0.0)] * TAUBIN_PASSES)
        blurred = self._blurred(self.points, depths, amount)
        self.points = blurred + self._blurred(self.points - blurred, depths, amount)

    def _blurred(self, values: Array, freedom: Array, amount: float) -> Array:
        """As by many small steps that add up to `amount`. With this inertia, n passes go (n^2 + n) / 3 steps."""
        count = math.ceil(math.sqrt(3 * amount / (BLUR_CYCLES * LONGEST_STEP) + 0.25) - 0.5)
        step = 3 * amount / (BLUR_CYCLES * (count * count + count))
        for _ in range(BLUR_CYCLES):
            values = self._relaxed(values, freedom, [(step, (2 * k - 1) / (2 * k + 3)) for k in range(count)])
        return values

    def _relaxed(self, values: Array, freedom: Array, passes: list[tuple[float, float]]) -> Array:
        values, spare = values.copy(), values.copy()
        for step, inertia in passes:
            launch(_relax, len(spare), self.starts, self.ahead, freedom, step, inertia, values, spare)
            values, spare = spare, values
        return values

    def measure(self) -> tuple[Array, Array, Array]:
        """The points' normals, and the area and the volume of each piece."""
        normals, (areas, volumes) = np.empty_like(self.points), np.empty((2, len(self.points)), np.float32)
        tables = self.starts, self.ahead, self.behind, self.points, ints(self.firsts[self.pieces])
        launch(_measure, len(normals), *tables, normals, areas, volumes)
        return normals, sums(self.pieces, areas, len(self.firsts)), sums(self.pieces, volumes, len(self.firsts))

    def fit(self, places: Array, amounts: Array, width: float) -> Array:
        """Give each piece the volume of the particles in it. Returns which points are not those of small hollows."""
        volumes = self.measure()[2]
        is_outer, is_bubble = volumes > 0, volumes < -SMALLEST_BUBBLE * width**3
        walls = self.triangles[is_outer[self.pieces[self.triangles[:, 0]]]]
        places, amounts = (
            np.vstack([places, self.points[self.firsts[is_bubble]]]),
            np.append(amounts, -volumes[is_bubble]),
        )
        goals = np.where(is_outer, amounts.sum(), 0.0)
        if is_outer.sum() > 1:
            mesh, found = wp.Mesh(typed(self.points, wp.vec3), typed(walls.ravel(), wp.int32)), ints(0 * amounts)
            launch(_find_walls, len(found), mesh.id, floats(places), 3.0 * width, found)
            goals = sums(self.pieces[walls[found[found >= 0], 0]], amounts[found >= 0], len(volumes))
        shifts = np.zeros(len(goals))
        for _ in range(3):
            normals, areas, volumes = self.measure()
            steps = np.maximum(ratios(goals - volumes, areas), -ratios(volumes, areas)) * is_outer
            steps = (shifts + steps).clip(-FURTHEST_SHIFT * width, FURTHEST_SHIFT * width) - shifts
            shifts += steps
            self.points += normals * floats(steps)[self.pieces, np.newaxis]
        is_kept: Array = (is_outer | is_bubble)[self.pieces]
        return is_kept


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "width", "scale", "voxelSize", "smoothness")
    check_least(inputs, width=0, scale=0, voxelSize=0, smoothness=1)
    geometry = real_geometry(inputs.geometry, context)
    kept, places, widths = sized_points(geometry, inputs.width, context)
    outputs.geometry = _mesh(np.zeros((0, 3)), np.zeros((0, 3), np.int32))
    if not (len(kept) and inputs.scale):
        return
    widths = widths * inputs.scale
    size = inputs.voxelSize or float(np.median(widths)) / 2
    places, widths = places / size, widths / size
    radii = np.maximum(widths * inputs.smoothness, 2.0)
    splats, amounts = Splats(places, radii), _cubed(widths)
    heights = amounts / (BUMP_VOLUME * _cubed(radii))
    field, fullness = splats.total(heights, DEEP), np.empty(len(places), np.float32)
    launch(_read, len(places), splats.grid.id, field.ravel(), floats(places), fullness)
    # Where particles are few they count for more: enough for one alone to be a drop of its own volume.
    least = 0.5 / _cubed(1 - (DROP_RADIUS * np.maximum(widths, 1.5).clip(max=radii) / radii) ** 2)
    weights = ratios(np.maximum(np.minimum(fullness, FULLEST), least), fullness)
    field += splats.total(heights * (weights - 1))  # Few particles need a second look.
    surface = surface_above(splats.grid, splats.tiles, field, 0.5)
    if not len(surface.triangles):
        context.warn("the particles are too small for voxels of this size")
        return
    origin = splats.tiles[len(splats.tiles) // 2]
    skin = _Skin(splats.tiles[surface.tiles] - origin + surface.places, surface.triangles)
    width, sheet = max(float(np.median(widths)), 2.0), min(SHEET / inputs.smoothness, 0.8)
    names = matching(data_names(geometry), inputs.attributes)
    blended = {
        x: geometry[x].numpy()
        for x in names
        if geometry.domain(x) == "point" and blends(geometry, x) and x != "normals"
    }
    columns = [fullness[:, np.newaxis], *(each.reshape(len(each), -1).take(kept, axis=0) for each in blended.values())]
    ends = np.cumsum([each.shape[1] for each in columns])
    depths, *means = np.hsplit(splats.means(np.hstack(columns), surface.tiles, surface.places), ends[:-1])
    depths = (depths[:, 0] - sheet) / (0.3 * (1 - sheet))
    skin.smooth(floats(depths.clip(0, 1)), min(1.6 * (inputs.smoothness * width) ** 2, MOST_BLUR))
    is_kept = skin.fit(places - origin, amounts * np.minimum(weights, 1), width)
    triangles = (np.cumsum(is_kept) - 1)[skin.triangles[is_kept[skin.triangles[:, 0]]]]
    mesh = _mesh((skin.points[is_kept] + origin) * size, triangles)
    for (name, old), values in zip(blended.items(), means, strict=True):
        mesh = mesh.with_attribute(name, geometry.attribute(name, values[is_kept].reshape(-1, *old.shape[1:])))
    wholes = {name: geometry.attribute(name) for name in names if geometry.domain(name) == "whole"}
    outputs.geometry = with_origin(mesh.with_attributes(wholes, dict.fromkeys(wholes, "whole")), origin_of(geometry))


def _cubed(values: Array) -> Array:
    cubes: Array = values * values * values
    return cubes


def _mesh(points: Array, triangles: Array) -> Bundle:
    faces = {"faceVertexCounts": np.full(len(triangles), 3, np.int32), "faceVertexIndices": ints(triangles.ravel())}
    return with_normals(Bundle({"points": floats(points), **faces}))
