"""Turning a bundle's attributes into vertex arrays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle import TreadleError
from treadle_ogn import Bundle
from treadle_ui import kernels
from treadle_ui.colormap import apply_ramp, finite_range
from treadle_ui.render.camera import Point

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]

TOPOLOGY_NAMES = ("faceVertexCounts", "faceVertexIndices")
MAX_VECTORS = 50_000
# Where a point's faces lean this far from their mean, it is on a crease: 45 degrees is the edge of a box.
SMOOTH_BELOW, SHARP_ABOVE = math.radians(28), math.radians(41)


class Attribute(NamedTuple):
    values: NDArray[Any]
    domain: str


class Topology:
    """Polygons as triangle fans and edges, worked out once and kept while only the points move."""

    def __init__(self, counts: NDArray[Any], indices: NDArray[Any]) -> None:
        if counts.ndim != 1 or indices.ndim != 1 or counts.dtype.kind not in "iu" or indices.dtype.kind not in "iu":
            raise TreadleError("faceVertexCounts and faceVertexIndices must be flat arrays of integers")
        if counts.min(initial=0) < 0 or counts.sum() != len(indices):
            raise TreadleError(f"faceVertexCounts does not add up to the {len(indices)} entries of faceVertexIndices")
        self.counts, self.indices = counts.astype(np.int64), indices.astype(np.int32)
        self._starts = np.cumsum(self.counts) - self.counts
        self._loose = (-1, self.indices[:0])

    def describes(self, counts: NDArray[Any], indices: NDArray[Any]) -> bool:
        return np.array_equal(counts, self.counts) and np.array_equal(indices, self.indices)

    def loose_points(self, point_count: int) -> Indices:
        if self._loose[0] != point_count:
            uses = np.bincount(self.indices, minlength=point_count)
            self._loose = (point_count, np.flatnonzero(uses == 0).astype(np.int32))
        return self._loose[1]

    @cached_property
    def corner_triangles(self) -> Indices:
        fan_sizes = np.maximum(self.counts - 2, 0)
        first = np.repeat(self._starts, fan_sizes)
        offset = np.arange(len(first)) - np.repeat(np.cumsum(fan_sizes) - fan_sizes, fan_sizes)
        return np.stack([first, first + offset + 1, first + offset + 2], axis=-1).astype(np.int32)

    @cached_property
    def corner_edges(self) -> Indices:
        corners = np.arange(len(self.indices))
        following = corners + 1
        filled = self.counts > 0
        following[(self._starts + self.counts - 1)[filled]] = self._starts[filled]
        return np.stack([corners, following], axis=-1).astype(np.int32)

    @cached_property
    def point_triangles(self) -> Indices:
        return self.indices[self.corner_triangles]

    @cached_property
    def point_edges(self) -> Indices:
        return self.indices[self.corner_edges]


@dataclass(frozen=True, eq=False)
class Drawable:
    points: Floats
    positions: Floats  # Of the vertices.
    bounds: tuple[Point, Point]
    topology: Topology | None
    by_corner: bool  # One vertex per face corner, rather than per point.
    normals: Floats | None
    colors: Floats | None
    widths: Floats | None
    vector_lines: Floats | None
    ramp_range: tuple[float, float] | None
    outline: Floats | None  # The ends of lines round a volume.
    loose_points: Indices  # The vertices of a mesh's points that are in no face, such as particles beside a collider.

    @property
    def has_particles(self) -> bool:
        return self.widths is not None and (self.topology is None or self.loose_points.size > 0)

    @cached_property
    def smooth_normals(self) -> Floats:
        """From the faces as they now lie. They shrink to nothing on a crease, where each face keeps its own."""
        assert self.topology
        points = wp.array(self.points, wp.vec3, device="cpu")
        triangles = wp.array(self.topology.point_triangles, wp.vec3i, device="cpu", copy=False)
        sums, normals = wp.zeros(len(points), wp.vec4, device="cpu"), wp.empty_like(points)
        limits = math.cos(SHARP_ABOVE), math.cos(SMOOTH_BELOW)
        wp.launch(kernels.add_corner_normals, len(triangles), [points, triangles, sums], device="cpu")
        wp.launch(kernels.finish_normals, len(points), [sums, *limits, normals], device="cpu")
        order = np.pad(self.topology.indices, (0, len(self.loose_points))) if self.by_corner else slice(None)
        return _floats(normals.numpy()[order])

    def triangles(self) -> Indices:
        assert self.topology
        return self.topology.corner_triangles if self.by_corner else self.topology.point_triangles

    def edges(self) -> Indices:
        assert self.topology
        return self.topology.corner_edges if self.by_corner else self.topology.point_edges


def attributes_of(bundle: Bundle, *extras: str) -> dict[str, Attribute]:
    """What drawing needs, and no more, since arrays on a GPU are copied."""
    wanted = {"points", "normals", "widths", *TOPOLOGY_NAMES, *(extras or ["displayColor"])}
    return {name: Attribute(bundle[name].numpy(), bundle.domain(name)) for name in bundle if name in wanted}


def is_vec3_list(values: NDArray[Any]) -> bool:
    return values.ndim == 2 and values.shape[1] == 3


def make_drawable(
    attributes: Mapping[str, Attribute],
    *,
    color_by: str = "displayColor",
    vectors: str = "",
    known_topology: Topology | None = None,
    outline: Floats | None = None,
) -> Drawable:
    """Raises TreadleError if the attributes are not sound geometry. Optional ones that do not fit are left out."""
    if "points" not in attributes or not is_vec3_list(attributes["points"].values):
        raise TreadleError("there is nothing to draw: the bundle has no `points` of three numbers each")
    points = _floats(attributes["points"].values)
    topology = _topology(attributes, len(points), known_topology)
    sizes = {"point": len(points), "whole": 1}
    if topology:
        sizes |= {"face": len(topology.counts), "corner": len(topology.indices)}
    usable = {name: item for name, item in attributes.items() if item.values.shape[:1] == (sizes.get(item.domain),)}

    normals, widths = usable.get("normals"), usable.get("widths")
    if normals and not is_vec3_list(normals.values):
        normals = None
    if widths and widths.values.ndim != 1:
        widths = None
    colors, ramp_range = _colors(color_by, usable.get(color_by))
    by_corner = any(item and item.domain in ("face", "corner") for item in (normals, colors, widths))
    loose = topology.loose_points(len(points)) if topology else np.zeros(0, np.int32)
    # By corner, the loose points follow the corners.
    point_order = np.concatenate([topology.indices, loose]) if topology and by_corner else slice(None)
    positions = points[point_order]

    def per_vertex(item: Attribute | None) -> Floats | None:
        if item is None:
            return None
        values = item.values
        if item.domain == "whole":
            values = np.repeat(values, len(positions), axis=0)
        elif item.domain == "point":
            values = values[point_order]
        elif topology:
            values = np.repeat(values, topology.counts, axis=0) if item.domain == "face" else values
            values = np.concatenate([values, np.repeat(values[-1:], len(loose), axis=0)])
        return _floats(values)

    bounds = _bounds(points, widths) if outline is None else _bounds(outline, None)
    return Drawable(
        points=points,
        positions=positions,
        outline=outline,
        bounds=bounds,
        topology=topology,
        by_corner=by_corner,
        normals=per_vertex(normals),
        colors=per_vertex(colors),
        widths=per_vertex(widths),
        vector_lines=_vector_lines(points, usable.get(vectors), math.dist(*bounds) or 1.0),
        ramp_range=ramp_range,
        loose_points=np.arange(len(positions) - len(loose), len(positions), dtype=np.int32) if by_corner else loose,
    )


def _floats(values: NDArray[Any]) -> Floats:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(values, dtype=np.float32)


def _topology(attributes: Mapping[str, Attribute], point_count: int, known: Topology | None) -> Topology | None:
    if not all(name in attributes and attributes[name].values.size for name in TOPOLOGY_NAMES):
        return None
    counts, indices = (attributes[name].values for name in TOPOLOGY_NAMES)
    if indices.min() < 0 or indices.max() >= point_count:
        raise TreadleError(f"faceVertexIndices names a point that is not among the {point_count} there are")
    return known if known and known.describes(counts, indices) else Topology(counts, indices)


def _bounds(points: Floats, widths: Attribute | None) -> tuple[Point, Point]:
    x, y, z = (finite_range(points[:, axis]) or (-1.0, 1.0) for axis in range(3))
    pad = max((finite_range(widths.values) or (0.0, 0.0))[1], 0.0) / 2 if widths else 0.0
    return (x[0] - pad, y[0] - pad, z[0] - pad), (x[1] + pad, y[1] + pad, z[1] + pad)


def _colors(name: str, item: Attribute | None) -> tuple[Attribute | None, tuple[float, float] | None]:
    """Colours show as they are; anything else goes through the ramp, by length if it has components."""
    if item is None or item.values.size == 0:
        return None, None
    values = item.values.reshape(len(item.values), -1)
    if "color" in name.lower() and values.shape[1] in (3, 4):
        return Attribute(values[:, :3], item.domain), None
    with np.errstate(all="ignore"):
        amounts = values[:, 0] if values.shape[1] == 1 else np.linalg.norm(values.astype(np.float64), axis=1)
    value_range = finite_range(amounts)
    return Attribute(apply_ramp(amounts, value_range), item.domain), value_range


def _vector_lines(points: Floats, item: Attribute | None, scene_size: float) -> Floats | None:
    """Line ends, scaled so that the longest vector is a twentieth of the scene."""
    if item is None or item.domain != "point" or not is_vec3_list(item.values) or not len(points):
        return None
    stride = math.ceil(len(points) / MAX_VECTORS)
    starts, directions = points[::stride], item.values[::stride].astype(np.float64)
    with np.errstate(all="ignore"):
        _, longest = finite_range(np.linalg.norm(directions, axis=1)) or (0.0, 0.0)
        ends = starts + directions * (0.05 * scene_size / longest if longest else 0.0)
    return _floats(np.stack([starts, ends], axis=1).reshape(-1, 3))
