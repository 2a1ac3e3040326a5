"""A geometry's faces and curves, checked, and the tables that follow from them."""

from __future__ import annotations

import weakref
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import treadle as wp
from treadle_ogn.base.checks import check_size
from treadle_ogn.base.errors import GraphError, located
from treadle_ogn.geometry import kernels
from treadle_ogn.geometry.arrays import Array, frozen_array
from treadle_ogn.geometry.attributes import vectors
from treadle_ogn.geometry.bundle import Bundle, nested_bundles
from treadle_ogn.geometry.domains import CURVES, FACES, STRUCTURE, ChainKind

_VARIANTS_KEPT = 4
_MOST_LINKED = 2**30 - 1
_known: dict[int, dict[tuple[int, ...], tuple[object, Topology]]] = {}
"""Under the id of an array of indices, for as long as that lives."""
_of_clouds: weakref.WeakValueDictionary[int, Topology] = weakref.WeakValueDictionary()


class Runs(NamedTuple):
    """A list for each element: that of element `i` is `members[starts[i]:starts[i + 1]]`."""

    starts: wp.array
    members: wp.array


def table(values: Array) -> wp.array:
    return frozen_array(np.ascontiguousarray(values, np.int32), wp.int32)


def running_starts(lengths: Array) -> Array:
    starts = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=starts[1:])
    return starts


def launch(kernel: wp.Kernel, dim: int, *arguments: Any) -> None:
    """Tables are built on the CPU, and no gradient passes through them."""
    wp.launch(kernel, dim, arguments, device="cpu", record_tape=False)


def grouped(keys: Array, count: int) -> tuple[Array, Array]:
    """Where the run of each key below `count` starts, and the items in a stable order of their keys."""
    given, lengths, order = table(keys), np.zeros(count, np.int32), np.empty(len(keys), np.int32)
    launch(kernels.count_keys, 1, given, lengths)
    starts = running_starts(lengths)
    launch(kernels.file_by_key, 1, given, starts.copy(), order)
    return starts, order


class Chains:
    """The faces, or the curves. The tables are read-only arrays of `int32`, each built when it is first asked for."""

    def __init__(self, kind: ChainKind, geometry: Bundle) -> None:
        self.kind, self.point_count = kind, geometry.count("point") or 0
        counts, indices = _checked_chains(kind, geometry, self.point_count)
        self.counts, self.indices = table(counts), table(indices)

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def starts(self) -> wp.array:
        """Each one's first vertex, and then the number of vertices."""
        return table(running_starts(self.counts.numpy()))

    @property
    def owners(self) -> wp.array:
        """The face or curve of each vertex."""
        return self._links[0]

    @property
    def following(self) -> wp.array:
        """The vertex after each. The last of a face leads to its first, and the last of a curve to itself."""
        return self._links[1]

    @cached_property
    def is_ring(self) -> Array:
        """Whether each is a curve that ends on its first point."""
        starts, indices = self.starts.numpy(), self.indices.numpy()
        is_ring: Array = (self.counts.numpy() > 2) & (not self.kind.is_closed)
        is_ring[is_ring] = indices[starts[:-1][is_ring]] == indices[starts[1:][is_ring] - 1]
        return is_ring

    @cached_property
    def points(self) -> Runs:
        """The points of each, in order. A closed curve's first comes only once."""
        if not self.is_ring.any():
            return Runs(self.starts, self.indices)
        members = np.delete(self.indices.numpy(), self.starts.numpy()[1:][self.is_ring] - 1)
        return Runs(table(running_starts(self.counts.numpy() - self.is_ring)), table(members))

    @cached_property
    def point_vertices(self) -> Runs:
        """The vertices that use each point, in order."""
        return Runs(*map(table, grouped(self.indices.numpy(), self.point_count)))

    @cached_property
    def point_chains(self) -> Runs:
        """The face or curve of each of those."""
        starts, vertices = self.point_vertices
        return Runs(starts, table(self.owners.numpy()[vertices.numpy()]))

    @cached_property
    def reversal(self) -> wp.array:
        """The order of vertices that turns each face over, keeping its first corner first."""
        starts, owners = self.starts.numpy(), self.owners.numpy()
        first, vertices = starts[owners], np.arange(len(owners), dtype=np.int32)
        return table(np.where(vertices == first, first, first + (starts[owners + 1] - vertices)))

    @cached_property
    def _links(self) -> tuple[wp.array, wp.array]:
        owners, following = (np.empty(len(self.indices), np.int32) for _ in range(2))
        if len(owners):
            launch(kernels.link_vertices, len(self), self.starts, self.kind.is_closed, owners, following)
        return table(owners), table(following)


class Topology:
    """What `topology_of` gives. `sizes` has the length of each domain but the whole."""

    def __init__(self, geometry: Bundle) -> None:
        self.faces, self.curves = self.chains = Chains(FACES, geometry), Chains(CURVES, geometry)
        self.point_count = self.faces.point_count
        self.sizes = {"point": self.point_count}
        for each in self.chains:
            self.sizes |= {each.kind.domain: len(each), each.kind.vertex_domain: len(each.indices)}

    @cached_property
    def edges(self) -> wp.array:
        """The two points of each edge of a face or a curve, as `vec2i`: once each, in order, the lower first."""
        starts, others = (each.numpy() for each in self.neighbours)
        owners = np.repeat(np.arange(self.point_count, dtype=np.int32), np.diff(starts))
        return frozen_array(np.stack([owners, others], axis=1)[owners < others], wp.vec2i)

    @property
    def neighbours(self) -> Runs:
        """The points that share an edge with each point, in order."""
        return self._adjacency[0]

    @property
    def boundary(self) -> wp.array:
        """The points on an edge that has only one face, and the ends of curves."""
        return self._adjacency[1]

    @cached_property
    def _adjacency(self) -> tuple[Runs, wp.array]:
        count, chains = self.point_count, list(filter(len, self.chains))
        check_size(sum(len(each.indices) for each in chains), "corners with neighbours", "use fewer", _MOST_LINKED)
        check_size(count, "points with neighbours", "use fewer", _MOST_LINKED)

        def file_links(cursors: Array, links: Array) -> None:
            for each in chains:
                launch(kernels.file_links, 1, each.starts, each.indices, each.kind.is_closed, cursors, links)

        lengths, is_open = np.zeros(count, np.int32), np.empty(count, bool)
        file_links(lengths, np.empty(0, np.int32))
        firsts = running_starts(lengths)
        file_links(firsts.copy(), links := np.empty(firsts[-1], np.int32))
        launch(kernels.sort_links, count, firsts, links, lengths, is_open)
        starts = running_starts(lengths)
        launch(kernels.pack_runs, count, firsts, links, starts, members := np.empty(starts[-1], np.int32))
        return Runs(table(starts), table(members)), table(np.flatnonzero(is_open))


def topology_of(geometry: Bundle, key: str | None = None) -> Topology:
    """The checked faces and curves. Bundles with the very same counts and indices get the same object."""
    with located(key=key):
        topology = _shared_topology(geometry)
    for domain, size in topology.sizes.items():
        if geometry.count(domain) not in (None, size):
            raise GraphError(f"there are {size} {domain}s, but attributes for {geometry.count(domain)}", key=key)
    return topology


def check_geometry(geometry: Bundle, key: str | None = None) -> None:
    """Raise a GraphError unless the points, faces and curves are sound, in every model too."""
    for bundle in nested_bundles(geometry):
        vectors(bundle._read_on(None), key=key)
        topology_of(bundle, key)


def _shared_topology(geometry: Bundle) -> Topology:
    arrays = [geometry._arrays.get(name) for name in STRUCTURE]
    present = [each for each in arrays if each is not None]
    if not present:
        count = geometry.count("point") or 0
        return _of_clouds.get(count) or _of_clouds.setdefault(count, Topology(geometry))
    anchor = max(present, key=len)
    if (variants := _known.get(id(anchor))) is None:
        variants = _known[id(anchor)] = {}
        weakref.finalize(anchor, _known.pop, id(anchor), None)
    variant = (geometry.count("point") or 0, *map(id, arrays))
    if (entry := variants.get(variant)) is None:
        # Holding the arrays keeps their ids from reuse, and a view of the anchor keeps its memory from it.
        held = [each[:] if each is anchor else each for each in present]
        entry = variants[variant] = held, Topology(geometry)
        for old in list(variants)[:-_VARIANTS_KEPT]:
            variants.pop(old, None)
    return entry[1]


def _checked_chains(kind: ChainKind, geometry: Bundle, point_count: int) -> tuple[Array, Array]:
    """With no counts, faces are triangles. With no indices, curves take the points in order."""
    counts, indices = (_integers(geometry, name) for name in (kind.counts, kind.indices))
    if kind is FACES and kind.counts not in geometry:
        counts = np.full(len(indices) // 3, 3)
    if len(counts) and counts.min() < 0:
        chain = (counts < 0).argmax()
        raise GraphError(f"{kind.domain} {chain} has {counts[chain]} {kind.vertices}")
    total = int(counts.sum(dtype=np.float64))
    if kind is CURVES and kind.indices not in geometry:
        if total > point_count:
            raise GraphError(f"the curves have {total} vertices, but there are {point_count} points")
        indices = np.arange(total)
    if total != len(indices):
        raise GraphError(f"the {kind.domain}s have {total} {kind.vertices}, but there are {len(indices)} indices")
    if len(indices) and not 0 <= indices.min() <= indices.max() < point_count:
        vertex = ((indices < 0) | (indices >= point_count)).argmax()
        chain = np.searchsorted(np.cumsum(counts), vertex, side="right")
        raise GraphError(f"{kind.domain} {chain} uses point {indices[vertex]}, but there are {point_count} points")
    return counts, indices


def _integers(geometry: Bundle, name: str) -> Array:
    values = geometry._arrays[name].numpy() if name in geometry else np.zeros(0, np.int32)
    if values.ndim != 1 or values.dtype.kind not in "iu":
        raise GraphError(f"'{name}' must be a list of integers, not of {geometry._arrays[name].dtype.__name__}")
    return values
