"""A liquid's surface from its particles.

Each particle spreads its volume in a smooth bump, and the surface is where half of space is filled. That is exact under
a flat surface, but shrinks what is curved, so each piece is then moved along its normals to its particles' volume.
"""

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
    typed,
    with_normals,
)

DROP_RADIUS = (3 / (4 * np.pi)) ** (1 / 3)
"""That of a ball with the volume of a cube of width 1."""
FULLEST = 1.5
"""Particles that fill space more than this overlap, and count for less."""
SMALLEST_BUBBLE = 64
"""In particles. A smaller hollow is a chance gap between them."""
FURTHEST_SHIFT = 0.4
TAUBIN_PASSES = 6
MOST_PASSES = 400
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
    points: wp.array[wp.vec3],
    result: wp.array[wp.vec3],
) -> None:
    i = wp.tid()
    pull = wp.vec3()
    for at in range(starts[i], starts[i + 1]):
        pull += points[neighbours[at]] - points[i]
    result[i] = points[i] + pull * (step * freedom[i] / float(starts[i + 1] - starts[i]))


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

    def smooth(self, depths: Array, passes: int) -> None:
        """Neither way of smoothing shrinks it much. The stronger would still ruin drops and sheets, of depth 0."""
        self.points = self._relaxed(self.points, np.ones_like(depths), (0.5, -0.52) * TAUBIN_PASSES)
        blurred = self._relaxed(self.points, depths, (0.8,) * passes)
        lost = self._relaxed(self.points - blurred, depths, (0.8,) * passes)
        self.points = blurred + lost

    def _relaxed(self, values: Array, freedom: Array, steps: tuple[float, ...]) -> Array:
        values, spare = values.copy(), np.empty_like(values)
        for step in steps:
            launch(_relax, len(spare), self.starts, self.ahead, freedom, step, values, spare)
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
    splats, heights = Splats(places, radii), widths**3 / (BUMP_VOLUME * radii**3)
    fullness = np.empty(len(places), np.float32)
    launch(_read, len(places), splats.grid.id, splats.total(heights).ravel(), floats(places), fullness)
    # Where particles are few they count for more: enough for one alone to be a drop of its own volume.
    least = 0.5 / (1 - (DROP_RADIUS * np.maximum(widths, 1.5).clip(max=radii) / radii) ** 2) ** 3
    weights = ratios(np.maximum(np.minimum(fullness, FULLEST), least), fullness)
    surface = surface_above(splats.grid, splats.tiles, splats.total(heights * weights), 0.5)
    if not len(surface.triangles):
        context.warn("the particles are too small for voxels of this size")
        return
    origin = splats.tiles[len(splats.tiles) // 2]
    skin = _Skin(splats.tiles[surface.tiles] - origin + surface.places, surface.triangles)
    width, sheet = max(float(np.median(widths)), 2.0), min(SHEET / inputs.smoothness, 0.8)
    depths = (splats.means(fullness, surface.tiles, surface.places) - sheet) / (0.3 * (1 - sheet))
    skin.smooth(floats(depths.clip(0, 1)), min(round(2 * (inputs.smoothness * width) ** 2), MOST_PASSES))
    is_kept = skin.fit(places - origin, widths**3 * np.minimum(weights, 1), width)
    triangles = (np.cumsum(is_kept) - 1)[skin.triangles[is_kept[skin.triangles[:, 0]]]]
    mesh = _mesh((skin.points[is_kept] + origin) * size, triangles)
    for name in matching(data_names(geometry), inputs.attributes):
        if geometry.domain(name) == "whole":
            mesh = mesh.with_attribute(name, geometry.attribute(name), "whole")
        elif geometry.domain(name) == "point" and blends(geometry, name) and name != "normals":
            means = splats.means(geometry[name].numpy()[kept], surface.tiles[is_kept], surface.places[is_kept])
            mesh = mesh.with_attribute(name, geometry.attribute(name, means))
    outputs.geometry = mesh


def _mesh(points: Array, triangles: Array) -> Bundle:
    faces = {"faceVertexCounts": np.full(len(triangles), 3, np.int32), "faceVertexIndices": ints(triangles.ravel())}
    return with_normals(Bundle({"points": floats(points), **faces}))
