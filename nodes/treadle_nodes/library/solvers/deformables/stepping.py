"""Advancing a sheet. Springs and contacts act in every step, hinges and air in a kick every few, and pairs are
measured at a look every few more.
"""

import math
from typing import Any, NamedTuple

import numpy as np

import treadle as wp
from treadle_nodes.library.solvers.deformables.elements import (
    apply_forces,
    bend_hinges,
    face_points,
    follow_goals,
    move_points,
    pull_springs,
    relax_springs,
    retry_velocities,
    span_springs,
)
from treadle_nodes.library.solvers.deformables.material import Material, upload
from treadle_nodes.library.solvers.deformables.scene import Scene
from treadle_nodes.library.solvers.deformables.sheet import Reals
from treadle_nodes.library.solvers.deformables.touching import Contacts, measure_pairs, prime_contacts, resolve_contacts
from treadle_ogn import Context

LOOK_SECONDS = 1.0 / 380.0
NO_TURN = 100.0
STEP_KERNELS = (
    apply_forces,
    follow_goals,
    face_points,
    bend_hinges,
    relax_springs,
    pull_springs,
    measure_pairs,
    prime_contacts,
    resolve_contacts,
    retry_velocities,
    move_points,
)


class Surroundings(NamedTuple):
    """What acts on the sheet from outside. Each array has a value for every point."""

    lightness: Reals
    """One over the mass, and zero for a point that is held."""
    frictions: Reals
    drags: Reals
    dampings: Reals
    pressures: Reals
    floors: Reals
    gravity: wp.vec3
    wind: wp.vec3
    recovery: float
    """The speed at which overlap is undone."""
    sewing: float
    goals: tuple[Reals, Reals, Reals] | None
    """The rates, goals and their velocities, for `follow_goals`."""


def advance(
    points: wp.array,
    shifts: wp.array,
    creeps: wp.array | None,
    material: Material,
    scene: Scene,
    world: Surroundings,
    context: Context,
) -> wp.array:
    """Change `shifts` from `points`, and the scene's velocities. Gives the springs' new creeps."""
    run, prepare, device, count = context.run, context.prepare, context.device, len(points)
    seconds, kick = material.seconds, material.seconds * material.steps_a_kick

    def on_device(values: Any) -> wp.array:
        return upload(values, wp.vec3 if values.ndim == 2 else wp.float32, device)

    lightness, frictions, drags, dampings, pressures, floors = map(on_device, world[:6])
    goals = [on_device(each) for each in world.goals or ()]
    least_rises = on_device(np.minimum((world.floors - shifts.numpy()[:, 1]) / seconds, 0.0))
    places, velocities, trials = scene.places, scene.velocities, wp.clone(scene.velocities)
    probes = upload(np.pad(shifts.numpy(), ((0, 0), (0, 1))), wp.vec4, device)
    unhindered, forces, facings = (wp.zeros_like(points) for _ in range(3))
    turns = wp.full(material.hinges.shape[1], NO_TURN, dtype=float, device=device)
    contacts, faces = Contacts(lightness, frictions, trials, context), scene.shape.faces.indices

    spans = wp.empty((3, *material.others.shape), dtype=float, device=device)
    run(span_springs, material.others.shape, points, material.others, spans)
    springs, ground = (material.counts, material.others, material.springs, spans), (least_rises, frictions)
    if creeps is None:
        creeps = wp.zeros(material.others.shape, dtype=float, device=device)
        run(relax_springs, count, *springs, probes, 1.0, 0.0, creeps)

    face = prepare(face_points, len(faces), faces, places, facings)
    relax = prepare(relax_springs, count, *springs, probes, material.fading, world.sewing * kick, creeps)
    bend = prepare(bend_hinges, len(turns), material.hinge_points, material.hinges, places, kick, turns, forces)
    air = (drags, dampings, pressures, world.wind)
    blow = prepare(apply_forces, count, places, scene.origin, facings, lightness, *air, kick, forces, velocities)
    pulled = (material.usual_count, creeps, probes, velocities, lightness, contacts.pushes)
    pull = prepare(pull_springs, count, *springs, *pulled, *ground, world.gravity, seconds, unhindered, trials)
    retry = prepare(retry_velocities, count, unhindered, contacts.pushes, *ground, trials)
    moving = (scene.starts, unhindered, contacts.pushes, floors, frictions, world.recovery, seconds, least_rises)
    move = prepare(move_points, count, *moving, velocities, shifts, probes, places)

    duration = seconds * material.steps
    steps_a_look = math.ceil(material.steps / math.ceil(duration / LOOK_SECONDS))
    closing_seconds = max(1.25 * steps_a_look, 12) * seconds
    for step in range(material.steps):
        if step % steps_a_look == 0:
            scene.look_ahead(step * seconds, min(steps_a_look, material.steps - step) * seconds, duration)
            contacts.choose(scene, step * seconds, closing_seconds, world.recovery)
            facings.zero_()
            face()
        if step % material.steps_a_kick == 0:
            relax()
            bend()
            blow()
            if goals:
                run(follow_goals, count, *goals, shifts, step * seconds, kick, velocities)
        pull()
        contacts.resolve(retry)
        move()
    return creeps
