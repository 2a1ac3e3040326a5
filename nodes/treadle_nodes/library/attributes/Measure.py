"""Areas, lengths, volumes and curvatures."""

from collections.abc import Callable

import numpy as np

import treadle as wp
from treadle_nodes.library.attribute_names import new_name
from treadle_nodes.library.tables import floats, launch, ratios, sums
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import Array, chosen, grouped, realized, topology_of, triangles_of, vectors

Measured = tuple[Array, str, float]
"""The values, their domain and their total."""


@wp.func
def _step(points: wp.array[wp.vec3], start: int, end: int) -> wp.vec3d:
    return wp.vec3d(points[end]) - wp.vec3d(points[start])


@wp.kernel
def _measure_triangles(
    points: wp.array[wp.vec3], triangles: wp.array[wp.vec3i], is_volume: bool, sizes: wp.array[wp.float64]
) -> None:
    """The area of each, or the volume between it and the mesh's first corner."""
    i = wp.tid()
    a, b, c = triangles[i]
    doubled = wp.cross(_step(points, a, b), _step(points, a, c))
    sizes[i] = wp.where(is_volume, wp.dot(_step(points, triangles[0].x, a), doubled) / 6.0, wp.length(doubled) / 2.0)


@wp.kernel
def _measure_edges(
    points: wp.array[wp.vec3], indices: wp.array[int], following: wp.array[int], sizes: wp.array[wp.float64]
) -> None:
    i = wp.tid()
    sizes[i] = wp.length(_step(points, indices[i], indices[following[i]]))


@wp.kernel
def _measure_bends(
    points: wp.array[wp.vec3],
    indices: wp.array[int],
    starts: wp.array[int],
    corners: wp.array[int],
    is_mean: bool,
    amounts: wp.array[wp.float64],
    areas: wp.array[wp.float64],
) -> None:
    """Each point's curvature times its area, by Meyer and others' cotangents, angles and mixed areas."""
    i = wp.tid()
    pull, outwards, turn, area = wp.vec3d(), wp.vec3d(), wp.float64(0.0), wp.float64(0.0)
    for at in range(starts[i], starts[i + 1]):
        corner = corners[at]
        first = corner - corner % 3
        ahead = _step(points, i, indices[first + (corner + 1) % 3])
        behind = _step(points, i, indices[first + (corner + 2) % 3])
        normal, cosine = wp.cross(ahead, behind), wp.dot(ahead, behind)
        doubled, squares = wp.length(normal), wp.vec2d(wp.length_sq(ahead), wp.length_sq(behind))
        facing = wp.where(doubled > 0.0, (wp.vec2d(squares.y, squares.x) - wp.vec2d(cosine)) / doubled, wp.vec2d())
        cell = wp.where(wp.min(facing) < 0.0, doubled / 8.0, wp.dot(squares, facing) / 8.0)
        area += wp.where(cosine < 0.0, doubled / 4.0, cell)
        if is_mean:
            pull += ahead * facing.x + behind * facing.y
            outwards += normal
        else:
            turn += wp.atan2(doubled, cosine)
    amount = wp.where(is_mean, -wp.dot(pull, wp.normalize(outwards)) / 4.0, wp.float64(wp.tau) - turn)
    amounts[i], areas[i] = wp.where(area == 0.0, area, amount), area


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    geometry, measure = realized(inputs.geometry), chosen(inputs, "measure", _MEASURES)
    topology_of(geometry, "inputs.geometry")
    with np.errstate(all="ignore"):
        values, domain, total = measure(geometry)
    name, values = new_name(inputs.name or inputs.measure), floats(values)
    outputs.geometry = geometry.without(name).with_attribute(name, values, domain) if geometry else geometry
    outputs.values, outputs.total = values, float(total)


def _points(geometry: Bundle) -> wp.array:
    return vectors(geometry, key="inputs.geometry").to("cpu")


def _on_faces(geometry: Bundle, is_volume: bool) -> Measured:
    triangles = triangles_of(geometry)
    sizes = np.empty(len(triangles))
    launch(_measure_triangles, len(sizes), _points(geometry), triangles.points, is_volume, sizes)
    return sums(triangles.faces.numpy(), sizes, len(topology_of(geometry).faces)), "face", sizes.sum()


def _along(geometry: Bundle, is_face: bool) -> Measured:
    topology = topology_of(geometry)
    chains = topology.faces if is_face else topology.curves
    sizes = np.empty(len(chains.indices))
    launch(_measure_edges, len(sizes), _points(geometry), chains.indices, chains.following, sizes)
    return sums(chains.owners.numpy(), sizes, len(chains)), chains.kind.domain, sizes.sum()


def _curvature(geometry: Bundle, is_mean: bool) -> Measured:
    """Points on an open edge get 0."""
    topology, indices = topology_of(geometry), triangles_of(geometry).indices
    (amounts, areas), fans = np.empty((2, topology.point_count)), grouped(indices.numpy(), topology.point_count)
    launch(_measure_bends, len(areas), _points(geometry), indices, *fans, is_mean, amounts, areas)
    amounts[topology.boundary.numpy()] = 0
    return ratios(amounts, areas), "point", amounts.sum()


_MEASURES: dict[str, Callable[[Bundle], Measured]] = {
    "area": lambda geometry: _on_faces(geometry, is_volume=False),
    "perimeter": lambda geometry: _along(geometry, is_face=True),
    "length": lambda geometry: _along(geometry, is_face=False),
    "volume": lambda geometry: _on_faces(geometry, is_volume=True),
    "curvature": lambda geometry: _curvature(geometry, is_mean=True),
    "gaussianCurvature": lambda geometry: _curvature(geometry, is_mean=False),
}
