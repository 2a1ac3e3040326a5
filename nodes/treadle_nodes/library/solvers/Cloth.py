"""Cloth, by extended position-based dynamics in small steps (Macklin et al., 2019)."""

import math

import treadle as wp
from treadle_nodes.library.solvers import state
from treadle_nodes.library.solvers.colliders import Collider
from treadle_nodes.library.solvers.contacts import STRIDE, Contacts, Surroundings, arrive
from treadle_nodes.library.solvers.neighbours import Neighbours, NeighbourSearch
from treadle_nodes.library.solvers.springs import Braces, Springs
from treadle_nodes.library.solvers.surfaces import derived
from treadle_ogn import Context, GraphError, Inputs, Outputs

MOST_NEIGHBOURS = 64


@wp.struct
class Air:
    gravity: wp.vec3
    wind: wp.vec3
    drag: float
    damping: float


@wp.kernel
def predict(
    points: wp.array[wp.vec3],
    velocities: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
    areas: wp.array[float],
    pins: wp.array[float],
    targets: wp.array[wp.vec3],
    substeps_left: float,
    density: float,
    air: Air,
    seconds: float,
    moved: wp.array[wp.vec4],
):
    """Begin a substep: apply the forces. Each result is a place and an inverse mass, which springs read in one go."""
    i = wp.tid()
    point, normal = points[i], normals[i]
    velocity = (velocities[i] + seconds * air.gravity) / (1.0 + seconds * air.damping)
    facing = wp.dot(air.wind - velocity, normal)
    push = seconds * air.drag * wp.abs(facing) / density
    step, lightness = seconds * (velocity + normal * facing * push / (1.0 + push)), 1.0 / (density * areas[i])
    if len(pins) > 0 and pins[i] >= 0.5:
        step, lightness = (targets[i] - point) / substeps_left, 0.0
    point += step
    moved[i] = wp.vec4(point.x, point.y, point.z, lightness)


@wp.func
def place_of(body: wp.vec4):
    return wp.vec3(body.x, body.y, body.z)


@wp.kernel
def stretch(ends: wp.array[wp.vec2i], lengths: wp.array[float], compliance: float, moved: wp.array[wp.vec4]):
    """Restore the lengths of one batch of edges, no two of which share a point."""
    spring = wp.tid()
    pair = ends[spring]
    one, other = moved[pair.x], moved[pair.y]
    span = place_of(other) - place_of(one)
    length = wp.length(span)
    pull = (length - lengths[spring]) / ((one.w + other.w + compliance) * length + 1.0e-20)
    impulse = pull * wp.vec4(span.x, span.y, span.z, 0.0)
    moved[pair.x], moved[pair.y] = one + one.w * impulse, other - other.w * impulse


@wp.kernel
def brace(braces: Braces, shear: float, bend: float, predicted: wp.array[wp.vec4], moved: wp.array[wp.vec4]):
    """Resist shear and bending, whose compliances are `shear` and `bend`."""
    i = wp.tid()
    one, impulse = predicted[i], wp.vec3()
    for k in range(braces.counts[i]):
        other = predicted[braces.others[k, i]]
        span = place_of(other) - place_of(one)
        length = wp.length(span)
        resistance = (one.w + other.w) * braces.crowding[k, i] + wp.where(braces.bends[k, i], bend, shear)
        impulse += span * ((length - braces.lengths[k, i]) / (resistance * length + 1.0e-20))
    moved[i] = one + one.w * wp.vec4(impulse.x, impulse.y, impulse.z, 0.0)


@wp.kernel
def separate(
    near: Neighbours,
    rest: wp.array[wp.vec3],
    points: wp.array[wp.vec3],
    moved: wp.array[wp.vec4],
    gap: float,
    friction: float,
    pushes: wp.array[wp.vec3],
):
    """Push apart the layers that touch, with friction."""
    slot = wp.tid()
    i = near.order[slot]
    point, home = place_of(moved[i]), rest[i]
    step, push, touches = point - points[i], wp.vec3(), float(0.0)
    for k in range(near.counts[slot]):
        j = near.others[k, slot]
        other = place_of(moved[j])
        if wp.length_sq(point - other) < gap * gap:
            distance = wp.length(point - other)
            depth = wp.min(gap, 0.7 * wp.length(home - rest[j])) - distance
            if depth > 0.0:
                normal, slip = (point - other) / (distance + 1.0e-20), step - (other - points[j])
                slip -= wp.dot(slip, normal) * normal
                push += depth * normal - wp.min(friction * depth / (wp.length(slip) + 1.0e-20), 1.0) * slip
                touches += 1.0
    pushes[i] = push / wp.max(touches, 2.0)


@wp.kernel
def finish(
    world: Surroundings,
    moved: wp.array[wp.vec4],
    pushes: wp.array[wp.vec3],
    seconds: float,
    points: wp.array[wp.vec3],
    velocities: wp.array[wp.vec3],
):
    """Meet the collider and the ground, and take each velocity from how far its point went."""
    i = wp.tid()
    start, point = points[i], place_of(moved[i])
    if moved[i].w > 0.0:
        point = arrive(world, i, start, point + pushes[i])
    points[i], velocities[i] = point, (point - start) / seconds


@wp.kernel
def _measure_pins(
    pins: wp.array[float], points: wp.array[wp.vec3], targets: wp.array[wp.vec3], moves: wp.array[wp.vec3]
):
    i = wp.tid()
    moves[i] = wp.where(pins[i] >= 0.5, targets[i] - points[i], wp.vec3())


def _pins(inputs: Inputs, points: wp.array) -> tuple[wp.array, wp.array, float]:
    """Which points are pinned, where they must be after the step, and the furthest that one has to go."""
    device = points.device
    pins = inputs.pins.to(device)
    if pins.size and pins.shape != points.shape:
        raise GraphError(f"there are {pins.size} pins for {len(points)} points", key="inputs.pins")
    if not pins.size or not state.has_points(inputs.targets):
        return pins, points, 0.0
    targets, moves = inputs.targets["points"].to(device), wp.empty_like(points)
    if targets.shape != points.shape or targets.dtype is not wp.vec3:
        raise GraphError(f"the targets need one float[3] point for each of {len(points)}", key="inputs.targets")
    wp.launch(_measure_pins, len(points), [pins, points, targets, moves], device=device)
    return pins, targets, state.longest(moves, "points", "targets")


KERNELS = (predict, brace, stretch, separate, finish)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    if state.is_idle(inputs, outputs, context):
        return
    geometry, device, duration = inputs.geometry, context.device, inputs.deltaSeconds
    points, velocities, speed = state.moving_points(geometry, device)
    rest, count = state.rest_points(geometry, device), len(points)
    springs, collider = derived(Springs, geometry, rest), Collider(inputs, device)
    pins, targets, pin_travel = _pins(inputs, points)
    travel = max((speed + math.hypot(*inputs.gravity) * duration) * duration, pin_travel) + collider.sweep
    substeps = state.substep_count(inputs.substeps, 1.25 * travel / (STRIDE * inputs.thickness), context)
    seconds = duration / substeps

    air = Air()
    air.gravity, air.wind, air.drag, air.damping = inputs.gravity, inputs.wind, inputs.drag, inputs.damping
    stiffnesses = (inputs.stretchStiffness, inputs.shearStiffness, inputs.bendStiffness)
    give, shear, bend = (1.0 / max(stiffness * seconds**2, 1e-25) for stiffness in stiffnesses)
    contacts = Contacts(inputs, collider, points, inputs.thickness, inputs.friction)
    # Points any smaller than the mesh's spacing would slip between each other.
    gap = 0.95 * springs.spacing
    search = NeighbourSearch(points, gap, 1.05 * gap, MOST_NEIGHBOURS) if inputs.selfCollision else None
    predicted, moved = (wp.zeros(count, dtype=wp.vec4, device=device) for _ in range(2))
    pushes = wp.zeros_like(points)
    for substep in range(substeps):
        if substep % 4 == 0 and (inputs.drag or not substep):
            normals = springs.shading.normals(points)
        contacts.prepare(substep, substeps)
        body = [points, velocities, normals, springs.areas, pins, targets, float(substeps - substep), inputs.density]
        context.run(predict, count, *body, air, seconds, predicted)
        context.run(brace, count, springs.braces, shear, bend, predicted, moved)
        for ends, lengths in springs.batches:
            context.run(stretch, len(ends), ends, lengths, give, moved)
        if search:
            search.update(points, travel / substeps)
            context.run(separate, count, search.near, rest, points, moved, gap, inputs.friction, pushes)
        context.run(finish, count, contacts.world, moved, pushes, seconds, points, velocities)
    outputs.geometry = state.with_attributes(
        collider.remembered_by(geometry),
        points=points,
        velocities=velocities,
        normals=springs.shading.normals(points),
        restPoints=rest,
    )
