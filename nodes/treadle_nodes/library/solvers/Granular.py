"""Sand: equal balls with friction, by position-based dynamics (Macklin et al., 2014)."""

import math

import treadle as wp
from treadle_nodes.library.solvers import state
from treadle_nodes.library.solvers.contacts import Surroundings, arrive, collide, limited
from treadle_nodes.library.solvers.neighbours import Neighbours, NeighbourSearch
from treadle_nodes.library.solvers.particles import Particles, predict
from treadle_ogn import Context, Inputs, Outputs

MOST_NEIGHBOURS = 40
RELAXATION = 0.3
"""The part of an overlap that each grain undoes at once. All its contacts act together, so a half would overshoot."""
SLEEP = 0.9
"""A grain stays put if it moves less than this part of what one substep's fall from rest would be."""


@wp.kernel
def push_apart(
    world: Surroundings,
    near: Neighbours,
    points: wp.array[wp.vec3],
    moved: wp.array[wp.vec3],
    corrected: wp.array[wp.vec3],
):
    """One iteration: undo part of each overlap, with friction. `points` is where the substep began."""
    slot = wp.tid()
    i = near.order[slot]
    start, point, push, width = points[i], moved[i], wp.vec3(), 2.0 * world.radius
    for k in range(near.counts[slot]):
        j = near.others[k, slot]
        other = moved[j]
        if wp.length_sq(point - other) < width * width:
            distance = wp.length(point - other)
            # Grains at one place part by their order.
            normal = wp.where(distance > 1.0e-15, (point - other) / distance, wp.vec3(wp.sign(float(i - j)), 0.0, 0.0))
            depth, slip = width - distance, (point - start) - (other - points[j])
            slip -= wp.dot(slip, normal) * normal
            push += depth * normal - wp.min(world.friction * depth / (wp.length(slip) + 1.0e-20), 0.6) * slip
    corrected[i] = collide(world, i, start, point + limited(RELAXATION * push, 0.5 * world.radius))


@wp.kernel
def finish(
    world: Surroundings,
    moved: wp.array[wp.vec3],
    seconds: float,
    least_move: float,
    top_speed: float,
    points: wp.array[wp.vec3],
    velocities: wp.array[wp.vec3],
):
    """End the substep: take each velocity from how far its grain went.

    The node works out `least_move` and `top_speed` from gravity. For a force of your own, loosen them here.
    """
    i = wp.tid()
    start = points[i]
    point = arrive(world, i, start, wp.where(wp.length(moved[i] - start) < least_move, start, moved[i]))
    points[i], velocities[i] = point, limited((point - start) / seconds, top_speed)


KERNELS = (predict, push_apart, finish)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    if state.is_idle(inputs, outputs, context):
        return
    grains = Particles(inputs, context, inputs.substeps)
    search = NeighbourSearch(grains.points, 2.0 * inputs.radius, 1.2 * inputs.radius, MOST_NEIGHBOURS)
    least_move = SLEEP * min(inputs.friction * 2.0, 1.0) * math.hypot(*inputs.gravity) * grains.seconds**2
    for _ in grains.substeps(search):
        for _ in range(inputs.iterations):
            grains.launch(push_apart, grains.world, search.near, grains.points, grains.moved, grains.spare)
            grains.swap()
        # No grain gets faster than the fastest, so that those born overlapping do not explode.
        limits = [grains.seconds, least_move, grains.speed]
        grains.launch(finish, grains.world, grains.moved, *limits, grains.points, grains.velocities)
    outputs.geometry = grains.geometry()
