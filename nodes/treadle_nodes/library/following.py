"""Points bound to a surface or to guide curves, which then carry them along."""

from typing import NamedTuple

import numpy as np

import treadle as wp
from treadle_nodes.library.tables import floats, ints, launch, lengths, ratios
from treadle_ogn.toolkit import Array, Topology

NEAREST = 4
"""The furthest of these guides has no weight, so that weights change smoothly from place to place."""
FAR = 1.0e18


@wp.func
def blended_turn(total: wp.quat, turn: wp.quat, weight: float):
    """Add a share of a rotation to a sum, by the shorter way round."""
    return total + turn * wp.where(wp.dot(total, turn) < 0.0, -weight, weight)


@wp.kernel
def _carry(
    sources: wp.array2d[int],
    weights: wp.array2d[float],
    offsets: wp.array[wp.vec3],
    places: wp.array[wp.vec3],
    turns: wp.array[wp.quat],
    points: wp.array[wp.vec3],
    own_turns: wp.array[wp.quat],
):
    i = wp.tid()
    first, way, turn = places[sources[0, i]], wp.vec3(), wp.quat(0.0, 0.0, 0.0, 0.0)
    for k in range(len(sources)):
        way += weights[k, i] * (places[sources[k, i]] - first)
        turn = blended_turn(turn, turns[sources[k, i]], weights[k, i])
    turn = wp.normalize(turn)
    points[i], own_turns[i] = first + (way + wp.quat_rotate(turn, offsets[i])), turn


@wp.kernel
def _sum_strains(
    triangles: wp.array[wp.vec3i], rest: wp.array[wp.vec3], places: wp.array[wp.vec3], strains: wp.array[wp.mat33]
):
    a, b, c = triangles[wp.tid()]
    one, other, rest_one, rest_other = (
        places[b] - places[a],
        places[c] - places[a],
        rest[b] - rest[a],
        rest[c] - rest[a],
    )
    strain = wp.outer(one, rest_one) + wp.outer(other, rest_other) + wp.outer(other - one, rest_other - rest_one)
    strain += wp.outer(wp.normalize(wp.cross(one, other)), wp.cross(rest_one, rest_other))
    for point in (a, b, c):
        wp.atomic_add(strains, point, strain)


@wp.kernel
def _nearest_turns(strains: wp.array[wp.mat33], turns: wp.array[wp.quat]):
    strain = strains[wp.tid()]
    size = wp.sqrt(wp.ddot(strain, strain))
    left, _, right = wp.svd3(wp.where(size > 1.0e-18, strain / (size + 1.0e-30), wp.identity(3, float)))
    turns[wp.tid()] = wp.normalize(wp.quat_from_matrix(left * wp.transpose(right)))


def surface_turns(triangles: wp.array, rest: wp.array, places: wp.array) -> wp.array:
    """How the faces round each point have turned from rest."""
    device = places.device
    strains, turns = (wp.zeros(len(places), dtype=each, device=device) for each in (wp.mat33, wp.quat))
    wp.launch(_sum_strains, len(triangles), [triangles, rest, places, strains], device=device)
    wp.launch(_nearest_turns, len(places), [strains, turns], device=device)
    return turns


@wp.kernel
def _fit_segments(
    segments: wp.array[wp.vec4i], rest: wp.array[wp.vec3], places: wp.array[wp.vec3], turns: wp.array[wp.quat]
):
    a, b, first, last = segments[wp.tid()]
    axis, rest_axis, turn = wp.normalize(places[b] - places[a]), wp.normalize(rest[b] - rest[a]), wp.quat_identity()
    if wp.length_sq(axis) * wp.length_sq(rest_axis) > 0.0:
        turn = wp.quat_between_vectors(rest_axis, axis)
    before = wp.cross(axis, wp.quat_rotate(turn, wp.normalize(rest[last] - rest[first])))
    after = wp.cross(axis, wp.normalize(places[last] - places[first]))
    trust = wp.smoothstep(0.01, 0.05, wp.min(wp.length(before), wp.length(after)))
    roll = trust * wp.atan2(wp.dot(wp.cross(before, after), axis), wp.dot(before, after))
    turns[wp.tid()] = wp.quat_from_axis_angle(axis, roll) * turn


def segment_turns(segments: wp.array, rest: wp.array, places: wp.array) -> wp.array:
    """How each segment has turned from rest. A row is its ends and then its curve's, whose chord tells its roll."""
    turns = wp.empty(len(segments), dtype=wp.quat, device=places.device)
    wp.launch(_fit_segments, len(segments), [segments, rest, places, turns], device=places.device)
    return turns


@wp.kernel
def _multiply(one: wp.array[wp.quat], other: wp.array[wp.quat], undoes: bool, products: wp.array[wp.quat]):
    i = wp.tid()
    products[i] = wp.normalize(one[i] * wp.where(undoes, wp.quat_inverse(other[i]), other[i]))


def turned(one: wp.array, other: wp.array, undoes: bool = False) -> wp.array:
    """Each of the second rotations, or its inverse, and then the first."""
    products = wp.empty_like(one)
    wp.launch(_multiply, len(one), [one, other.to(one.device), undoes, products], device=one.device)
    return products


@wp.kernel
def _find_faces(mesh: wp.uint64, points: wp.array[wp.vec3], faces: wp.array[int], shares: wp.array[wp.vec3]):
    i = wp.tid()
    hit = wp.mesh_query_point_no_sign(mesh, points[i], FAR)
    faces[i], shares[i] = hit.face, wp.vec3(hit.u, hit.v, 1.0 - hit.u - hit.v)


@wp.kernel
def _find_nearest(
    tree: wp.uint64,
    places: wp.array[wp.vec3],
    points: wp.array[wp.vec3],
    first_reach: float,
    nearest: wp.array[wp.vec4i],
    distances: wp.array[wp.vec4],
):
    i = wp.tid()
    reach, found, best, least = first_reach, int(0), wp.vec4i(), wp.vec4()
    while found < wp.min(NEAREST, len(places)) and reach < FAR:
        found, best, least = 0, wp.vec4i(), wp.vec4(FAR)
        for j in wp.bvh_query_sphere(tree, points[i], reach):
            index, distance = j, wp.length(places[j] - points[i])
            for k in range(NEAREST):
                if distance < least[k]:
                    index, best[k], distance, least[k] = best[k], index, least[k], distance
            found += 1  # noqa: SIM113
        reach *= 1.5
    nearest[i], distances[i] = best, least


def cpu_mesh(points: Array, triangles: Array, has_inside: bool = False) -> wp.Mesh:
    indices = wp.array(ints(triangles).ravel(), dtype=int, device="cpu")
    return wp.Mesh(wp.array(floats(points), dtype=wp.vec3, device="cpu"), indices, support_winding_number=has_inside)


def _nearest_three(places: Array, points: Array) -> tuple[Array, Array]:
    """Which places are nearest to each point, and their weights."""
    middle = places.mean(axis=0)
    corners = wp.array(floats(places - middle), dtype=wp.vec3, device="cpu")
    tree, reach = wp.Bvh(corners, corners), float(np.ptp(places, axis=0).max()) / len(places) + 1e-6
    nearest, distances = np.zeros((len(points), NEAREST), np.int32), np.zeros((len(points), NEAREST), np.float32)
    launch(_find_nearest, len(points), tree.id, corners, floats(points - middle), reach, nearest, distances)
    closeness = 1 / (distances.astype(np.float64) + 1e-3 * reach)
    weights = (closeness[:, :-1] - 0.999 * closeness[:, -1:]) ** 2 * (distances[:, :-1] < 0.5 * FAR)
    return nearest[:, :-1], weights / weights.sum(axis=1, keepdims=True)


def _along_curves(topology: Topology, places: Array) -> Array:
    """For each vertex, twice its curve's number plus the share of that curve's length up to it."""
    curves = topology.curves
    points, owners, starts = curves.indices.numpy(), curves.owners.numpy(), curves.starts.numpy()
    ways = np.append(0.0, np.cumsum(lengths(places[points[curves.following.numpy()]] - places[points])))
    return np.asarray(2 * owners + ratios(ways[:-1] - ways[starts[owners]], np.diff(ways[starts])[owners]))


class Binding(NamedTuple):
    """Each point is a weighted mix of some `sources`, and an offset that turns with those."""

    sources: Array
    weights: Array

    @staticmethod
    def on_surface(points: Array, rest: Array, triangles: Array) -> "Binding":
        middle = rest[triangles[0, 0]]
        mesh = cpu_mesh(rest - middle, triangles)
        faces, shares = np.zeros(len(points), np.int32), np.zeros((len(points), 3), np.float32)
        launch(_find_faces, len(points), mesh.id, floats(points - middle), faces, shares)
        weights = shares.clip(0).astype(np.float64)
        return Binding(triangles[faces], weights / weights.sum(axis=1, keepdims=True))

    @staticmethod
    def on_guides(points: Array, own: Topology, rest: Array, guides: Topology) -> "Binding":
        """A curve follows the guides with the nearest roots, as far along. Other points follow the nearest ones."""
        vertices, starts = guides.curves.indices.numpy(), guides.curves.starts.numpy()
        sources, weights = np.zeros((len(points), 6), np.int32), np.zeros((len(points), 6))
        own_vertices, loose = own.curves.indices.numpy(), np.ones(len(points), bool)
        loose[own_vertices] = False
        if loose.any():
            nearest, weights[loose, :3] = _nearest_three(rest[vertices], points[loose])
            sources[loose] = np.tile(vertices[nearest], 2)
        if len(own_vertices):
            whole, owners = np.flatnonzero(np.diff(starts)), own.curves.owners.numpy()
            roots = own_vertices[own.curves.starts.numpy()[:-1].clip(max=len(own_vertices) - 1)]
            nearest, shares = (each[owners] for each in _nearest_three(rest[vertices[starts[whole]]], points[roots]))
            marks, wanted = (
                _along_curves(guides, rest),
                (_along_curves(own, points) - 2 * owners)[:, None] + 2 * whole[nearest],
            )
            before = np.searchsorted(marks, wanted, side="right") - 1
            after = guides.curves.following.numpy()[before]
            way = ratios(wanted - marks[before], marks[after] - marks[before])
            sources[own_vertices] = vertices[np.hstack([before, after])]
            weights[own_vertices] = np.hstack([shares * (1 - way), shares * way])
        return Binding(sources, weights)

    def mixed(self, values: Array) -> Array:
        weights = self.weights.reshape(self.weights.shape + (1,) * (values.ndim - 1))
        return np.asarray((weights * values[self.sources]).sum(axis=1))


class Carrier:
    """A binding on a device, for points that it was made for at rest."""

    def __init__(self, binding: Binding, points: Array, rest: Array, device: wp.Device) -> None:
        tables = (
            (ints(binding.sources.T), int),
            (floats(binding.weights.T), float),
            (floats(points - binding.mixed(rest)), wp.vec3),
        )
        self._tables = [wp.array(values, dtype=kind, device=device) for values, kind in tables]

    def carried(self, places: wp.array, turns: wp.array) -> tuple[wp.array, wp.array]:
        """The points and how they have turned, from the same of their sources."""
        points, own = (wp.empty(len(self._tables[2]), dtype=each, device=places.device) for each in (wp.vec3, wp.quat))
        wp.launch(_carry, len(points), [*self._tables, places, turns, points, own], device=places.device)
        return points, own
