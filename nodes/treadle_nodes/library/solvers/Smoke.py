"""Smoke on a staggered grid, with buoyancy and vorticity confinement (Fedkiw, Stam and Jensen, 2001).

Places here are in cells: the middle of cell [x, y, z] is at (x, y, z).
Grids have a border one cell thick, and a cell holds the velocities through its three lower faces.
"""

import math
from typing import Any

import treadle as wp
from treadle_nodes.library.solvers import state
from treadle_nodes.library.solvers.colliders import Collider, face_motion, mesh_arrays, still_mesh
from treadle_nodes.library.solvers.projection import project
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import realized

MOST_CELLS = 2**27


@wp.struct
class Frame:
    origin: wp.vec3
    cell: float


@wp.func
def place_of(frame: Frame, x: int, y: int, z: int):
    return frame.origin + frame.cell * wp.vec3(float(x), float(y), float(z))


@wp.func
def sample(grid: wp.array3d[float], place: wp.vec3):
    """The value between cells, and the least and greatest of the eight that it comes from."""
    corner, part = wp.vec3i(), wp.vec3()
    for axis in range(3):
        inside = wp.clamp(place[axis], 0.0, float(grid.shape[axis] - 1))
        corner[axis] = wp.min(int(inside), grid.shape[axis] - 2)
        part[axis] = inside - float(corner[axis])
    x, y, z = corner.x, corner.y, corner.z
    near = wp.vec4(grid[x, y, z], grid[x + 1, y, z], grid[x, y + 1, z], grid[x + 1, y + 1, z])
    far = wp.vec4(grid[x, y, z + 1], grid[x + 1, y, z + 1], grid[x, y + 1, z + 1], grid[x + 1, y + 1, z + 1])
    mixed = near + part.z * (far - near)
    value = wp.lerp(wp.lerp(mixed.x, mixed.y, part.x), wp.lerp(mixed.z, mixed.w, part.x), part.y)
    return value, wp.min(wp.min(near, far)), wp.max(wp.max(near, far))


@wp.kernel
def _centre(velocity: wp.array3d[wp.vec3], centred: wp.array3d[wp.vec3], parts: wp.array4d[float]):
    x, y, z = wp.tid()
    flow = velocity[x, y, z]
    last = wp.vec3i(velocity.shape[0] - 1, velocity.shape[1] - 1, velocity.shape[2] - 1)
    ahead_x, ahead_y = velocity[wp.min(x + 1, last.x), y, z].x, velocity[x, wp.min(y + 1, last.y), z].y
    centred[x, y, z] = 0.5 * (flow + wp.vec3(ahead_x, ahead_y, velocity[x, y, wp.min(z + 1, last.z)].z))
    for axis in range(3):
        parts[axis, x, y, z] = flow[axis]


@wp.kernel
def find_curls(centred: wp.array3d[wp.vec3], curls: wp.array3d[wp.vec3], strengths: wp.array3d[float]):
    """`centred` is the velocity at the middle of each cell."""
    i, j, k = wp.tid()
    x, y, z = i + 1, j + 1, k + 1
    dx, dy = centred[x + 1, y, z] - centred[i, y, z], centred[x, y + 1, z] - centred[x, j, z]
    dz = centred[x, y, z + 1] - centred[x, y, k]
    curl = 0.5 * wp.vec3(dy.z - dz.y, dz.x - dx.z, dx.y - dy.x)
    curls[x, y, z], strengths[x, y, z] = curl, wp.length(curl)


@wp.kernel
def find_forces(
    density: wp.array3d[float],
    curls: wp.array3d[wp.vec3],
    strengths: wp.array3d[float],
    swirl: float,
    buoyancy: wp.vec3,
    forces: wp.array3d[wp.vec3],
):
    """The acceleration of the air in each cell."""
    i, j, k = wp.tid()
    x, y, z = i + 1, j + 1, k + 1
    rise = wp.vec3(strengths[x + 1, y, z], strengths[x, y + 1, z], strengths[x, y, z + 1])
    rise -= wp.vec3(strengths[i, y, z], strengths[x, j, z], strengths[x, y, k])
    forces[x, y, z] = density[x, y, z] * buoyancy + swirl * wp.cross(wp.normalize(rise), curls[x, y, z])


@wp.kernel
def carry_velocity(
    parts: wp.array4d[float],
    centred: wp.array3d[wp.vec3],
    forces: wp.array3d[wp.vec3],
    wind: wp.vec3,
    seconds: float,
    cell: float,
    velocity: wp.array3d[wp.vec3],
):
    """What comes in from outside the grid has the wind's velocity."""
    x, y, z = wp.tid()
    here, result = wp.vec3(float(x), float(y), float(z)), wp.vec3()
    for axis in range(3):
        i, j, k = wp.max(x - int(axis == 0), 0), wp.max(y - int(axis == 1), 0), wp.max(z - int(axis == 2), 0)
        source = here - (0.5 * seconds / cell) * (centred[x, y, z] + centred[i, j, k])
        result[axis] = sample(parts[axis], source)[0] + 0.5 * seconds * (forces[x, y, z] + forces[i, j, k])[axis]
    outside = wp.min(wp.min(x, y), z) == 0
    beyond = wp.vec3i(int(x == velocity.shape[0] - 1), int(y == velocity.shape[1] - 1), int(z == velocity.shape[2] - 1))
    for axis in range(3):
        if outside or wp.max(beyond) > beyond[axis] or beyond.x + beyond.y + beyond.z > 1:
            result[axis] = wind[axis]
    velocity[x, y, z] = result


@wp.kernel
def carry_roughly(
    density: wp.array3d[float],
    centred: wp.array3d[wp.vec3],
    reach: float,
    rough: wp.array3d[float],
    limits: wp.array3d[wp.vec2],
):
    """Move the smoke by looking back along the flow."""
    i, j, k = wp.tid()
    x, y, z = i + 1, j + 1, k + 1
    value, low, high = sample(density, wp.vec3(float(x), float(y), float(z)) - reach * centred[x, y, z])
    rough[x, y, z], limits[x, y, z] = value, wp.vec2(low, high)


@wp.kernel
def sharpen(
    density: wp.array3d[float],
    rough: wp.array3d[float],
    limits: wp.array3d[wp.vec2],
    centred: wp.array3d[wp.vec3],
    reach: float,
    walls: wp.array3d[wp.vec4],
    sources: wp.array3d[wp.vec4],
    kept: float,
    added: float,
    result: wp.array3d[float],
):
    """MacCormack's correction: half of what a trip there and back again would lose."""
    i, j, k = wp.tid()
    x, y, z = i + 1, j + 1, k + 1
    back = sample(rough, wp.vec3(float(x), float(y), float(z)) + reach * centred[x, y, z])[0]
    value = wp.clamp(rough[x, y, z] + 0.5 * (density[x, y, z] - back), limits[x, y, z].x, limits[x, y, z].y)
    result[x, y, z] = (kept * value + added * sources[x, y, z].w) * (1.0 - walls[x, y, z].w)


@wp.kernel
def _mark_inside(frame: Frame, mesh: wp.uint64, motion: wp.array[wp.vec3], rate: float, marks: wp.array3d[wp.vec4]):
    """A cell is inside if rays both ways meet the backs of faces, and also if a face passes through it."""
    x, y, z = wp.tid()
    place, way = place_of(frame, x, y, z), wp.vec3(0.99999, 0.0031, 0.0023)
    backs, velocity = int(0), wp.vec3()
    while backs < 2:
        hit = wp.mesh_query_ray(mesh, place, way, 1.0e18)
        if not hit.result or hit.sign >= 0.0:
            break
        velocity += 0.5 * face_motion(mesh, motion, hit.face, hit.u, hit.v)
        backs, way = backs + 1, -way
    touch = wp.mesh_query_point_no_sign(mesh, place, 0.501 * frame.cell)
    if touch.result:
        velocity = face_motion(mesh, motion, touch.face, touch.u, touch.v)
    if touch.result or backs == 2:
        marks[x, y, z] = wp.vec4(rate * velocity.x, rate * velocity.y, rate * velocity.z, 1.0)


@wp.kernel
def carry_points(
    frame: Frame, parts: wp.array4d[float], seconds: float, points: wp.array[wp.vec3], flows: wp.array[wp.vec3]
):
    """Move the state's points with the air. `parts` holds the three components of the velocity."""
    i = wp.tid()
    place, flow = (points[i] - frame.origin) / frame.cell, wp.vec3()
    for axis in range(3):
        face = place
        face[axis] += 0.5
        flow[axis] = sample(parts[axis], face)[0]
    points[i], flows[i] = points[i] + seconds * flow, flow


class Domain:
    """The grid, with its border."""

    def __init__(self, inputs: Inputs, device: wp.Device) -> None:
        self.device, self.cell = device, inputs.cellSize
        self.inner = tuple(inputs.dims)
        self.shape = tuple(size + 2 for size in self.inner)
        if math.prod(self.shape) > MOST_CELLS:
            raise GraphError(f"a grid may have {MOST_CELLS:,} cells, with its border", key="inputs.dims")
        self.origin = [
            middle - self.cell * (size - 1) / 2 for middle, size in zip(inputs.center, self.shape, strict=True)
        ]
        self.frame = self._frame((0, 0, 0))

    def zeros(self, dtype: Any) -> wp.array:
        return wp.zeros(self.shape, dtype=dtype, device=self.device)

    def field(self, geometry: Bundle, name: str, dtype: Any, initial: Any) -> wp.array:
        if name not in geometry:
            return wp.full(self.shape, initial, dtype=dtype, device=self.device)
        values = geometry[name]
        if values.shape != self.shape or values.dtype is not dtype:
            message = f"'{name}' must be an array of {dtype.__name__} of shape {self.shape}, which is dims and a border"
            raise GraphError(message, hint="dims cannot change during a simulation", key="inputs.geometry")
        values = values.to(self.device).contiguous()
        state.check_finite(values.view(wp.float32), name, "number")
        return values

    def mark(self, marks: wp.array, mesh: wp.Mesh, motion: wp.array, rate: float) -> None:
        """Mark the cells inside a mesh with its velocity and a 1. Only those round its bounds are looked at."""
        points = mesh.points.numpy()
        low, high = ((bound - self.origin) / self.cell for bound in (points.min(axis=0), points.max(axis=0)))
        first = [max(math.floor(each), 0) for each in low]
        last = [min(math.ceil(each) + 1, size) for each, size in zip(high, self.shape, strict=True)]
        if all(a < b for a, b in zip(first, last, strict=True)):
            window = marks[tuple(map(slice, first, last))]
            wp.launch(
                _mark_inside, window.shape, [self._frame(first), mesh.id, motion, rate, window], device=self.device
            )

    def _frame(self, first: Any) -> Frame:
        frame = Frame()
        frame.origin = wp.vec3(
            *(start + self.cell * skipped for start, skipped in zip(self.origin, first, strict=True))
        )
        frame.cell = self.cell
        return frame


def _walls(inputs: Inputs, domain: Domain, collider: Collider) -> wp.array:
    walls = domain.zeros(wp.vec4)
    if collider:
        domain.mark(walls, collider.at(1.0), collider.motion, 1.0 / inputs.deltaSeconds)
    buried = min(math.ceil((inputs.groundHeight - domain.origin[1]) / domain.cell), domain.shape[1])
    if inputs.ground and buried > 0:
        walls[:, :buried].fill_(wp.vec4(0.0, 0.0, 0.0, 1.0))
    return walls


KERNELS = (find_curls, find_forces, carry_velocity, carry_roughly, sharpen, carry_points)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    state.check_settings(inputs, context)
    geometry, seconds, device = inputs.geometry, inputs.deltaSeconds, context.device
    outputs.geometry = geometry
    if seconds == 0.0:
        return
    domain, collider = Domain(inputs, device), Collider(inputs, device)
    shape, inner, reach = domain.shape, domain.inner, seconds / domain.cell
    density = domain.field(geometry, "density", wp.float32, 0.0)
    old_velocity = domain.field(geometry, "flow", wp.vec3, wp.vec3(*inputs.wind))
    walls, sources = _walls(inputs, domain, collider), domain.zeros(wp.vec4)
    if state.has_points(source := realized(inputs.source, volumes=False)):
        points, indices = mesh_arrays(source, "source", device)
        domain.mark(sources, still_mesh(points, indices), points, 0.0)

    centred, curls, forces, velocity = (domain.zeros(wp.vec3) for _ in range(4))
    parts, strengths = wp.empty((3, *shape), dtype=float, device=device), domain.zeros(float)
    context.run(_centre, shape, old_velocity, centred, parts)
    context.run(find_curls, inner, centred, curls, strengths)
    context.run(find_forces, inner, density, curls, strengths, inputs.swirl, inputs.buoyancy, forces)
    context.run(carry_velocity, shape, parts, centred, forces, inputs.wind, seconds, domain.cell, velocity)
    project(velocity, walls, inputs.tolerance)

    context.run(_centre, shape, velocity, centred, parts)
    rough, limits, result = domain.zeros(float), domain.zeros(wp.vec2), domain.zeros(float)
    context.run(carry_roughly, inner, density, centred, reach, rough, limits)
    amounts = (math.exp(-inputs.dissipation * seconds), inputs.rate * seconds)
    context.run(sharpen, inner, density, rough, limits, centred, reach, walls, sources, *amounts, result)
    if state.has_points(geometry):
        points, flows, _ = state.moving_points(geometry, device)
        context.run(carry_points, points.shape, domain.frame, parts, seconds, points, flows)
        geometry = state.with_attributes(geometry, points=points, velocities=flows)
    geometry = collider.remembered_by(geometry).with_attribute("density", result, "whole")
    outputs.geometry = geometry.with_attribute("flow", velocity, "whole")
