"""One step of a zone: reading the state and what acts on it, advancing, and writing the new state."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import treadle as wp
from treadle_nodes.library.solvers import state
from treadle_nodes.library.solvers.deformables.arrays import padded, upload
from treadle_nodes.library.solvers.deformables.cloth import CLOTH_PORTS
from treadle_nodes.library.solvers.deformables.model import Makeup, Model
from treadle_nodes.library.solvers.deformables.outlines import Outline
from treadle_nodes.library.solvers.deformables.parts import Motion, Part
from treadle_nodes.library.solvers.deformables.points import align_points, face_points
from treadle_nodes.library.solvers.deformables.scene import Scene
from treadle_nodes.library.solvers.deformables.search import Search
from treadle_nodes.library.solvers.deformables.settings import Settings
from treadle_nodes.library.solvers.deformables.sheet import distinct
from treadle_nodes.library.solvers.deformables.solids import SOLID_PORTS
from treadle_nodes.library.solvers.deformables.stepping import LEAST_RATE, MOST_RATE, Pace, Stepper, Surroundings
from treadle_nodes.library.solvers.deformables.strands import STRAND_PORTS
from treadle_nodes.library.solvers.deformables.tangles import Draws, untangle
from treadle_nodes.library.solvers.deformables.targets import Poses, Targets, earlier, targets_of
from treadle_nodes.library.solvers.deformables.tearing import torn, whole_numbers
from treadle_nodes.library.solvers.forces import Forces
from treadle_nodes.library.solvers.spaces import Space
from treadle_nodes.library.solvers.surfaces import Shading, derived, remembered
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import STRUCTURE, Array, picked, realized, topology_of

LEAST_RECOVERY = 0.2
RECOVERY = 20.0
"""The speed at which overlap is undone: in metres a second, and in thicknesses if that is more."""
NO_FLOOR = -1.0e18
_MATERIAL_PORTS = (*CLOTH_PORTS, *STRAND_PORTS, *SOLID_PORTS, "deltaSeconds")


class _Start(NamedTuple):
    """All of a model's points. Each is at its base, which the geometry's points hold exactly, plus its shift."""

    bases: Array
    shifts: Array
    velocities: Array


class _Collider(NamedTuple):
    outline: Outline | None
    starts: Array
    velocities: Array
    poses: Poses | None


def _model(settings: Settings, rest: wp.array) -> Model:
    geometry, solid = settings.geometry, settings.solid
    is_solid = np.zeros(len(topology_of(geometry, "inputs.geometry").faces), bool)
    if solid is not None and len(is_solid) and (not solid or solid.removeprefix("!") in geometry):
        is_solid = picked(geometry, solid, "face", "inputs.solid")
    tears, names = whole_numbers(geometry, "tears"), [each for each in (*STRUCTURE, "tears") if each in geometry]
    return remembered(
        (Model, names, is_solid.tobytes(), is_solid.any() and settings.resolution),
        (*(geometry[each] for each in names), rest),
        lambda: Model(geometry, rest, is_solid, np.zeros(len(rest)) if tears is None else tears, settings.resolution),
    )


def _start(geometry: Bundle, model: Model, device: wp.Device) -> _Start:
    names = ("points", "pointRemainders", "velocities")
    arrays = [state.per_point(geometry, name, wp.vec3, device) for name in names]
    for values, name in zip(arrays, names, strict=True):
        state.longest(values, name)
    points, shifts, velocities = (each.numpy().astype(np.float64) for each in arrays)
    start = _Start(points, shifts, velocities)
    if lattice := model.lattice:
        offsets, leads = (
            earlier(geometry, name, len(lattice.all.rest)) for name in ("innerOffsets", "innerVelocities")
        )
        start = _Start(model.spread(points), model.spread(shifts), model.spread(velocities))
        start.bases[model.count :] += lattice.first_offsets(points) if offsets is None else offsets.numpy()
        start.velocities[model.count :] += lattice.extended(velocities) if leads is None else leads.numpy()
    return start


def _pins(settings: Settings, model: Model, makeup: Makeup, origins: Array) -> Array:
    is_pinned = np.zeros(model.count, bool)
    if settings.pins is not None and (pins := settings.pins.numpy()).size:
        if pins.shape not in ((model.count,), (origins.max() + 1,)):
            raise GraphError(f"there are {pins.size} pins for {model.count} points", key="inputs.pins")
        is_pinned = (pins if len(pins) == model.count else pins[origins]) >= 0.5
    if makeup.strands:
        is_pinned[makeup.strands.pinned] = True
    return is_pinned


def _hold(model: Model, start: _Start, is_pinned: Array, targets: Targets | None, seconds: float) -> Array:
    """Which points do not move of themselves. Sets the velocities of those, to reach their targets."""
    pinned, is_held = np.flatnonzero(is_pinned), np.zeros(len(model.rest), bool)
    is_held[model.leaders[pinned]] = True
    places = start.bases[pinned] + start.shifts[pinned]
    start.velocities[model.leaders[pinned]] = (targets.after[pinned] - places) / seconds if targets else 0.0
    if model.lattice:
        is_held = (model.spread(1.0 * is_held[: model.count]) > 0.999) & ~model.is_inner
        start.velocities[is_held] = model.spread(start.velocities[: model.count])[is_held]
    is_held[: model.count] |= model.leaders != np.arange(model.count)
    return is_held


def _goals(
    settings: Settings, model: Model, start: _Start, targets: Targets | None, is_held: Array
) -> tuple[Array, Array, Array] | None:
    if not settings.attachment or not (rates := model.spread(settings.painted("attachment")) * ~is_held).any():
        return None
    before, after = targets[:2] if targets else [model.rest[: model.count]] * 2
    goals = model.spread(before)
    if model.lattice:
        goals[model.count :] += model.lattice.first_offsets(before)
    return rates, goals - start.bases, model.spread(after - before) / settings.deltaSeconds


def _collider(settings: Settings, device: wp.Device) -> _Collider:
    mesh = realized(settings.collider, volumes=False)
    if not state.has_points(mesh):
        return _Collider(None, np.zeros((0, 3)), np.zeros((0, 3)), None)
    poses = Poses.of(mesh, "collider", settings.geometry, "collider", device)
    triangles, after = poses.triangles(mesh, "collider"), poses.after.numpy().astype(np.float64)
    if poses.before is None:
        given = state.per_point(mesh, "velocities", wp.vec3, device, "collider")
        state.longest(given, "velocities", "collider")
        before = after - settings.deltaSeconds * given.numpy()
    else:
        before = poses.before.numpy().astype(np.float64)
    outline = remembered(
        (Outline, triangles.tobytes()),
        (poses.first,),
        lambda: Outline(
            poses.first.numpy().astype(np.float64), distinct(triangles), np.zeros((0, 2), int), is_charted=False
        ),
    )
    return _Collider(outline, before, (after - before) / settings.deltaSeconds, poses)


def _pace(settings: Settings, model: Model) -> Pace:
    known, rate = settings.geometry.get("substepRate"), LEAST_RATE
    if known is not None and known.dtype is wp.float32 and known.size == 1 and known.numpy().item() > LEAST_RATE:
        rate = min(known.numpy().item(), MOST_RATE)
    return Pace(rate, settings.substeps, settings.stretchError, model.stiff_springs)


def _advance(
    settings: Settings,
    model: Model,
    makeup: Makeup,
    start: _Start,
    is_held: Array,
    targets: Targets | None,
    collider: _Collider,
    parts: Sequence[Part],
    context: Context,
) -> tuple[Motion, Pace]:
    device, count, schedule = context.device, len(model.rest), makeup.schedule
    origin, total = start.bases.mean(axis=0).astype(np.float32), count + len(collider.starts)
    motion = Motion(
        *(context, settings.geometry, settings.deltaSeconds, schedule.kick, wp.vec3(*origin)),
        places=upload(np.concatenate([start.bases + start.shifts, collider.starts]) - origin, wp.vec3, device),
        velocities=upload(np.concatenate([start.velocities, collider.velocities]), wp.vec3, device),
        lightness=upload(padded(makeup.lightness * ~is_held, total), float, device),
        forces=wp.zeros(count, dtype=wp.vec3, device=device),
        shifts=upload(start.shifts, wp.vec3, device),
        aims=wp.zeros(count, dtype=wp.vec4, device=device),
        clock=wp.zeros(1, dtype=float, device=device),
    )
    floors = settings.groundHeight + makeup.margins[:, 1] - start.bases[:, 1]
    world = Surroundings(
        frictions=upload(model.spread(settings.painted("friction")), float, device),
        drags=upload(model.spread(settings.painted("drag")), float, device),
        dampings=upload(model.spread(settings.painted("damping")), float, device),
        pressures=upload(model.spread(settings.painted("pressure")) * (model.cloth_areas > 0), float, device),
        floors=upload(np.where(is_held | model.is_inner | (not settings.ground), NO_FLOOR, floors), float, device),
        gravity=wp.vec3(*settings.gravity),
        wind=wp.vec3(*settings.wind),
        fields=Forces(settings, context, Space(wp.vec3d(*origin), 1.0)),
        recovery=max(LEAST_RECOVERY, RECOVERY * float(np.median(makeup.margins[:, 1]))),
        sewing=settings.sewSpeed,
        goals=_goals(settings, model, start, targets, is_held),
    )
    margins, scene, own = upload(padded(makeup.margins, total), wp.vec4, device), None, None
    if collider.outline or settings.selfCollision:
        own, collides = model.outline, (settings.selfCollision, settings.strandCollision)
        search = context.cached(
            "search",
            [own, collider.outline],
            lambda: Search(model.outline, collider.outline, *collides, device),
            collides,
        )
        scene = Scene(search, motion, makeup.rest, margins, schedule.kicks * schedule.kick) if search else None

    def untangled(near: wp.array, near_count: int) -> Draws | None:
        assert scene and own
        edges, pieces = own.edges, own.pieces
        if collider.outline:
            edges = np.concatenate([edges, collider.outline.edges + count])
            pieces = np.append(pieces, collider.outline.pieces + pieces.max() + 1)
        return untangle(
            scene, near, near_count, edges, pieces, makeup.margins[:, 0], world.recovery * settings.deltaSeconds
        )

    def face() -> None:
        context.run(face_points, len(makeup.triangles), makeup.triangles, motion.places, stepper.facings)
        context.run(align_points, len(makeup.segments), makeup.segments, margins, motion.places, stepper.alongs)

    stepper = Stepper(motion, upload(start.bases, wp.vec3, device), makeup.fibres, parts, world)
    return motion, stepper.advance(schedule, _pace(settings, model), scene, untangled, face)


def _moved(geometry: Bundle, model: Model, start: _Start, motion: Motion) -> tuple[Bundle, dict[str, Any]]:
    """The geometry, and what it keeps of the points inside bodies: how they differ from the nearest surface."""
    device, places, velocities = motion.context.device, start.bases + motion.shifts.numpy(), motion.velocities.numpy()
    if not (abs(places) < state.LARGEST).all() or not (abs(velocities) < state.LARGEST).all():
        raise GraphError(
            "the motion has exploded", hint="look for a huge force, velocity or jump", key="inputs.geometry"
        )
    exact, kept = places[model.leaders], dict[str, Any].fromkeys(("innerOffsets", "innerVelocities"))
    if model.lattice:
        for name, values in zip(list(kept), (places, velocities[: len(places)]), strict=True):
            kept[name] = upload(values[model.count :] - model.lattice.binding.mixed(values), wp.vec3, device)
    points = upload(exact, wp.vec3, device)
    changes = {"pointRemainders": exact - points.numpy(), "velocities": velocities[model.leaders]}
    return state.with_attributes(
        geometry, points=points, **{name: upload(each, wp.vec3, device) for name, each in changes.items()}
    ), kept


def solve(inputs: Inputs, outputs: Outputs, context: Context, parts: Sequence[Part] = (), **given: Any) -> None:
    """Take one step of `inputs.geometry` as the Deformables node does, with more `parts`, and set `outputs.geometry`.

    A port that the node lacks has the value `given`, or else its default.
    """
    if state.is_idle(inputs, outputs, context):
        return
    settings, device = Settings(inputs, given), context.device
    geometry = settings.geometry
    state.longest(state.per_point(geometry, "points", wp.vec3, device), "points")
    state.longest(rest := state.rest_points(geometry, device), "restPoints")
    model, kick_rate = _model(settings, rest), max((each.kick_rate for each in parts), default=0.0)
    key = (settings.key(_MATERIAL_PORTS), max(sum(each * each for each in settings.gravity), 96.3), kick_rate)
    makeup = context.cached("makeup", [model], lambda: Makeup(model, settings, kick_rate, device), key)
    if any(each.is_softened for each in makeup.materials):
        context.warn("the body is too firm for the size of its cells, so it is softened; lower the resolution")

    start, origins = _start(geometry, model, device), whole_numbers(geometry, "tornFrom")
    origins = np.arange(model.count) if origins is None else origins
    is_pinned = _pins(settings, model, makeup, origins)
    targets = (
        targets_of(settings, model, makeup, origins, is_pinned, context)
        if is_pinned.any() or settings.attachment
        else None
    )
    is_held, collider = _hold(model, start, is_pinned, targets, settings.deltaSeconds), _collider(settings, device)
    if makeup.strands:
        makeup.strands.anchors = targets.anchors if targets else None
    parts = [*makeup.materials, *parts]
    motion, pace = _advance(settings, model, makeup, start, is_held, targets, collider, parts, context)

    geometry, kept = _moved(geometry, model, start, motion)
    bound = targets.bound if targets else None
    kept |= {
        "substepRate": upload([pace.rate], float, device),
        "colliderPoints": collider.poses and collider.poses.after,
        "colliderRestPoints": collider.poses and collider.poses.first,
        "targetPoints": targets and targets.poses.after,
        "targetRestPoints": targets.poses.first if targets and bound is not None else None,
    }
    geometry = geometry.without(*kept, "boundPoints").with_attribute("restPoints", rest)
    kept = {name: values for name, values in kept.items() if values is not None}
    geometry = geometry.with_attributes(kept, dict.fromkeys(kept, "whole"))
    geometry = geometry if bound is None else geometry.with_attribute("boundPoints", bound)
    for part in parts:
        geometry = part.end(geometry)
    if makeup.cloth and settings.tearStrength:
        frailties = makeup.cloth.springs.frailties
        geometry = torn(geometry, model, makeup.fibres.extensions()[: len(frailties)], frailties, is_held)
    if len(model.triangles):
        geometry = geometry.with_attribute(
            "normals",
            derived(Shading, geometry, geometry["restPoints"].to(device)).normals(geometry["points"].to(device)),
        )
    outputs.geometry = geometry
