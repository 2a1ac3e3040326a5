"""The forces on a sheet, and the step that they drive. A point moves by its `shift` from where the node found it."""

import treadle as wp

CREASE_ANGLE = 0.35
SPRING_LAG = 0.1
"""Springs see their ends this much of a step ahead, which damps the fastest vibrations."""


@wp.func
def over_ground(velocity: wp.vec3, least_rise: float, friction: float):
    """What is left of a velocity once the ground has stopped it, with Coulomb friction."""
    lift = wp.max(least_rise - velocity.y, 0.0)
    slip = wp.vec3(velocity.x, 0.0, velocity.z)
    return velocity + wp.vec3(0.0, lift, 0.0) - wp.min(friction * lift / (wp.length(slip) + 1.0e-20), 1.0) * slip


@wp.kernel
def span_springs(points: wp.array[wp.vec3], others: wp.array2d[int], spans: wp.array3d[float]):
    """Note how each spring lies at the start, so that no later sum holds a world position."""
    k, i = wp.tid()
    span = points[others[k, i]] - points[i]
    spans[0, k, i], spans[1, k, i], spans[2, k, i] = span.x, span.y, span.z


@wp.func
def spring_span(
    spans: wp.array3d[float], others: wp.array2d[int], probes: wp.array[wp.vec4], own: wp.vec4, k: int, i: int
):
    """A probe is a shift, padded so that it loads faster."""
    change = probes[others[k, i]] - own
    return wp.vec3(spans[0, k, i] + change.x, spans[1, k, i] + change.y, spans[2, k, i] + change.z)


@wp.func
def tension(span: wp.vec3, stiffness: float, slack_length: float):
    length = wp.length(span)
    return span * (stiffness * (length - slack_length) / (length + 1.0e-20))


@wp.kernel
def relax_springs(
    counts: wp.array[int],
    others: wp.array2d[int],
    springs: wp.array3d[float],
    spans: wp.array3d[float],
    probes: wp.array[wp.vec4],
    fading: float,
    sewing: float,
    creeps: wp.array2d[float],
):
    """Let each spring's slack length creep towards a share of its extension, and each thread's shorten by `sewing`.

    A spring is a length, a stiffness and that share. A thread has in its place the whole change in length, below zero.
    """
    i = wp.tid()
    own = probes[i]
    for k in range(counts[i]):
        extension = wp.length(spring_span(spans, others, probes, own, k, i)) - springs[0, k, i]
        creep, share = creeps[k, i], springs[2, k, i]
        creeps[k, i] = wp.where(share < 0.0, wp.max(creep - sewing, share), wp.lerp(creep, share * extension, fading))


@wp.kernel
def pull_springs(
    counts: wp.array[int],
    others: wp.array2d[int],
    springs: wp.array3d[float],
    spans: wp.array3d[float],
    usual_count: int,
    creeps: wp.array2d[float],
    probes: wp.array[wp.vec4],
    velocities: wp.array[wp.vec3],
    lightness: wp.array[float],
    pushes: wp.array[wp.vec3],
    least_rises: wp.array[float],
    frictions: wp.array[float],
    gravity: wp.vec3,
    seconds: float,
    unhindered: wp.array[wp.vec3],
    trials: wp.array[wp.vec3],
):
    """Apply stretch, shear and gravity. A trial velocity also has the last step's contacts, to be corrected."""
    i = wp.tid()
    probe, force = probes[i], wp.vec3()
    for k in range(usual_count):  # It is faster for all points to go round together. Spare rows have no stiffness.
        force += tension(
            spring_span(spans, others, probes, probe, k, i), springs[1, k, i], springs[0, k, i] + creeps[k, i]
        )
    for k in range(usual_count, counts[i]):
        force += tension(
            spring_span(spans, others, probes, probe, k, i), springs[1, k, i], springs[0, k, i] + creeps[k, i]
        )
    velocity = velocities[i]
    if lightness[i] > 0.0:
        velocity += seconds * (gravity + lightness[i] * force)
    unhindered[i], trials[i] = velocity, over_ground(velocity + pushes[i], least_rises[i], frictions[i])


@wp.kernel
def retry_velocities(
    unhindered: wp.array[wp.vec3],
    pushes: wp.array[wp.vec3],
    least_rises: wp.array[float],
    frictions: wp.array[float],
    trials: wp.array[wp.vec3],
):
    i = wp.tid()
    trials[i] = over_ground(unhindered[i] + pushes[i], least_rises[i], frictions[i])


@wp.kernel
def move_points(
    starts: wp.array[wp.vec3],
    unhindered: wp.array[wp.vec3],
    pushes: wp.array[wp.vec3],
    floors: wp.array[float],
    frictions: wp.array[float],
    recovery: float,
    seconds: float,
    least_rises: wp.array[float],
    velocities: wp.array[wp.vec3],
    shifts: wp.array[wp.vec3],
    probes: wp.array[wp.vec4],
    places: wp.array[wp.vec3],
):
    """End a step. A floor is the shift in Y at which its point lies on the ground."""
    i = wp.tid()
    velocity = over_ground(unhindered[i] + pushes[i], least_rises[i], frictions[i])
    shift = shifts[i] + seconds * velocity
    depth = floors[i] - shift.y
    least_rises[i] = wp.where(depth > 0.0, wp.min(0.05 * depth / seconds, recovery), depth / seconds)
    velocities[i], shifts[i] = velocity, shift
    ahead = shift + SPRING_LAG * seconds * velocity
    probes[i], places[i] = wp.vec4(ahead.x, ahead.y, ahead.z, 0.0), starts[i] + shift


@wp.kernel
def bend_hinges(
    hinge_points: wp.array2d[int],
    hinges: wp.array2d[float],
    places: wp.array[wp.vec3],
    seconds: float,
    turns: wp.array[float],
    forces: wp.array[wp.vec3],
):
    """Resist a change in the angle between two faces (Bridson et al., 2003). Each wing is the middle of two points."""
    h = wp.tid()
    a, b, c, d = hinge_points[0, h], hinge_points[1, h], hinge_points[2, h], hinge_points[3, h]
    e, f = hinge_points[4, h], hinge_points[5, h]
    rest_angle, stiffness, lag = hinges[0, h], hinges[1, h], hinges[2, h]
    creasing, rest_lever = hinges[3, h], hinges[4, h]
    origin = places[a]
    edge, one, other = (
        places[b] - origin,
        0.5 * (places[c] + places[d]) - origin,
        0.5 * (places[e] + places[f]) - origin,
    )
    length = wp.length(edge) + 1.0e-12
    axis = edge / length
    up, over = wp.cross(axis, one), wp.cross(other, axis)
    turn = wp.atan2(wp.dot(wp.cross(up, over), axis), wp.dot(up, over)) - rest_angle
    turn -= wp.tau * wp.round(turn / wp.tau)

    at_one, at_other = -up / (wp.length_sq(up) + 1.0e-18), -over / (wp.length_sq(over) + 1.0e-18)
    at_b = -(wp.dot(one, axis) * at_one + wp.dot(other, axis) * at_other) / length
    at_a = -(at_one + at_other + at_b)
    change = turn - turns[h]  # The first of a step has no earlier turn, and comes with one out of range.
    rate = wp.where(wp.abs(change) < wp.pi, change / seconds, 0.0)
    turns[h] = turn
    # A crushed face gives a longer lever than the steps were chosen for.
    lever_sq = 4.0 * (wp.length_sq(at_a) + wp.length_sq(at_b) + wp.length_sq(at_one) + wp.length_sq(at_other))
    crease = turn - wp.clamp(turn, -CREASE_ANGLE, CREASE_ANGLE)
    torque = (
        -stiffness
        * (turn + creasing * crease + lag * rate)
        * wp.min(2.2 * rest_lever * rest_lever / (lever_sq + 1.0e-18), 1.0)
    )
    wp.atomic_add(forces, a, torque * at_a)
    wp.atomic_add(forces, b, torque * at_b)
    wp.atomic_add(forces, c, 0.5 * torque * at_one)
    wp.atomic_add(forces, d, 0.5 * torque * at_one)
    wp.atomic_add(forces, e, 0.5 * torque * at_other)
    wp.atomic_add(forces, f, 0.5 * torque * at_other)


@wp.kernel
def face_points(triangles: wp.array[wp.vec3i], places: wp.array[wp.vec3], facings: wp.array[wp.vec3]):
    """Give each point its share of the area round it, along its normal."""
    a, b, c = triangles[wp.tid()]
    share = wp.cross(places[b] - places[a], places[c] - places[a]) / 6.0
    wp.atomic_add(facings, a, share)
    wp.atomic_add(facings, b, share)
    wp.atomic_add(facings, c, share)


@wp.kernel
def apply_forces(
    places: wp.array[wp.vec3],
    origin: wp.vec3,
    facings: wp.array[wp.vec3],
    lightness: wp.array[float],
    drags: wp.array[float],
    dampings: wp.array[float],
    pressures: wp.array[float],
    wind: wp.vec3,
    seconds: float,
    forces: wp.array[wp.vec3],
    velocities: wp.array[wp.vec3],
):
    """Apply the bending in `forces`, pressure and the air. A point is at `origin + places[i]` in the world."""
    i = wp.tid()
    if lightness[i] > 0.0:
        acceleration = lightness[i] * (forces[i] + pressures[i] * facings[i])
        velocity = (velocities[i] + seconds * acceleration) / (1.0 + seconds * dampings[i])
        normal = wp.normalize(facings[i])
        headwind = wp.dot(wind - velocity, normal)
        push = seconds * drags[i] * wp.abs(headwind) * wp.length(facings[i]) * lightness[i]
        velocities[i] = velocity + normal * headwind * push / (1.0 + push)
    forces[i] = wp.vec3()


@wp.kernel
def follow_goals(
    rates: wp.array[float],
    goals: wp.array[wp.vec3],
    goal_velocities: wp.array[wp.vec3],
    shifts: wp.array[wp.vec3],
    now: float,
    seconds: float,
    velocities: wp.array[wp.vec3],
):
    """Draw each point to its goal by a critically damped spring. A goal is a shift, at the start."""
    i = wp.tid()
    rate, away = wp.min(rates[i], 1.0 / seconds), shifts[i] - (goals[i] + now * goal_velocities[i])
    lead, slowing = velocities[i] - goal_velocities[i], 1.0 + seconds * rate
    velocities[i] += (lead / slowing - seconds * rate * rate * away) / slowing - lead
