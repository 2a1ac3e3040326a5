"""Areas, lengths, volumes and curvatures."""

from collections.abc import Callable

import numpy as np

from treadle_nodes.library.attribute_names import new_name
from treadle_nodes.library.edges import Edges
from treadle_nodes.library.tables import dots, floats, lengths, places_of, ratios, sums, units
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import Array, chosen, realized, topology_of, triangles_of

Measured = tuple[Array, str, float]
"""The values, their domain and their total."""


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    geometry, measure = realized(inputs.geometry), chosen(inputs, "measure", _MEASURES)
    topology_of(geometry, "inputs.geometry")
    with np.errstate(all="ignore"):
        values, domain, total = measure(geometry)
    name, values = new_name(inputs.name or inputs.measure), floats(values)
    outputs.geometry = geometry.without(name).with_attribute(name, values, domain) if geometry else geometry
    outputs.values, outputs.total = values, float(total)


def _triangles(geometry: Bundle) -> tuple[Array, Array, Array]:
    """The points of each, their places, and its normal times its area."""
    points = triangles_of(geometry).points.numpy()
    corners = places_of(geometry)[points]
    return points, corners, np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def _on_faces(geometry: Bundle, values: Array) -> Measured:
    return sums(triangles_of(geometry).faces.numpy(), values, len(topology_of(geometry).faces)), "face", values.sum()


def _area(geometry: Bundle) -> Measured:
    return _on_faces(geometry, lengths(_triangles(geometry)[2]))


def _volume(geometry: Bundle) -> Measured:
    _, corners, areas = _triangles(geometry)
    return _on_faces(geometry, dots(corners[:, 0] - corners[:1, 0], areas) / 3)


def _along(geometry: Bundle, kind: int) -> Measured:
    chains = topology_of(geometry).chains[kind]
    places = places_of(geometry)[chains.indices.numpy()]
    sizes = lengths(places[chains.following.numpy()] - places)
    return sums(chains.owners.numpy(), sizes, len(chains)), chains.kind.domain, sizes.sum()


def _curvature(geometry: Bundle, is_mean: bool) -> Measured:
    """By Meyer and others' cotangents, angles and mixed areas. Points on an open edge get 0."""
    (points, corners, normals), count = _triangles(geometry), topology_of(geometry).point_count
    ahead, behind = np.roll(corners, -1, 1) - corners, np.roll(corners, 1, 1) - corners
    doubled, cosines = 2 * lengths(normals)[:, np.newaxis], dots(ahead, behind)
    cotangents = ratios(cosines, doubled)
    facing_ahead, facing_behind = np.roll(cotangents, 1, 1), np.roll(cotangents, -1, 1)
    cells = (dots(ahead, ahead) * facing_ahead + dots(behind, behind) * facing_behind) / 8
    cells = np.where((cosines < 0).any(axis=1, keepdims=True), doubled / np.where(cosines < 0, 4, 8), cells)
    if is_mean:
        pulls = ahead * facing_ahead[..., np.newaxis] + behind * facing_behind[..., np.newaxis]
        outwards = units(sums(points.ravel(), normals.repeat(3, axis=0), count))
        amounts = -dots(sums(points.ravel(), pulls.reshape(-1, 3), count), outwards) / 4
    else:
        amounts = 2 * np.pi - sums(points.ravel(), np.arctan2(doubled, cosines).ravel(), count)
    areas, edges = sums(points.ravel(), cells.ravel(), count), Edges.of(geometry)
    amounts[areas == 0] = amounts[edges.ends[edges.uses == 1]] = 0
    return ratios(amounts, areas), "point", amounts.sum()


_MEASURES: dict[str, Callable[[Bundle], Measured]] = {
    "area": _area,
    "perimeter": lambda geometry: _along(geometry, 0),
    "length": lambda geometry: _along(geometry, 1),
    "volume": _volume,
    "curvature": lambda geometry: _curvature(geometry, is_mean=True),
    "gaussianCurvature": lambda geometry: _curvature(geometry, is_mean=False),
}
