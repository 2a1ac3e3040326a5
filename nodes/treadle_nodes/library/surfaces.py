"""Places on a surface: picking them at random, finding the closest, and reading attributes there."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import treadle as wp
from treadle_nodes.library.streams import PLACES, random_state
from treadle_ogn import Bundle, Context, GraphError
from treadle_ogn.toolkit import (
    Array,
    blends,
    check_geometry,
    data_names,
    direction,
    realized,
    role_of,
    topology_of,
    triangles_of,
    typed,
    vectors,
)


class Places(NamedTuple):
    """A triangle for each place, and the weights of its three corners."""

    triangles: wp.array
    weights: wp.array


@wp.func
def signed_distance(mesh: wp.uint64, point: wp.vec3) -> float:
    """The distance to a `Surface`'s mesh, negative inside it."""
    hit = wp.mesh_query_point_sign_winding_number(mesh, point, wp.inf)
    return hit.sign * wp.length(point - wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v))


@wp.kernel
def measure_lattice(mesh: wp.uint64, first: wp.vec3, spacing: float, distances: wp.array3d[float]) -> None:
    """A first, coarse look, which tells where a closer one is needed."""
    i, j, k = wp.tid()
    distances[i, j, k] = signed_distance(mesh, first + spacing * wp.vec3(float(i), float(j), float(k)))


@wp.kernel
def _measure(points: wp.array[wp.vec3], triangles: wp.array[wp.vec3i], areas: wp.array[wp.float64]) -> None:
    i = wp.tid()
    a, b, c = triangles[i]
    origin = wp.vec3d(points[a])
    area = wp.length(wp.cross(wp.vec3d(points[b]) - origin, wp.vec3d(points[c]) - origin))
    areas[i] = wp.where(wp.isfinite(area), area, wp.float64(0.0))


@wp.kernel
def pick(
    totals: wp.array[wp.float64], seed: int, first: int, triangles: wp.array[int], weights: wp.array[wp.vec3]
) -> None:
    """Pick a triangle by the running `totals` of their shares, and the weights of its three corners."""
    i = wp.tid()
    state = random_state(PLACES, seed, first + i)
    # One draw has 24 bits, which is too few to share fairly among millions of triangles.
    fraction = wp.float64(wp.randf(state)) + (wp.float64(wp.randf(state)) + 0.5) / 16777216.0
    triangles[i] = wp.lower_bound(totals, fraction * totals[-1])
    u, v = wp.sample_triangle(state)
    weights[i] = wp.vec3(u, v, 1.0 - u - v)


@wp.kernel
def find_closest(
    mesh: wp.uint64, points: wp.array[wp.vec3], reach: float, triangles: wp.array[int], weights: wp.array[wp.vec3]
) -> None:
    """The closest triangle, or -1 if none is within reach, and the weights of its three corners."""
    i = wp.tid()
    hit = wp.mesh_query_point_no_sign(mesh, points[i], reach)
    triangles[i] = wp.where(hit.result, hit.face, -1)
    weights[i] = wp.vec3(hit.u, hit.v, 1.0 - hit.u - hit.v)


@wp.kernel
def blend(
    values: wp.array2d[float],
    elements: wp.array[wp.vec3i],
    triangles: wp.array[int],
    weights: wp.array[wp.vec3],
    result: wp.array2d[float],
) -> None:
    """One attribute at each place. A row of `values` holds the components at one point or corner."""
    i = wp.tid()
    a, b, c = elements[triangles[i]]
    u, v, _ = weights[i]
    for k in range(values.shape[1]):
        base = values[c, k]  # In this form a value that all three corners share comes out exactly.
        result[i, k] = base + u * (values[a, k] - base) + v * (values[b, k] - base)


@wp.kernel
def _normalize(normals: wp.array[wp.vec3]) -> None:
    i = wp.tid()
    normals[i] = direction(normals[i])


@wp.kernel
def _flat_normals(
    points: wp.array[wp.vec3], elements: wp.array[wp.vec3i], triangles: wp.array[int], normals: wp.array[wp.vec3]
) -> None:
    i = wp.tid()
    a, b, c = elements[triangles[i]]
    normals[i] = direction(wp.cross(points[b] - points[a], points[c] - points[a]))


class Surface:
    """Geometry as triangles. With no faces, its curves stand as triangles of no width, or else its points of no size.

    `elements` has each triangle's three on the domains that blend, and `owners` its face or curve.
    """

    def __init__(self, geometry: Bundle, context: Context, key: str) -> None:
        self.device, self.points = context.device, vectors(geometry, key=key).to(context.device)
        triangles, curves = triangles_of(geometry, key), topology_of(geometry, key).curves
        self.has_faces, self.owners = bool(len(triangles)), triangles.faces.numpy()
        self.owner_domain: str | None = None
        self.elements: dict[str, Array]
        if self.has_faces:
            self.owner_domain = "face"
            self.elements = {"corner": triangles.corners.numpy(), "point": triangles.points.numpy()}
        elif len(here := np.flatnonzero(curves.following.numpy() != np.arange(len(curves.indices)))):
            # Random places crowd towards the doubled end, so each edge stands once each way.
            vertices = np.add.outer(here, [[0, 1, 1], [1, 0, 0]]).reshape(-1, 3)
            self.owner_domain, self.owners = "curve", curves.owners.numpy()[vertices[:, 0]]
            self.elements = {"curveVertex": vertices, "point": curves.indices.numpy()[vertices]}
        else:
            self.elements = {"point": np.arange(len(self.points), dtype=np.int32).repeat(3).reshape(-1, 3)}

    @cached_property
    def mesh(self) -> wp.Mesh:
        indices = typed(self.elements["point"].ravel(), wp.int32).to(self.device)
        return wp.Mesh(self.points, indices, support_winding_number=self.has_faces)

    @cached_property
    def shares(self) -> Array:
        """How likely each triangle is to be picked: by area or length, or all alike. Never if it is not finite."""
        if not self.has_faces:
            ends = self.points.numpy()[self.elements["point"][:, :2]].astype(np.float64)
            with np.errstate(invalid="ignore"):
                lengths = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
            return np.where(np.isfinite(lengths), lengths if self.owner_domain else 1.0, 0.0)
        areas = wp.empty(len(self.owners), wp.float64, device=self.device)
        triangles = typed(self.elements["point"], wp.vec3i).to(self.device)
        wp.launch(_measure, len(areas), [self.points, triangles, areas], device=self.device)
        return areas.numpy()

    def bounds(self) -> tuple[Array, Array] | None:
        """The lowest and highest corner of the faces that have an area; None if there are none."""
        if not self.has_faces or not self.shares.any():
            return None
        used = np.zeros(len(self.points), bool)
        used[self.elements["point"][self.shares > 0]] = True
        axes = np.ascontiguousarray(self.points.numpy()[used].T, np.float64)
        return axes.min(axis=1), axes.max(axis=1)

    def random_places(self, context: Context, shares: Array, count: int, seed: int, first: int = 0) -> Places:
        """Numbers `first` and up of an endless series of places; none if no triangle has a share."""
        places = _new_places(context, count if shares.any() else 0)
        context.run(pick, len(places.triangles), typed(np.cumsum(shares), wp.float64), seed, first, *places)
        return places

    def closest_places(self, context: Context, points: wp.array, reach: float) -> Places:
        """The triangle is -1 where nothing is within reach."""
        places = _new_places(context, len(points))
        context.run(find_closest, len(points), self.mesh.id, points, reach, *places)
        return places

    def distances(self, context: Context, first: Array, spacing: float, shape: tuple[int, ...]) -> wp.array:
        """The signed distance at each point of a lattice."""
        result = wp.zeros(shape, wp.float32, device=self.device)
        context.run(measure_lattice, shape, self.mesh.id, wp.vec3(*first), spacing, result)
        return result

    def holds(self, geometry: Bundle, name: str) -> bool:
        """Whether an attribute has a value at every place."""
        return geometry.domain(name) in (*self.elements, self.owner_domain)

    def read(self, context: Context, geometry: Bundle, name: str, places: Places) -> Any:
        """An attribute's values at some places, for a bundle to take."""
        array, domain, count = geometry[name], geometry.domain(name), len(places.triangles)
        values = array.numpy()
        if domain == self.owner_domain:
            return geometry.attribute(name, values[self.owners[places.triangles.numpy()]])
        elements = self.elements[domain]
        if not (blends(geometry, name) and self.owner_domain and count):
            nearest = elements[places.triangles.numpy(), places.weights.numpy().argmax(axis=1)]
            return geometry.attribute(name, np.take(values, nearest, axis=0))
        if values.dtype == np.float32:
            rows = typed(values.reshape(len(values), -1), wp.float32)
            blended = wp.zeros((count, rows.shape[1]), wp.float32, device=self.device)
            context.run(blend, count, rows, typed(elements, wp.vec3i), *places, blended)
            result = typed(blended.numpy().reshape(count, *values.shape[1:]), array.dtype)
        else:
            corners = values[elements[places.triangles.numpy()]].astype(np.float64)
            offsets = np.einsum("ik,ik...->i...", places.weights.numpy(), corners - corners[:, 2:])
            result = typed(corners[:, 2] + offsets, array.dtype)
        if role_of(geometry, name) == "normal" and array.dtype is wp.vec3:
            result = result.to(self.device)
            context.run(_normalize, count, result)
        return result

    def points_at(self, context: Context, geometry: Bundle, places: Places) -> dict[str, Any]:
        """The attributes of new points at some places. On faces they always have normals, and they take no ids."""
        names = [
            name for name in data_names(geometry) if self.holds(geometry, name) and role_of(geometry, name) != "id"
        ]
        points = vectors(geometry)
        arrays = {"points": self.read(context, Bundle({"points": points}), "points", places)}
        arrays |= {name: self.read(context, geometry, name, places) for name in names}
        if self.has_faces and "normals" not in arrays:
            normals = arrays["normals"] = wp.empty(len(places.triangles), wp.vec3, device=self.device)
            elements = typed(self.elements["point"], wp.vec3i)
            context.run(_flat_normals, len(normals), points, elements, places.triangles, normals)
        return arrays


def _new_places(context: Context, count: int) -> Places:
    return Places(context.empty(count, wp.int32), context.empty(count, wp.vec3))


def real_geometry(geometry: Bundle, context: Context, key: str = "inputs.geometry") -> Bundle:
    """The geometry with its instances made real, which lasts for as long as the node sees the same one."""
    if not geometry.instances:
        return geometry
    check_geometry(geometry, key)
    sources, domains = (*geometry.values(), *geometry.instances), {name: geometry.domain(name) for name in geometry}
    return context.cached(f"{key} real", sources, lambda: realized(geometry, volumes=False), domains)


def surface_of(geometry: Bundle, context: Context, key: str = "inputs.geometry") -> Surface:
    """A `Surface` that lasts, with its tree, for as long as the node sees the same points and faces."""
    topology = topology_of(geometry, key)
    return context.cached(f"{key} surface", (topology, geometry.get("points")), lambda: Surface(geometry, context, key))


def solid_of(geometry: Bundle, context: Context) -> Surface:
    """The surface of geometry that is to be filled."""
    surface = surface_of(real_geometry(geometry, context), context)
    if len(surface.points) and not surface.has_faces:
        raise GraphError("this geometry has points but no faces, so it has no inside", key="inputs.geometry")
    return surface
