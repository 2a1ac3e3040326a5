"""What code can read at one run of its node: attributes on any domain, tables, and things to query."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np

import treadle as wp
from treadle_ogn.base.errors import GraphError
from treadle_ogn.geometry.adapting import adapt, adapt_gradient
from treadle_ogn.geometry.arrays import Array, frozen_array
from treadle_ogn.geometry.attributes import vectors
from treadle_ogn.geometry.binding import domain_length, seen_through
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.geometry.domains import FACES, STRUCTURE
from treadle_ogn.geometry.merging import NEXT_ID
from treadle_ogn.geometry.normals import LateNormals, deformed
from treadle_ogn.geometry.placing import realized
from treadle_ogn.geometry.roles import neutral, role_of
from treadle_ogn.geometry.topology import Topology, topology_of
from treadle_ogn.geometry.triangulation import Triangles, triangles_of
from treadle_ogn.launching.context import Context
from treadle_ogn.launching.queries import Queries, fitted_grid
from treadle_ogn.values.wire_values import UNWIRED

T = TypeVar("T")
MAIN = "geometry"
_NO_POINTS = frozen_array(np.zeros((0, 3), np.float32))
_stamps = itertools.count()


class Scene:
    """`names` are all that the code could mean as attributes. Geometries are named by their ports."""

    def __init__(self, context: Context, values: Mapping[str, Any], names: frozenset[str], domain: str | None) -> None:
        self.context, self.values, self.domain, self._names = context, values, domain or "point", names
        self.follows_domain = domain is not None
        """It does not, if a Kernel node has a launch size of its own."""
        self.count = 0
        """How many elements the code runs over."""
        self.counted = 0
        """While new elements are being counted, how many of the old to run."""
        self.starts: dict[str, Array] = {}
        """For each domain that grows, the first index that each element makes, and then the new length."""
        self.own: Mapping[str, Any] = {}
        """What an earlier pass stored, by member."""
        self.derived: dict[int, tuple[wp.array | None, Callable[[Any], Any]]] = {}
        """For an array that was made here, its source and the way back for a gradient. A constant has no source."""
        self.mesh_points: dict[int, wp.array] = {}
        self.new_volumes: dict[str, wp.Volume] = {}
        self._geometries: dict[str, Bundle] = {}

    def geometry(self, port: str = MAIN) -> Bundle:
        if (geometry := self._geometries.get(port)) is None:
            geometry = given = self.values.get(port, UNWIRED)
            if given.instances:
                real = partial(seen_through, given, self._names) if port == MAIN else partial(realized, given, False)
                geometry = self.context.cached(f"realized {port}", [given], real, self._names)
            self._geometries[port] = geometry
        return geometry

    def form(self, port: str) -> tuple[Any, ...]:
        """All that the rewritten code depends on."""
        geometry = self.geometry(port)
        if geometry is UNWIRED:
            return ()
        arrays, domains = geometry._arrays, geometry._domains
        attributes = [(x, arrays[x].dtype, arrays[x].ndim, domains[x]) for x in self._names if x in arrays]
        volumes = [(name, volume.dtype) for name, volume in geometry.volumes.items()]
        return self.has_faces(port), not geometry.count("point"), *geometry._extras.texts, *attributes, *volumes

    def has_faces(self, port: str) -> bool:
        return bool(self.geometry(port).count("corner"))

    def holder(self, port: str, name: str, wanted: str | None = None) -> Bundle | None:
        """The geometry, if it has this attribute; or one in which that has been worked out."""
        geometry = self.geometry(port)
        if name in geometry:
            return geometry
        if name == "points" and not geometry.count("point"):
            self.derived[id(_NO_POINTS)] = None, np.asarray
            return geometry.with_attribute(name, _NO_POINTS)
        if name != "normals" or not self.has_faces(port):
            return None
        domain = "face" if wanted == "face" else "point"
        normals, *source = self._kept(f"normals on {domain}", port, "points", partial(_late_normals, geometry, domain))
        self.derived[id(normals)] = source[0], source[1]
        return geometry.with_attribute(name, normals, domain)

    def attribute(self, port: str, name: str, domain: str | None = None) -> wp.array:
        """With no domain, as it is stored."""
        geometry = self.holder(port, name, domain)
        assert geometry is not None
        stored = geometry._arrays[name]
        if domain is None or domain == geometry._domains[name]:
            return stored
        make = partial(adapt, geometry, name, domain)
        array = self._kept(f"{name} on {domain}", port, stored, make, geometry._domains[name])
        self.derived[id(array)] = stored, partial(adapt_gradient, geometry, name, domain)
        return array

    def for_indices(self, port: str, name: str, domain: str, indexed: str) -> wp.array:
        """An attribute on `domain`. Another geometry's indices count only if they match that, and not the array."""
        if indexed == port:
            return self.attribute(port, name, domain)
        stored, length = self.attribute(port, name), domain_length(self.geometry(indexed), domain)
        is_twin = len(stored) != length == domain_length(self.geometry(port), domain)
        return self.attribute(port, name, domain) if is_twin else stored

    def padded(self, name: str, domain: str, dtype: Any) -> wp.array:
        """What an output starts as: the attribute, or else neutral values, with room for new elements."""
        length = int(self.starts[domain][-1]) if domain in self.starts else self.length(domain)
        if name in STRUCTURE:
            chains = next(each for each in self.topology().chains if name in (each.kind.counts, each.kind.indices))
            old = chains.counts if name == chains.kind.counts else chains.indices
        elif f"out.{name}" in self.own:
            old = self.own[f"out.{name}"]
        elif self.holder(MAIN, name) is not None:
            old = self.attribute(MAIN, name, domain)
        else:
            array = lengthened(name, frozen_array(wp.zeros(0, dtype, device="cpu")), length)
            self.derived[id(array)] = None, np.asarray
            return array
        if len(old) >= length:
            return old
        array = lengthened(name, old, length, self.next_id)
        self.derived[id(array)] = old, lambda weights: weights[: len(old)]
        return array

    def length(self, domain: str) -> int:
        return domain_length(self.geometry(), domain)

    def topology(self, port: str = MAIN) -> Topology:
        geometry = self.geometry(port)
        return self._kept("topology", port, None, partial(topology_of, geometry, f"inputs.{port}"))

    def points(self, port: str) -> wp.array:
        return vectors(self.geometry(port)._read_on(None), key=f"inputs.{port}")

    def grid(self, port: str) -> wp.HashGrid:
        return self._kept("grid", port, "points", lambda: fitted_grid(self.points(port), self.context.device))

    def tree(self, port: str) -> wp.Bvh:
        def make() -> wp.Bvh:
            points = self.points(port).to(self.context.device)
            return wp.Bvh(points, points)

        return self._kept("tree", port, "points", make)

    def triangles(self, port: str) -> Triangles:
        return self._kept("triangles", port, "points", partial(triangles_of, self.geometry(port), f"inputs.{port}"))

    def mesh(self, port: str) -> wp.Mesh | None:
        def make() -> wp.Mesh | None:
            # A recorded launch needs its mesh as it was, so that one is never refitted.
            queries = Queries() if self.is_recording else self.context.cached(f"queries of {port}", (), Queries)
            shape = self.geometry(port)
            shape = shape.without("velocities").with_attribute("points", self.points(port))
            mesh: wp.Mesh | None = queries.mesh(shape, next(_stamps), True, self.context.device)
            return mesh

        if mesh := self._kept("mesh", port, "points", make, self.is_recording):
            self.mesh_points[id(mesh)] = self.geometry(port)._arrays["points"]
        return mesh

    def volume(self, port: str, name: str) -> wp.Volume:
        volume, device = self.geometry(port).volumes[name], self.context.device
        if volume.device is device:
            return volume
        return self.context.cached(f"volume {name} of {port}", [volume], partial(copied_volume, volume, device))

    def voxels(self, name: str) -> wp.array:
        volume = self.geometry().volumes[name]
        return self.context.cached("voxels", [volume], lambda: frozen_array(volume.get_voxels().numpy(), wp.vec3i))

    def new_volume(self, name: str) -> wp.Volume:
        """What a Kernel node's volume output starts as."""
        source = self.values.get(name) or self.geometry().volumes.get(name)
        if not isinstance(source, wp.Volume):
            hint = "add a volume input of this name, or give the geometry a volume of it"
            raise GraphError("a volume output starts as a copy, and there is none", hint=hint, key=f"outputs.{name}")
        self.new_volumes[name] = copied_volume(source, self.context.device)
        return self.new_volumes[name]

    @property
    def next_id(self) -> int:
        """An emitter's count, below which ids may be those of the dead."""
        geometry = self.geometry()
        return int(geometry[NEXT_ID].numpy().max(initial=0)) if NEXT_ID in geometry else 0

    @property
    def is_recording(self) -> bool:
        return self.context._session.queue.recording is not None

    def _kept(self, what: str, port: str, source: Any, make: Callable[[], T], settings: object = None) -> T:
        """It is made again if the faces, the curves or `source` change. That is an array, or an attribute's name."""
        geometry = self.geometry(port)
        source = geometry._arrays.get(source) if isinstance(source, str) else source
        sources = [source, *map(geometry._arrays.get, STRUCTURE)]
        return self.context.cached(f"{what} of {port}", sources, make, (geometry.count("point"), settings))


def lengthened(name: str, values: wp.array, length: int, next_id: int = 0) -> wp.array:
    """An attribute with neutral values at its end. New ids are distinct."""
    alone, old = Bundle({name: values}), values.numpy()
    new = neutral(alone, name, length - len(values))
    if role_of(alone, name) == "id":
        new[:] = np.arange(len(new)) + max(old.max() + 1 if len(old) else 0, next_id)
    return frozen_array(np.concatenate([old, new]), values.dtype)


def copied_volume(volume: wp.Volume, device: wp.Device) -> wp.Volume:
    return wp.Volume(wp.clone(volume.array(), device), copy=False)


def _late_normals(geometry: Bundle, domain: str) -> tuple[Any, ...]:
    """With the points that they come from, and the way back to those for a gradient."""
    shape = Bundle({name: geometry._arrays[name] for name in (FACES.counts, FACES.indices) if name in geometry})
    shape = shape.with_attribute("points", points := vectors(geometry._read_on(None)))
    blank = np.zeros((topology_of(shape).sizes[domain], 3), np.float32)
    normals = deformed(shape.with_attribute("normals", blank, domain), points)._arrays["normals"]
    assert isinstance(normals, LateNormals)
    return normals, normals.points, normals.gradient_rule()
