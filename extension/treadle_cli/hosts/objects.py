"""A host's object as a bundle: out of shared memory, and into the graph's space."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import NoReturn

import treadle as wp
from treadle_blender.protocol import QUATERNION, TOPOLOGY, Array, Message, SharedMemory, glimpse, same_array
from treadle_cli.hosts.axes import RESTATED, SPATIAL, HostSpace, Placement, restated
from treadle_cli.hosts.kernels import transform_vectors
from treadle_cli.hosts.object_parts import ObjectParts
from treadle_ogn import Bundle, Engine
from treadle_ogn.hosting import Launcher, LazyArray, frozen_array
from treadle_ogn.toolkit import role_of, topology_of


class WithheldNormals(LazyArray):
    """Normals that the host has not worked out. Whatever reads them stops the evaluation, so that it can."""

    def __init__(self, count: int, want: Callable[[], None]) -> None:
        super().__init__((count,), wp.vec3, wp.get_device("cpu"))
        self._want = want

    def fetch(self) -> NoReturn:
        self._want()
        raise wp.Cancelled("the host has not sent its normals")


class _Arriving(LazyArray):
    """Vectors that the host is still writing. The graph gets as far as it can without them."""

    fetches_alone = True

    def __init__(self, values: Array, await_streams: Callable[[], None]) -> None:
        super().__init__((len(values),), wp.vec3, wp.get_device("cpu"))
        self._ready, self._await_streams = frozen_array(values), await_streams

    def fetch(self) -> wp.array:
        self._await_streams()
        return self._ready


class HostObject:
    """One bound object. What has not changed keeps its array, or its bundle, so that nodes need not rerun."""

    def __init__(self, await_streams: Callable[[], None], want_normals: Callable[[], None] | None) -> None:
        self._await_streams, self._want_normals = await_streams, want_normals
        self._is_resting = False
        """Its last streams looked like those before, so the next are worth waiting for and comparing."""
        self._streams: list[Array] = []
        self._glimpses: list[bytes] = []
        self._bundle = Bundle()
        self._local: dict[str, wp.array] = {}
        self._parts, self._of_parts = ObjectParts(), dict[str, wp.array]()
        self._domains: dict[str, str] = {}
        self._part_domains: dict[str, str] = {}
        self._changed: set[str] = set()
        self._described: Message = {}
        self._placement: Placement | None = None
        self._engine: Engine | None = None
        self._launchers: dict[str, Launcher] = {}
        """One for each attribute, whose memory it reuses: new memory costs more than the transform that fills it."""
        self._vertex_normals: weakref.WeakValueDictionary[int, wp.array] = weakref.WeakValueDictionary()

    def owns_normals(self, array: wp.array) -> bool:
        """Whether these are the mesh's vertex normals, at any frame, as the host gave them."""
        return self._vertex_normals.get(id(array)) is array

    def take(self, described: Message, memory: SharedMemory, size: int) -> list[wp.array]:
        """Take in a sample. Gives the arrays that still lie in shared memory."""
        entries, before, borrowed = described["attributes"], self._local, []
        if parts := {key: entry for key, entry in entries.items() if "/" in key}:
            entries = {name: entry for name, entry in entries.items() if name not in parts}
        self._part_domains = {key: entry["domain"] for key, entry in parts.items()}
        self._of_parts = {
            key: frozen_array(memory.view(entry, size).copy()) if "offset" in entry else self._of_parts[key]
            for key, entry in parts.items()
        }
        self._local = {name: before[name] for name, entry in entries.items() if "offset" not in entry}
        for name, entry in entries.items():
            if name in self._local:
                continue
            values = memory.view(entry, size)
            self._local[name] = (
                self._streamed(before.get(name), values) if entry["streamed"] else frozen_array(values.copy())
            )
            if self._local[name] is not before.get(name):
                self._changed.add(name)
                borrowed += [self._local[name]] if entry["streamed"] else []
        self._domains, self._described = {name: entry["domain"] for name, entry in entries.items()}, described
        return borrowed

    def look_at_streams(self) -> None:
        """Call it once the last sample's streams are written, and before the next sample is taken."""
        if self._streams:
            glimpses = [glimpse(values).tobytes() for values in self._streams]
            self._is_resting, self._glimpses, self._streams = glimpses == self._glimpses, glimpses, []

    def _streamed(self, before: wp.array | None, values: Array) -> wp.array:
        self._streams.append(values)
        if before is not None and self._is_resting:
            self._await_streams()
            if same_array(before.numpy(), values):
                return before
        return _Arriving(values, self._await_streams)

    def bundle(self, space: HostSpace, engine: Engine) -> Bundle:
        if engine is not self._engine:
            self._engine, self._launchers = engine, {}
        before, matrix = self._placement, self._described["matrix"]
        placement = before if before and before.given == (matrix, space) else Placement(matrix, space)
        changed, domains = self._changed | self._moved(before, placement), self._domains
        names = list(domains)
        if withheld := self._described["normals"] == "withheld" and self._want_normals:
            names, domains = [name for name in names if name != "normals"], domains | {"normals": "point"}
        if not withheld and type(self._bundle.get("normals")) is WithheldNormals:
            changed.add("normals")
        arrays = {
            name: self._placed(name, placement, engine) if name in changed else self._bundle[name] for name in names
        }
        if withheld:
            old, count = self._bundle.get("normals"), len(arrays["points"])
            fits = type(old) is WithheldNormals and len(old) == count
            arrays["normals"] = old if old is not None and fits else WithheldNormals(count, withheld)
        if self._described["normals"] and "normals" in arrays:
            self._vertex_normals[id(arrays["normals"])] = arrays["normals"]
        if arrays.keys() != self._bundle.keys() or any(each is not self._bundle[name] for name, each in arrays.items()):
            self._bundle = Bundle(arrays, domains)
        self._placement, self._changed = placement, set()
        if self._of_parts:
            return self._parts.joined_to(self._bundle, self._of_parts, self._part_domains, placement)
        return self._bundle

    def _moved(self, before: Placement | None, placement: Placement) -> set[str]:
        """The attributes that come out differently, though the host has not changed them."""
        moved = set()
        if before is None or before.linear != placement.linear:
            moved |= {name for name in SPATIAL if self._is_spatial(name)} | set(filter(self._is_restated, self._local))
        elif before.offset != placement.offset:
            moved |= {name for name, role in SPATIAL.items() if role == "point" and self._is_spatial(name)}
        mirrored = before is not None and before.mirrors
        if placement.mirrors != mirrored or (mirrored and "faceVertexCounts" in self._changed):
            moved |= {name for name, domain in self._domains.items() if domain == "corner"}
        return moved

    def _is_spatial(self, name: str) -> bool:
        return name in SPATIAL and name in self._local and self._local[name].dtype is wp.vec3

    def _is_restated(self, name: str) -> bool:
        if name in SPATIAL:  # It may still be arriving.
            return False
        values = self._local[name]
        return values.numpy().shape[1:] == QUATERNION or role_of(Bundle({name: values}), name) in RESTATED

    def _placed(self, name: str, placement: Placement, engine: Engine) -> wp.array:
        values = self._local[name]
        if self._domains[name] == "corner" and placement.mirrors:  # Or the surface would be inside out.
            mesh = Bundle({name: self._local[name] for name in ("points", *TOPOLOGY)})
            values = frozen_array(values.numpy()[topology_of(mesh).faces.reversal.numpy()])
        if self._is_restated(name):
            is_quaternion = values.numpy().shape[1:] == QUATERNION
            values = placement.orientations(values.numpy()) if is_quaternion else values
            rows = restated(Bundle({name: values}), name, placement.change)
            return values if rows is None else frozen_array(rows, values.dtype)
        if not self._is_spatial(name):
            return values
        if name not in self._launchers:
            self._launchers[name] = engine.launcher()
        with self._launchers[name] as launcher:
            placed = launcher.empty(len(values), wp.vec3)
            launcher.run(transform_vectors, len(values), values, *placement.arguments(name), placed)
            return frozen_array(placed)
