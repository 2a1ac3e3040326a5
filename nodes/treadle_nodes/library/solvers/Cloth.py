"""Cloth: springs, hinges and contact, in explicit steps that are short enough for its material."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_nodes.library.solvers import state
from treadle_nodes.library.solvers.colliders import mesh_arrays
from treadle_nodes.library.solvers.deformables.material import Fabric, Material, upload
from treadle_nodes.library.solvers.deformables.scene import Scene
from treadle_nodes.library.solvers.deformables.sheet import Reals, Sheet
from treadle_nodes.library.solvers.deformables.stepping import STEP_KERNELS, Surroundings, advance
from treadle_nodes.library.solvers.surfaces import Shading, Surface, derived, faces_of, remembered
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import adapt, chosen, realized, topology_of

KERNELS = STEP_KERNELS
FABRICS = {
    "silk": (0.25, 0.3, 0.15, 0.05),
    "cotton": (1.0, 1.0, 1.0, 1.0),
    "wool": (1.6, 0.4, 1.5, 3.0),
    "denim": (2.2, 3.0, 8.0, 15.0),
    "leather": (4.5, 5.0, 150.0, 150.0),
}
"""What each multiplies the density by, and the stiffnesses against stretch, shear and bending."""
RECOVERY = 20.0
"""The speed at which overlap is undone, in thicknesses a second."""
NO_FLOOR = -1.0e18


def _painted(inputs: Inputs, port: str, least: float = 0.0) -> Reals:
    """A setting at each point: its port, times an attribute such as `densityScale` if there is one."""
    geometry, value, name = inputs.geometry, float(getattr(inputs, port)), f"{port}Scale"
    if name not in geometry:
        return np.full(len(geometry["points"]), value)
    paint = adapt(geometry, name, "point").numpy()
    if paint.ndim != 1 or geometry.is_string(name) or not ((paint >= 0) & (paint < state.LARGEST)).all():
        raise GraphError(f"'{name}' must hold finite numbers, none negative", key="inputs.geometry")
    return np.maximum(paint.astype(np.float64), least) * value


def _sheet(geometry: Bundle, rest: wp.array) -> Sheet:
    def make() -> Sheet:
        curves = topology_of(geometry, "inputs.geometry").curves
        points = curves.indices.numpy().astype(np.int64)
        return Sheet(Surface(geometry, rest), np.stack([points, points[curves.following.numpy()]], axis=1))

    return remembered(Sheet, (*faces_of(geometry), rest), make)


def _material(inputs: Inputs, sheet: Sheet, thickness: Reals, context: Context) -> Material:
    density, stretch, shear, bend = chosen(inputs, "fabric", FABRICS)
    fabric = Fabric(
        _painted(inputs, "density", 1e-3) * density,
        _painted(inputs, "stretchStiffness") * stretch,
        _painted(inputs, "shearStiffness") * shear,
        _painted(inputs, "bendStiffness") * bend * 1e-6,
        thickness,
    )
    # Hanging, a length L whose waves run at c stretches by g L / 2 c^2.
    fastest_wave = math.sqrt(max(math.hypot(*inputs.gravity), 9.81) * sheet.extent / (2 * inputs.stretchError))
    settings = (fastest_wave, inputs.deltaSeconds, inputs.substeps)
    key = (*settings, *(each.tobytes() for each in fabric))
    material = context.cached("material", [sheet], lambda: Material(sheet, fabric, *settings, context.device), key)
    if material.is_softened:
        context.warn("the cloth is too stiff for the size of its faces, so it is softened; use larger faces")
    return material


def _targets(inputs: Inputs, count: int) -> NDArray[np.float32] | None:
    if not state.has_points(inputs.targets):
        return None
    targets = inputs.targets["points"]
    if targets.shape != (count,) or targets.dtype is not wp.vec3:
        raise GraphError(f"the targets need one float[3] point for each of {count}", key="inputs.targets")
    state.longest(targets, "points", "targets")
    return np.asarray(targets.numpy())


def _pin(inputs: Inputs, sheet: Sheet, points: Reals, velocities: Reals) -> NDArray[np.bool_]:
    """Which points do not move of themselves. Sets the velocities of those, to reach their targets."""
    is_held, pins = np.asarray(sheet.leaders != np.arange(sheet.count)), inputs.pins.numpy()
    if pins.size and pins.shape != (sheet.count,):
        raise GraphError(f"there are {pins.size} pins for {sheet.count} points", key="inputs.pins")
    if len(pinned := np.flatnonzero(pins >= 0.5)):
        leaders, targets = sheet.leaders[pinned], _targets(inputs, sheet.count)
        is_held[leaders] = True
        velocities[leaders] = 0.0 if targets is None else (targets[pinned] - points[pinned]) / inputs.deltaSeconds
    return is_held


def _earlier(geometry: Bundle, name: str, count: int) -> NDArray[np.float32] | None:
    """Vectors that the state has kept, if there are still as many."""
    points = geometry.get(name)
    if points is None or points.dtype is not wp.vec3 or points.shape != (count,):
        return None
    state.longest(points, name)
    return np.asarray(points.numpy())


def _goals(
    inputs: Inputs, sheet: Sheet, points: Reals, is_held: NDArray[np.bool_]
) -> tuple[Reals, Reals, Reals] | None:
    if not (rates := _painted(inputs, "attachment") * ~is_held).any():
        return None
    if (targets := _targets(inputs, sheet.count)) is None:
        return rates, sheet.rest - points, np.zeros_like(points)
    before = targets if (known := _earlier(inputs.geometry, "targetPoints", sheet.count)) is None else known
    return rates, before - points, (targets - before.astype(np.float64)) / inputs.deltaSeconds


def _scene(
    inputs: Inputs, collider: Bundle, sheet: Sheet, points: Reals, velocities: Reals, thickness: Reals, context: Context
) -> Scene:
    if not state.has_points(collider):
        scene = Scene(sheet, points, velocities, context)
    else:
        after, triangles = mesh_arrays(collider, "collider", context.device)
        if (before := _earlier(inputs.geometry, "colliderPoints", len(after))) is None:
            given = state.per_point(collider, "velocities", wp.vec3, context.device, "collider")
            state.longest(given, "velocities", "collider")
            before = after.numpy() - np.float32(inputs.deltaSeconds) * given.numpy()
        motion = (after.numpy() - before.astype(np.float64)) / inputs.deltaSeconds
        scene = Scene(sheet, np.concatenate([points, before]), np.concatenate([velocities, motion]), context)
        if len(triangles):
            scene.add_collider(triangles, before, thickness)
    if inputs.selfCollision:
        scene.add_self_contact(thickness)
    return scene


def _creeps(inputs: Inputs, material: Material) -> wp.array | None:
    """A copy of how far each spring has crept, if the state has that."""
    known = inputs.geometry.get("springCreep")
    if known is None or known.dtype is not wp.float32 or known.size != material.others.size:
        return None
    state.check_finite(known.contiguous(), "springCreep", "spring")
    return wp.clone(known.to(material.others.device)).reshape(material.others.shape)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    if state.is_idle(inputs, outputs, context):
        return
    geometry, device, collider = inputs.geometry, context.device, realized(inputs.collider, volumes=False)
    points, given_velocities, _ = state.moving_points(geometry, device)
    rest, thickness = state.rest_points(geometry, device), _painted(inputs, "thickness", 1e-2)
    shifts = wp.clone(state.per_point(geometry, "pointRemainders", wp.vec3, device))
    state.longest(shifts, "pointRemainders")
    sheet = _sheet(geometry, rest)
    material = _material(inputs, sheet, thickness, context)

    starts, velocities = (each.numpy().astype(np.float64) for each in (points, given_velocities))
    is_held = _pin(inputs, sheet, starts + shifts.numpy(), velocities)
    scene = _scene(inputs, collider, sheet, starts, velocities, thickness, context)
    scene.ways_back = _earlier(geometry, "waysBack", len(points))
    world = Surroundings(
        lightness=np.where(is_held, 0.0, 1 / material.masses),
        frictions=_painted(inputs, "friction"),
        drags=_painted(inputs, "drag"),
        dampings=_painted(inputs, "damping"),
        pressures=_painted(inputs, "pressure"),
        floors=np.where(is_held | (not inputs.ground), NO_FLOOR, inputs.groundHeight + thickness - starts[:, 1]),
        gravity=wp.vec3(*inputs.gravity),
        wind=wp.vec3(*inputs.wind),
        recovery=RECOVERY * inputs.thickness,
        sewing=inputs.sewSpeed,
        goals=_goals(inputs, sheet, starts, is_held),
    )
    creeps = advance(points, shifts, _creeps(inputs, material), material, scene, world, context)

    exact = (starts + shifts.numpy())[sheet.leaders]
    points = upload(exact, wp.vec3, device)
    kept: dict[str, Any] = {
        "colliderPoints": collider.get("points"),
        "waysBack": None if scene.ways_back is None else upload(scene.ways_back, wp.vec3, device),
        "targetPoints": world.goals and inputs.targets.get("points"),
    }
    for name, values in (kept | {"springCreep": creeps.flatten()}).items():
        geometry = geometry.without(name) if values is None else geometry.with_attribute(name, values, "whole")
    outputs.geometry = state.with_attributes(
        geometry,
        points=points,
        pointRemainders=upload(exact - points.numpy(), wp.vec3, device),
        velocities=upload(scene.velocities.numpy()[sheet.leaders], wp.vec3, device),
        normals=derived(Shading, geometry, rest).normals(points),
        restPoints=rest,
    )
