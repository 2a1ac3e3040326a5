"""A mesh's faces, checked, and the tables that follow from them."""

from functools import cached_property

import numpy as np

import treadle as wp
from treadle_nodes.formats.geometry import TOPOLOGY, Array, first_true, run_holding
from treadle_nodes.library.attributes import remembered, selected, typed
from treadle_ogn import Bundle, Context, GraphError


class Topology:
    """The faces of some geometry. With no `faceVertexCounts` they are triangles."""

    def __init__(self, geometry: Bundle, key: str = "inputs.geometry") -> None:
        self.point_count = geometry.count("point") or 0
        counts, indices = (_integers(geometry, name, key) for name in TOPOLOGY)
        if "faceVertexCounts" not in geometry:
            counts = np.full(len(indices) // 3, 3)
        if (face := first_true(counts < 0)) is not None:
            raise GraphError(f"face {face} has {counts[face]} corners", key=key)
        if counts.sum(dtype=np.float64) != len(indices):
            raise GraphError(f"the faces have {counts.sum()} corners, but there are {len(indices)} indices", key=key)
        if (corner := first_true((indices < 0) | (indices >= self.point_count))) is not None:
            use = f"face {run_holding(counts, corner)} uses point {indices[corner]}"
            raise GraphError(f"{use}, but there are {self.point_count} points", key=key)
        self.counts, self.indices = np.asarray(counts, np.int32), np.asarray(indices, np.int32)
        self.sizes = {"point": self.point_count, "face": len(counts), "corner": len(indices)}
        for domain, size in self.sizes.items():
            if geometry.count(domain) not in (None, size):
                raise GraphError(f"there are {size} {domain}s, but attributes for {geometry.count(domain)}", key=key)

    @cached_property
    def starts(self) -> Array:
        """Each face's first corner, and then the number of corners."""
        return running_starts(self.counts)

    @cached_property
    def corner_faces(self) -> Array:
        return np.repeat(np.arange(len(self.counts), dtype=np.int32), self.counts)

    @cached_property
    def next_corners(self) -> Array:
        following = np.arange(1, len(self.indices) + 1, dtype=np.int32)
        used = self.counts > 0
        following[self.starts[1:][used] - 1] = self.starts[:-1][used]
        return following

    @cached_property
    def point_corners(self) -> tuple[Array, Array]:
        """Where each point's run starts, and the corners in order of their points."""
        starts = running_starts(np.bincount(self.indices, minlength=self.point_count))
        return starts, np.argsort(self.indices, kind="stable").astype(np.int32)

    def reversed_corners(self) -> Array:
        """The order of corners that turns every face over, keeping its first corner first."""
        first, corners = self.starts[self.corner_faces], np.arange(len(self.indices), dtype=np.int32)
        return np.where(corners == first, first, first + (self.starts[self.corner_faces + 1] - corners))

    def spread(self, values: Array, source: str, domain: str) -> Array:
        """Values on `source` as values on `domain`, which is the same or finer."""
        if source == domain:
            return values
        if source == "whole":
            return np.broadcast_to(values, (self.sizes[domain], *values.shape[1:]))
        return np.take(values, self.indices if source == "point" else self.corner_faces, axis=0)


def topology_of(geometry: Bundle, context: Context, key: str = "inputs.geometry") -> Topology:
    """A `Topology` that lasts, with its tables, for as long as the node sees the same faces."""
    sizes = [geometry.count(domain) for domain in ("point", "face", "corner")]
    return remembered(
        context, f"{key} faces", tuple(map(geometry.get, TOPOLOGY)), lambda: Topology(geometry, key), sizes
    )


def running_starts(lengths: Array) -> Array:
    starts = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=starts[1:])
    return starts


def integers(values: Array) -> wp.array:
    return typed(values, wp.int32)


def pruned(geometry: Bundle, topology: Topology, points: Array, faces: Array) -> Bundle:
    """The geometry with only the points and faces that these masks keep. Those faces must use only those points."""
    picks, arrays, indices = {}, {}, topology.indices
    if not faces.all():
        picks |= {"face": np.flatnonzero(faces), "corner": np.flatnonzero(np.repeat(faces, topology.counts))}
        indices = indices[picks["corner"]]
    if not points.all():
        picks["point"] = np.flatnonzero(points)
        if len(indices):
            arrays["faceVertexIndices"] = (np.cumsum(points, dtype=np.int32) - 1)[indices]
    return selected(geometry, picks, **arrays) if picks else geometry


def without_points(geometry: Bundle, topology: Topology, doomed: Array) -> Bundle:
    """The geometry without the points that a mask picks, or the faces that use them."""
    faces = np.ones(len(topology.counts), bool)
    faces[topology.corner_faces[doomed[topology.indices]]] = False
    return pruned(geometry, topology, ~doomed, faces)


def _integers(geometry: Bundle, name: str, key: str) -> Array:
    values = geometry[name].numpy() if name in geometry else np.zeros(0, np.int32)
    if values.ndim != 1 or values.dtype.kind not in "iu":
        raise GraphError(f"'{name}' must be a list of integers, not of {geometry[name].dtype.__name__}", key=key)
    return values
