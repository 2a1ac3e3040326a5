"""Between particles and the 27 cells round each, by quadratic splines, on a grid that lasts for several substeps.

Near a collider each cell has a *twin*, which stands for it to the particles that a wall hides it from. So the two sides
of a sheet never mix, and for each side the cells beyond it are solid. Arrays have the cells, and then their twins.
"""

from typing import Any

import treadle as wp
from treadle_nodes.library.solvers.colliders import face_motion
from treadle_nodes.library.solvers.fluids.grid import Cells, SparseGrid, floor_of
from treadle_nodes.library.solvers.fluids.transfers import first_three
from treadle_nodes.library.solvers.fluids.walls import Walls
from treadle_nodes.library.solvers.spaces import add_scaled

_LOOKOUT = 3.0


@wp.struct
class Splines:
    """A particle has the 4 x 4 x 4 cells round the cube where it was when the grid was made."""

    places: wp.array[wp.vec3]
    cubes: wp.array[int]  # The lowest of those cells.
    hidden: wp.array[wp.int64]  # A bit for each of them.
    cells: Cells
    rows: wp.array2d[wp.vec3i]  # The 3 x 3 x 3 cells from each one on, along X.
    twins: int  # Where they begin.


@wp.struct
class Solids:
    """The collider at each cell and twin. Its normal and velocity are weighted sums, over the walls that hide it."""

    normals: wp.array[wp.vec4]  # And the weight.
    velocities: wp.array[wp.vec3]
    openings: wp.array[float]  # The part of its spline that is not beyond the collider.


@wp.func
def cell_of(splines: Splines, i: int):
    """The cell that a cell or a twin stands for."""
    return wp.where(i < splines.twins, i, i - splines.twins)


@wp.func
def from_home(splines: Splines, i: int):
    """A particle's place among its cells. They serve while each part of it is from 0.5 to 2.5."""
    return splines.places[i] - wp.vec3(splines.cells.coordinates[splines.cubes[i]])


@wp.func
def stencil_of(splines: Splines, i: int):
    """The lowest of its 27 cells, its place from that, and which of them are hidden."""
    part = from_home(splines, i)
    x, y, z = int(part.x >= 1.5), int(part.y >= 1.5), int(part.z >= 1.5)
    first = splines.cells.corners[splines.cubes[i], z][x + 2 * y]
    return first, part - wp.vec3(wp.vec3i(x, y, z)), splines.hidden[i] >> wp.int64(x + 4 * y + 16 * z)


@wp.func
def row_of(splines: Splines, first: int, hidden: wp.int64, y: int, z: int):
    bits = int(hidden >> wp.int64(4 * y + 16 * z))
    return splines.rows[first, y + 3 * z] + splines.twins * wp.vec3i(bits & 1, (bits >> 1) & 1, (bits >> 2) & 1)


@wp.func
def spline(part: float, k: int):
    """The weight of the k-th of three cells along an axis."""
    apart = wp.abs(part - float(k))
    return wp.where(k == 1, 0.75 - apart * apart, 0.5 * (1.5 - apart) * (1.5 - apart))


@wp.func
def open_part(height: float):
    """How much of the spline of a cell lies above a plane that it is so far above."""
    return wp.smoothstep(-1.1, 1.1, height)


@wp.func
def spread(splines: Splines, i: int, value: wp.vec4, slopes: wp.mat33, sums: wp.array[wp.vec4]):
    """Add a value to the cells. Row k of `slopes` is what its first three parts gain across a cell along axis k."""
    first, part, hidden = stencil_of(splines, i)
    for z in range(3):
        for y in range(3):
            row, weight = row_of(splines, first, hidden, y, z), spline(part.y, y) * spline(part.z, z)
            start = (float(y) - part.y) * slopes[1] + (float(z) - part.z) * slopes[2] - part.x * slopes[0]
            for x in range(3):
                here = value + wp.vec4(start + float(x) * slopes[0], 0.0)
                wp.atomic_add(sums, row[x], (weight * spline(part.x, x)) * here)


@wp.func
def gather(splines: Splines, i: int, values: wp.array[wp.vec4]):
    """The value and the slopes at a particle, as `spread` takes them."""
    first, part, hidden = stencil_of(splines, i)
    total, slopes = wp.vec4(), wp.mat33()
    for z in range(3):
        for y in range(3):
            row, weight = row_of(splines, first, hidden, y, z), spline(part.y, y) * spline(part.z, z)
            level, leaning = wp.vec4(), wp.vec3()
            for x in range(3):
                share = (weight * spline(part.x, x)) * values[row[x]]
                level, leaning = level + share, leaning + (float(x) - part.x) * first_three(share)
            total += level
            slopes[0] += leaning
            slopes[1] += (float(y) - part.y) * first_three(level)
            slopes[2] += (float(z) - part.z) * first_three(level)
    return total, 4.0 * slopes


@wp.kernel
def _find_rows(cells: Cells, rows: wp.array2d[wp.vec3i]):
    i = wp.tid()
    layer = i
    for z in range(3):
        start = layer
        for y in range(3):
            middle = cells.neighbours[1, start]
            rows[i, y + 3 * z], start = wp.vec3i(start, middle, cells.neighbours[1, middle]), cells.neighbours[3, start]
        layer = cells.neighbours[5, layer]


@wp.func
def _nearest_wall(walls: Walls, place: wp.vec3):
    """The way from it and the distance; its velocity, and 1 if that way is square to its face."""
    plane, motion = wp.vec4(0.0, 0.0, 0.0, _LOOKOUT), wp.vec4()
    hit = wp.mesh_query_point_no_sign(walls.mesh, place, _LOOKOUT)
    if hit.result:
        away = place - wp.mesh_eval_position(walls.mesh, hit.face, hit.u, hit.v)
        facing = wp.mesh_eval_face_normal(walls.mesh, hit.face)
        normal = wp.where(wp.length(away) > 1.0e-3, wp.normalize(away), wp.sign(wp.dot(away, facing)) * facing)
        velocity = walls.pace * face_motion(walls.mesh, walls.motion, hit.face, hit.u, hit.v)
        plane, motion = (
            wp.vec4(normal, wp.length(away)),
            wp.vec4(velocity, float(wp.abs(wp.dot(normal, facing)) > 0.99)),
        )
    return plane, motion


@wp.kernel
def _find_planes(walls: Walls, splines: Splines, planes: wp.array[wp.vec4], motions: wp.array[wp.vec4], solids: Solids):
    i = wp.tid()
    plane, motion = _nearest_wall(walls, wp.vec3(splines.cells.coordinates[i]))
    planes[i], motions[i] = plane, motion
    solids.openings[i], solids.openings[splines.twins + i] = open_part(plane.w), open_part(-plane.w)


@wp.kernel
def _hide(
    walls: Walls, splines: Splines, width: int, planes: wp.array[wp.vec4], motions: wp.array[wp.vec4], solids: Solids
):
    """A cell is hidden if it is behind the particle's nearest wall or, in a corner, the particle is behind its own."""
    i = wp.tid()
    cells, part = splines.cells, from_home(splines, i)
    first, _, _ = stencil_of(splines, i)
    nearest = splines.rows[first, 4].y
    plane, motion = planes[nearest], motions[nearest]
    if plane.w >= _LOOKOUT:
        return
    offset = part - floor_of(part + wp.vec3(0.5))
    if plane.w > wp.length(offset) + 0.1:
        plane.w += wp.dot(first_three(plane), offset)
    else:
        plane, motion = _nearest_wall(walls, splines.places[i])
    hidden, layer = wp.int64(0), splines.cubes[i]
    for z in range(width):
        start = layer
        for y in range(width):
            cell = start
            for x in range(width):
                way, own = wp.vec3(wp.vec3i(x, y, z)) - part, planes[cell]
                normal, velocity = first_three(plane), first_three(motion)
                depth = -wp.dot(way, normal) - plane.w
                # Past a wall's edge, the way meets the plane where the cell knows that there is nothing.
                is_hidden = depth * wp.length(way) >= 0.9 * own.w * (depth + plane.w)
                if depth <= 0.0:
                    is_hidden = wp.dot(way, first_three(own)) > own.w and wp.dot(normal, first_three(own)) < 0.5
                    is_hidden = is_hidden and motions[cell].w > 0.0
                    normal, velocity = -first_three(own), first_three(motions[cell])
                if is_hidden:
                    hidden |= wp.int64(1) << wp.int64(x + 4 * y + 16 * z)
                    weight = 1.0 / (0.1 + wp.length_sq(way) * wp.length_sq(way))
                    wp.atomic_add(solids.normals, splines.twins + cell, weight * wp.vec4(normal, 1.0))
                    wp.atomic_add(solids.velocities, splines.twins + cell, weight * velocity)
                cell = cells.neighbours[1, cell]
            start = cells.neighbours[3, start]
        layer = cells.neighbours[5, layer]
    splines.hidden[i] = hidden


class SplineGrid:
    """It serves until a particle has gone half a cell or more. `size` counts the cells and their twins."""

    def __init__(self, places: wp.array, walls: Walls) -> None:
        self._device = device = places.device
        lowest = wp.full(len(places), wp.vec3(-1.0), dtype=wp.vec3, device=device)
        add_scaled(lowest, 1.0, places, lowest)
        grid = self.grid = SparseGrid(lowest, width=4)
        twins = grid.count + 1 if walls.has_mesh else 0
        self.size = grid.count + 1 + twins
        hidden = wp.zeros(len(places), dtype=wp.int64, device=device)
        rows = wp.empty((grid.count + 1, 9), dtype=wp.vec3i, device=device)
        grid.launch(_find_rows, grid.count + 1, grid.cells, rows)
        self.splines = Splines(places, grid.cubes, hidden, grid.cells, rows, twins)
        self.solids = Solids(self.zeros(wp.vec4), self.zeros(wp.vec3), wp.ones(self.size, dtype=float, device=device))
        if walls.has_mesh:
            planes, motions = grid.zeros(wp.vec4), grid.zeros(wp.vec4)
            grid.launch(_find_planes, grid.count, walls, self.splines, planes, motions, self.solids)
            grid.launch(_hide, len(places), walls, self.splines, 4, planes, motions, self.solids)

    def zeros(self, dtype: Any) -> wp.array:
        return wp.zeros(self.size, dtype=dtype, device=self._device)
