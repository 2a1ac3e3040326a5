"""Add the particles that are born in one step, and remove those that have died."""

import math

import numpy as np

import treadle as wp
from treadle_nodes.library.attributes import check_finite, check_least, check_size, replaced, run, vectors
from treadle_nodes.library.merging import merged
from treadle_nodes.library.streams import BIRTHS, random_state
from treadle_nodes.library.surfaces import surface_of
from treadle_nodes.library.topology import topology_of, without_points
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs

_ORIGIN = Bundle({"points": np.zeros((1, 3), np.float32)})


@wp.kernel
def _randomize(seed: int, first: int, offsets: wp.array[wp.vec3], kicks: wp.array[wp.vec3]) -> None:
    i = wp.tid()
    state = random_state(BIRTHS, seed, first + i)
    offsets[i] = wp.sample_unit_sphere(state)
    kicks[i] = wp.sample_unit_sphere(state)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "deltaSeconds", "rate", "center", "radius", "velocity", "normalSpeed", "randomSpeed", "width")
    check_least(inputs, deltaSeconds=0, rate=0, lifetime=0, maxCount=0)
    now, step = context.time, inputs.deltaSeconds or 1.0 / context.fps
    old, next_id = _survivors(context, inputs.geometry, now)
    # The nudge keeps a birth that falls just between two steps from being counted in both, or in neither.
    due = math.floor(inputs.rate * now + 1e-6) - math.floor(inputs.rate * (now - step) + 1e-6)
    count = max(min(due, inputs.maxCount - (old.count("point") or 0)), 0)
    check_size(next_id + count, "ids", "use a lower rate")
    new = _born(inputs, context, count, next_id, step)
    particles = merged(context, {"inputs.geometry": old, "inputs.source": new})
    ages = np.float32(now) - particles["birthTime"].numpy()
    next_ids = np.int32([next_id + new.count("point")])
    outputs.geometry = replaced(particles, {"age": ages, "nextId": next_ids}, {"age": "point", "nextId": "whole"})


def _survivors(context: Context, geometry: Bundle, now: float) -> tuple[Bundle, int]:
    """The particles that live on, and the first id that is free. Points from elsewhere are born now."""
    count = len(vectors(geometry))
    for name, domain in (("ids", "point"), ("birthTime", "point"), ("life", "point"), ("nextId", "whole")):
        if name in geometry and (geometry.domain(name) != domain or geometry[name].numpy().ndim != 1):
            raise GraphError(f"'{name}' must hold single numbers, on the {domain} domain", key="inputs.geometry")
    next_id = int(geometry["nextId"].numpy().max(initial=0)) if "nextId" in geometry else 0
    if not count:
        return geometry, next_id
    if "ids" not in geometry:
        geometry = geometry.with_attribute("ids", np.arange(next_id, next_id + count, dtype=np.int32))
    if "birthTime" not in geometry:
        geometry = geometry.with_attribute("birthTime", np.full(count, now, np.float32))
    next_id = max(next_id, int(geometry["ids"].numpy().max()) + 1)
    if "life" in geometry:
        life = geometry["life"].numpy()
        if (dead := (life > 0) & (np.float32(now) - geometry["birthTime"].numpy() >= life)).any():
            geometry = without_points(geometry, topology_of(geometry, context), dead)
    return geometry, next_id


def _born(inputs: Inputs, context: Context, count: int, first_id: int, step: float) -> Bundle:
    source = inputs.source if len(inputs.source) or "source" in context.node.wires else _ORIGIN
    surface = surface_of(source, context, "inputs.source")
    places = surface.random_places(context, surface.shares, count, inputs.seed, first_id)
    new, count = Bundle(surface.points_at(context, source, places)), len(places.triangles)
    offsets, kicks = (wp.empty(count, wp.vec3, device=context.device) for _ in range(2))
    run(context, _randomize, count, inputs.seed, first_id, offsets, kicks)
    velocities = np.float32(inputs.velocity) + np.float32(inputs.randomSpeed) * kicks.numpy()
    if "velocities" in new:
        velocities += vectors(new, "velocities", "inputs.source").numpy()
    if inputs.normalSpeed and count:
        velocities += np.float32(inputs.normalSpeed) * vectors(new, "normals", "inputs.source").numpy()
    # Births are spread over the step, and each particle has flown since, so that a stream has no gaps.
    ages = (np.arange(count)[::-1] * (step / max(count, 1))).astype(np.float32)
    points = new["points"].numpy() + np.float32(inputs.center) + np.float32(inputs.radius) * offsets.numpy()
    arrays = {
        "points": points + ages[:, np.newaxis] * velocities,
        "velocities": velocities,
        "widths": new.get("widths", np.full(count, inputs.width, np.float32)),
        "ids": np.arange(first_id, first_id + count, dtype=np.int32),
        "birthTime": np.float32(context.time) - ages,
        "life": np.full(count, inputs.lifetime, np.float32),
    }
    return replaced(new.without("normals"), arrays)
