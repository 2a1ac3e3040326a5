"""Smoothed particle hydrodynamics, with density held by moving the particles (Macklin and Mueller, 2013)."""

import math

import treadle as wp
from treadle_nodes.library.solvers import state
from treadle_nodes.library.solvers.contacts import Surroundings, arrive, collide, limited
from treadle_nodes.library.solvers.neighbours import Neighbours, NeighbourSearch
from treadle_nodes.library.solvers.particles import Particles, predict
from treadle_ogn import Context, Inputs, Outputs

MOST_NEIGHBOURS = 96
REACH = 3.6
"""How far a particle's influence goes, in radii. The node lists neighbours no further off than this."""


@wp.func
def influence(q: float):
    """Wendland's kernel at `q` reaches, and how fast it falls there."""
    left = wp.max(1.0 - q, 0.0)
    return left * left * left * left * (1.0 + 4.0 * q), 20.0 * q * left * left * left


@wp.func
def lattice_weight(offsets: float):
    """The influence of a touching particle in a cubic lattice that is one step away along this many axes."""
    return influence(2.0 * wp.sqrt(offsets) / REACH)[0]


@wp.func
def rest_weight():
    """The sum of influences at the density of rest."""
    return lattice_weight(0.0) + 6.0 * lattice_weight(1.0) + 12.0 * lattice_weight(2.0) + 8.0 * lattice_weight(3.0)


@wp.func
def walls(world: Surroundings, i: int, point: wp.vec3):
    """The weight that the ground and the collider add, and the way in which it falls."""
    reach = REACH * world.radius
    weight, slope = influence(wp.min((point.y - world.ground + world.radius) / reach, 1.0))
    away = wp.vec3(0.0, slope, 0.0)
    if world.has_collider:
        plane = world.planes[i]
        normal = wp.vec3(plane.x, plane.y, plane.z)
        more, slope = influence(wp.min((wp.dot(normal, point) - plane.w + world.radius) / reach, 1.0))
        weight, away = weight + more, away + slope * normal
    # A wall stands for the layer behind it, which weighs as much as this many of its nearest particle.
    layer = 1.0 + 4.0 * (lattice_weight(2.0) + lattice_weight(3.0)) / lattice_weight(1.0)
    return layer * weight, layer * away


@wp.kernel
def find_pressures(
    world: Surroundings,
    near: Neighbours,
    moved: wp.array[wp.vec3],
    suction: float,
    densities: wp.array[float],
    pressures: wp.array[float],
):
    """Begin an iteration: how much each particle is crowded, and how hard it must push."""
    slot = wp.tid()
    i = near.order[slot]
    point, reach, stiffness = moved[i], REACH * world.radius, float(0.0)
    total, away = walls(world, i, point)
    for k in range(near.counts[slot]):
        offset = point - moved[near.others[k, slot]]
        distance = wp.length(offset)
        weight, slope = influence(distance / reach)
        total, stiffness = total + weight, stiffness + slope * slope
        away += offset * (slope / (distance + 1.0e-20))
    total += influence(0.0)[0]
    densities[i] = total / rest_weight()
    pressures[i] = wp.max(total - rest_weight(), -suction) / (1.3 * (stiffness + wp.length_sq(away)) + 2.0)


@wp.kernel
def apply_pressures(
    world: Surroundings,
    near: Neighbours,
    points: wp.array[wp.vec3],
    moved: wp.array[wp.vec3],
    pressures: wp.array[float],
    corrected: wp.array[wp.vec3],
):
    """End an iteration: move the particles. `points` is where the substep began."""
    slot = wp.tid()
    i = near.order[slot]
    point, pressure, reach = moved[i], pressures[i], REACH * world.radius
    push = wp.max(pressure, 0.0) * walls(world, i, point)[1]
    for k in range(near.counts[slot]):
        j = near.others[k, slot]
        offset = point - moved[j]
        distance = wp.length(offset)
        normal = wp.where(distance > 1.0e-15, offset / distance, wp.vec3(wp.sign(float(i - j)), 0.0, 0.0))
        # The kernel is flat in the middle, so close pairs need a push of their own or they would clump.
        crowding = 0.25 * wp.max(1.4 * world.radius - distance, 0.0) / reach
        push += normal * ((pressure + pressures[j]) * influence(distance / reach)[1] + crowding)
    corrected[i] = collide(world, i, points[i], point + limited(reach * push, 0.5 * world.radius))


@wp.kernel
def finish(
    world: Surroundings,
    moved: wp.array[wp.vec3],
    seconds: float,
    top_speed: float,
    points: wp.array[wp.vec3],
    velocities: wp.array[wp.vec3],
):
    """End the substep: take each velocity from how far its particle went.

    The node works out `top_speed` from gravity. For a stronger force of your own, raise it here.
    """
    i = wp.tid()
    start = points[i]
    point = arrive(world, i, start, moved[i])
    points[i], velocities[i] = point, limited((point - start) / seconds, top_speed)


@wp.kernel
def share_velocities(
    near: Neighbours,
    points: wp.array[wp.vec3],
    velocities: wp.array[wp.vec3],
    reach: float,
    share: float,
    blended: wp.array[wp.vec3],
):
    """Viscosity."""
    slot = wp.tid()
    i = near.order[slot]
    point, velocity, change = points[i], velocities[i], wp.vec3()
    for k in range(near.counts[slot]):
        j = near.others[k, slot]
        change += influence(wp.length(point - points[j]) / reach)[0] * (velocities[j] - velocity)
    blended[i] = velocity + share / rest_weight() * change


KERNELS = (predict, find_pressures, apply_pressures, finish, share_velocities)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    if state.is_idle(inputs, outputs, context):
        return
    drops = Particles(inputs, context, inputs.substeps)
    world, reach = drops.world, REACH * inputs.radius
    search = NeighbourSearch(drops.points, reach - 0.6 * inputs.radius, 1.2 * inputs.radius, MOST_NEIGHBOURS)
    densities, pressures = (wp.zeros(len(drops.points), dtype=float, device=context.device) for _ in range(2))
    suction, unshared = 10.0 * inputs.cohesion * drops.seconds**2 / inputs.radius, 0.0
    for substep in drops.substeps(search):
        for _ in range(inputs.iterations):
            drops.launch(find_pressures, world, search.near, drops.moved, suction, densities, pressures)
            drops.launch(apply_pressures, world, search.near, drops.points, drops.moved, pressures, drops.spare)
            drops.swap()
        # A splash may outrun what made it, but particles that were born overlapping must not explode.
        drops.launch(finish, world, drops.moved, drops.seconds, 1.5 * drops.speed, drops.points, drops.spare)
        # A thin liquid's viscosity can wait for several substeps.
        unshared += inputs.viscosity * drops.seconds
        if unshared > 0.1 or (unshared and substep == drops.substep_count - 1):
            share, unshared = -math.expm1(-unshared), 0.0
            drops.launch(share_velocities, search.near, drops.points, drops.spare, reach, share, drops.velocities)
        else:
            drops.velocities, drops.spare = drops.spare, drops.velocities
    outputs.geometry = drops.geometry(densities=densities)
