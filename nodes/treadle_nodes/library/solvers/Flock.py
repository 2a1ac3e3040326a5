"""Boids (Reynolds, 1987): each steers away from, along with and towards its neighbours."""

import treadle as wp
from treadle_nodes.library.solvers import state
from treadle_nodes.library.solvers.colliders import Collider
from treadle_nodes.library.solvers.contacts import STRIDE, Contacts, Surroundings, arrive, limited
from treadle_nodes.library.solvers.forces import Forces
from treadle_nodes.library.solvers.neighbours import grid_for
from treadle_nodes.library.solvers.spaces import add_scaled
from treadle_ogn import Context, Inputs, Outputs


@wp.struct
class Habits:
    sight: float
    spacing: float
    separation: float
    alignment: float
    cohesion: float
    goal: wp.vec3
    homing: float
    slowest: float
    fastest: float
    agility: float


@wp.kernel
def steer(
    habits: Habits,
    grid: wp.uint64,
    points: wp.array[wp.vec3],
    velocities: wp.array[wp.vec3],
    steering: wp.array[wp.vec3],
):
    """Each bird's acceleration for this step, from its neighbours and the goal."""
    i = wp.hash_grid_point_id(grid, wp.tid())
    point, seen = points[i], float(0.0)
    apart, along, towards = wp.vec3(), wp.vec3(), wp.vec3()
    for j in wp.hash_grid_query(grid, point, habits.sight):
        offset = points[j] - point
        distance = wp.length(offset)
        if distance < habits.sight and j != i:
            apart -= offset * (wp.max(1.0 - distance / habits.spacing, 0.0) / (distance + 1.0e-20))
            along, towards, seen = along + velocities[j], towards + offset, seen + 1.0
    wish = habits.homing * (habits.goal - point)
    if seen > 0.0:
        wish += habits.separation * apart + habits.alignment * (along / seen - velocities[i])
        wish += habits.cohesion * towards / seen
    steering[i] = limited(wish, habits.agility)


@wp.func
def veer(habits: Habits, clearance: float):
    return 3.0 * habits.agility * wp.clamp(1.0 - clearance / (2.0 * habits.sight), 0.0, 1.0)


@wp.kernel
def avoid(habits: Habits, mesh: wp.uint64, points: wp.array[wp.vec3], steering: wp.array[wp.vec3]):
    """Add a turn away from the collider, if there is one."""
    i = wp.tid()
    hit = wp.mesh_query_point_no_sign(mesh, points[i], 2.0 * habits.sight)
    if hit.result:
        away = points[i] - wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v)
        steering[i] += veer(habits, wp.length(away)) * wp.normalize(away)


@wp.kernel
def fly(
    world: Surroundings,
    habits: Habits,
    steering: wp.array[wp.vec3],
    seconds: float,
    points: wp.array[wp.vec3],
    velocities: wp.array[wp.vec3],
    orientations: wp.array[wp.quat],
):
    """One substep of flight."""
    i = wp.tid()
    start = points[i]
    velocity = velocities[i] + seconds * (steering[i] + wp.vec3(0.0, veer(habits, start.y - world.ground), 0.0))
    speed = wp.length(velocity)
    heading = wp.where(speed > 1.0e-15, velocity / speed, wp.vec3(0.0, 0.0, 1.0))
    velocity = heading * wp.min(wp.max(speed, habits.slowest), habits.fastest)
    wanted = start + seconds * velocity
    point = arrive(world, i, start, wanted)
    points[i], velocities[i] = point, wp.where(point == wanted, velocity, (point - start) / seconds)
    yaw, pitch = 0.5 * wp.atan2(heading.x, heading.z), -0.5 * wp.asin(wp.clamp(heading.y, -1.0, 1.0))
    orientations[i] = wp.quat(0.0, wp.sin(yaw), 0.0, wp.cos(yaw)) * wp.quat(wp.sin(pitch), 0.0, 0.0, wp.cos(pitch))


KERNELS = (steer, avoid, fly)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    if state.is_idle(inputs, outputs, context):
        return
    geometry, device, duration = inputs.geometry, context.device, inputs.deltaSeconds
    points, velocities, _ = state.moving_points(geometry, device)
    state.rewind_births(geometry, points)
    geometry = geometry.without("flights")
    habits, count = Habits(), len(points)
    for name in ("sight", "spacing", "separation", "alignment", "cohesion", "goal", "homing", "agility"):
        setattr(habits, name, getattr(inputs, name))
    habits.slowest, habits.fastest = inputs.minSpeed, inputs.maxSpeed

    grid, steering, collider = grid_for(points), wp.zeros_like(points), Collider(inputs, device)
    grid.build(points, inputs.sight)
    context.run(steer, count, habits, grid.id, points, velocities, steering)
    if collider:
        context.run(avoid, count, habits, collider.at(0.0).id, points, steering)
    if forces := Forces(inputs, context):
        add_scaled(steering, 1.0, forces.accelerations(points, velocities, 0.0, duration), steering)

    radius = inputs.spacing / 2.0
    substeps = state.substep_count(1, 1.01 * (inputs.maxSpeed * duration + collider.sweep) / (STRIDE * radius), context)
    contacts = Contacts(inputs, collider, points, radius, friction=0.0)
    orientations = context.empty(count, wp.quat)
    for substep in range(substeps):
        contacts.prepare(substep, substeps)
        context.run(fly, count, contacts.world, habits, steering, duration / substeps, points, velocities, orientations)
    outputs.geometry = state.with_attributes(
        collider.remembered_by(geometry), points=points, velocities=velocities, orientations=orientations
    )
