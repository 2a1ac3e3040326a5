"""The wave equation on any mesh: cotangent weights in space, and leapfrog in time."""

import math

import numpy as np

import treadle as wp
from treadle_nodes.library.solvers import state
from treadle_nodes.library.solvers.colliders import Collider
from treadle_nodes.library.solvers.contacts import NOWHERE
from treadle_nodes.library.solvers.forces import Forces, mean_acceleration
from treadle_nodes.library.solvers.surfaces import Shading, Surface, derived
from treadle_ogn import Context, GraphError, Inputs, Outputs

MOST_CROSSINGS = 8
FINEST = 400.0
"""A point responds at most this many times faster than the median one, so that slivers cannot force tiny substeps."""


class Laplacian:
    """Row k of `others` and `weights` holds every point's k-th neighbour."""

    def __init__(self, surface: Surface) -> None:
        count, corners = len(surface.rest), surface.triangles
        tips, starts, ends = (np.roll(corners, -turn, axis=1).ravel() for turn in range(3))
        one, other = surface.rest[starts] - surface.rest[tips], surface.rest[ends] - surface.rest[tips]
        cosines, sines = (one * other).sum(axis=1), np.linalg.norm(np.cross(one, other), axis=1)
        halves = np.divide(cosines, 2 * sines, out=np.zeros_like(sines), where=sines > 1e-6 * abs(cosines))
        keys, edge = np.unique(np.concatenate([starts * count + ends, ends * count + starts]), return_inverse=True)
        weights = np.bincount(edge, np.tile(halves, 2), len(keys))
        keys, weights = keys[weights > 1e-4], weights[weights > 1e-4]
        if not len(keys):
            raise GraphError("the surface's faces have no area", key="inputs.geometry")
        owners, others = np.divmod(keys, count)
        totals, areas = np.bincount(owners, weights, count), surface.areas()
        self.fastest = float(min((rates := totals[totals > 0] / areas[totals > 0]).max(), FINEST * np.median(rates)))
        areas = np.maximum(areas, totals / self.fastest)
        self.counts, rows = surface.rows_by_point(owners)
        self.others, self.weights = rows(others, wp.int32), rows(weights / areas[owners], wp.float32)
        self.shading = Shading(surface)
        self.normals = self.shading.normals(surface.upload(surface.rest, wp.vec3))


@wp.kernel
def displace(
    mesh: wp.uint64, rest: wp.array[wp.vec3], normals: wp.array[wp.vec3], depth: float, displaced: wp.array[float]
):
    """How much of the collider lies under each point, counting less the deeper it is."""
    i = wp.tid()
    down, travelled, total, crossings = -normals[i], float(0.0), float(0.0), int(0)
    while crossings < MOST_CROSSINGS:
        hit = wp.mesh_query_ray(mesh, rest[i] + travelled * down, down, 1.0e18)
        if not hit.result:
            break
        travelled += hit.t
        total -= wp.sign(hit.sign) * depth * (1.0 - wp.exp(-travelled / depth))
        travelled += 1.0e-4 * (travelled + wp.length(rest[i])) + 1.0e-6
        crossings += 1
    displaced[i] = total


@wp.kernel
def advance(
    counts: wp.array[int],
    others: wp.array2d[int],
    weights: wp.array2d[float],
    pull: float,
    decay: float,
    seconds: float,
    before: wp.array[float],
    displaced: wp.array[float],
    share: float,
    heights: wp.array[float],
    rates: wp.array[float],
    next_heights: wp.array[float],
):
    """One substep. Row k of `others` and `weights` holds every point's k-th neighbour."""
    i = wp.tid()
    height, curvature = heights[i], float(0.0)
    for k in range(counts[i]):
        curvature += weights[k, i] * (heights[others[k, i]] - height)
    rate = decay * (rates[i] + pull * curvature)
    rates[i], next_heights[i] = rate, height + seconds * rate + share * (displaced[i] - before[i])


@wp.kernel
def push(pulls: wp.array[wp.vec4], normals: wp.array[wp.vec3], seconds: float, rates: wp.array[float]):
    """Apply the force fields."""
    i = wp.tid()
    rates[i] = rates[i] + seconds * wp.dot(mean_acceleration(pulls[i], rates[i] * normals[i], seconds), normals[i])


@wp.kernel
def place(
    rest: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
    heights: wp.array[float],
    ground: float,
    points: wp.array[wp.vec3],
):
    """Lift each point by its height."""
    i = wp.tid()
    point = rest[i] + heights[i] * normals[i]
    points[i] = wp.vec3(point.x, wp.max(point.y, ground), point.z)


KERNELS = (displace, advance, push, place)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    if state.is_idle(inputs, outputs, context):
        return
    geometry, device, duration = inputs.geometry, context.device, inputs.deltaSeconds
    rest = state.rest_points(geometry, device)
    mesh, count = derived(Laplacian, geometry, rest), len(rest)
    heights, rates, before = (state.numbers(geometry, name, device) for name in ("heights", "heightRates", "displaced"))
    displaced = wp.zeros_like(before)
    if collider := Collider(inputs, device):
        context.run(displace, count, collider.at(1.0).id, rest, mesh.normals, inputs.depth, displaced)
        geometry = collider.remembered_by(geometry)
    if "displaced" not in geometry:
        before = displaced

    # Leapfrog is stable while a substep is under sqrt(2 / fastest) / speed, by Gershgorin's circles.
    needed = 1.1 * duration * inputs.speed * math.sqrt(mesh.fastest / 2.0)
    substeps = state.substep_count(1, needed, context)
    seconds, spare = duration / max(substeps, needed), wp.zeros_like(heights)
    physics = [inputs.speed**2 * seconds, math.exp(-inputs.damping * seconds), seconds]
    pushing = [before, displaced, inputs.splash / substeps]
    forces = Forces(inputs, context)
    for substep in range(substeps):
        if forces:
            context.run(push, count, forces.pulls(rest, substep * seconds), mesh.normals, seconds, rates)
        context.run(advance, count, mesh.counts, mesh.others, mesh.weights, *physics, *pushing, heights, rates, spare)
        heights, spare = spare, heights

    points, ground = context.empty(count, wp.vec3), inputs.groundHeight if inputs.ground else NOWHERE
    context.run(place, count, rest, mesh.normals, heights, ground, points)
    outputs.geometry = state.with_attributes(
        geometry,
        points=points,
        normals=mesh.shading.normals(points),
        restPoints=rest,
        heights=heights,
        heightRates=rates,
        displaced=displaced,
    )
