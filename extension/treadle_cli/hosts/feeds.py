"""Feeding an engine from a host's scene, which is asked for each frame as the graph comes to need it."""

from __future__ import annotations

import queue
from functools import partial
from typing import Any

import numpy as np

from treadle import Cancelled, get_device, vec3
from treadle_blender.protocol import Array, Message, Pipe, SharedMemory, same_array
from treadle_cli.hosts.interface import value_for_graph
from treadle_cli.hosts.spaces import into_graph, is_spatial, place
from treadle_ogn import Bundle, Engine, Port, exposed
from treadle_ogn.buffers import BufferPool


class Feeds:
    """The thread that reads the pipe puts each `sample` in `samples`, and None once the host has gone."""

    def __init__(self, pipe: Pipe, memory: SharedMemory) -> None:
        self.samples: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._pipe, self._memory = pipe, memory
        self._engine: Engine | None = None
        self._supplied: dict[str, Any] = {}
        self._objects: dict[str, _HostObject] = {}
        self._values: dict[str, Any] = {}
        self._frame: int | None = None
        self._up = "Y"

    def apply(self, engine: Engine, request: Message) -> None:
        """Supply what a request names. Only an input whose value or revision is new outdates anything."""
        if engine is not self._engine:
            self._engine, self._supplied = engine, {}
        ports, self._up = exposed(engine.graph), request["up"]
        given = {name: ("fixed", value) for name, value in request["values"].items()}
        given |= {name: ("sampled", revision) for name, revision in request["sampled"].items()}
        for name in self._supplied.keys() - (given.keys() & ports.keys()):
            engine.supply(name, None)
            del self._supplied[name]
        for name in given.keys() & ports.keys():
            (how, value), port = given[name], ports[name]
            if self._supplied.get(name) != (signature := (how, value, self._up, str(port.type))):
                fixed = how == "fixed"
                engine.supply(name, value_for_graph(port, value, self._up) if fixed else partial(self._at, port))
                self._supplied[name], self._frame = signature, None

    def _at(self, port: Port, frame: int) -> Any:
        if frame != self._frame:
            self._fetch(frame)
        if port.name in self._objects:
            return self._objects[port.name].bundle
        value = self._values.get(port.name)
        return None if value is None else value_for_graph(port, value, self._up)

    def _fetch(self, frame: int) -> None:
        self._frame = None
        self._pipe.send("need", frame=frame)
        if (sample := self.samples.get()) is None:
            self.samples.put(None)
            raise Cancelled("the host has gone")
        self._objects = {name: self._objects.get(name) or _HostObject() for name in sample["objects"]}
        # What the host will not send again is copied out before any kernel runs, since a kernel may be cancelled.
        for name, described in sample["objects"].items():
            self._objects[name].take(described["attributes"], self._memory, sample["size"])
        for name, described in sample["objects"].items():
            self._objects[name].place(into_graph(self._up) @ described["matrix"])
        self._values, self._frame = sample["values"], frame


class _HostObject:
    """One bound object. What has not changed keeps its array, or its bundle, so that nodes need not rerun."""

    def __init__(self) -> None:
        self.bundle = Bundle()
        self._local: dict[str, Array] = {}
        self._domains: dict[str, str] = {}
        self._changed: set[str] = set()
        self._matrix: Array = np.eye(4)
        self._buffers = BufferPool()  # Fresh memory costs more in page faults than the transform that fills it.

    def take(self, entries: Message, memory: SharedMemory, size: int) -> None:
        fresh = {name: memory.view(entry, size) for name, entry in entries.items() if "offset" in entry}
        fresh = {name: values if entries[name]["streamed"] else values.copy() for name, values in fresh.items()}
        self._local = {name: fresh[name] if name in fresh else self._local[name] for name in entries}
        self._domains = {name: entry["domain"] for name, entry in entries.items()}
        self._changed |= fresh.keys()

    def place(self, matrix: Array) -> None:
        changed, local = set(self._changed), self._local
        if not np.array_equal(matrix[:3, :3], self._matrix[:3, :3]):
            changed |= {name for name, values in local.items() if is_spatial(name, values)}
        elif not np.array_equal(matrix, self._matrix):
            changed.add("points")
        mirrored = _mirrors(matrix)
        if mirrored != _mirrors(self._matrix) or (mirrored and "faceVertexCounts" in changed):
            changed |= {name for name, domain in self._domains.items() if domain == "corner"}
        self._buffers.begin_run()
        arrays = {name: self._placed(name, matrix) if name in changed else self.bundle[name] for name in local}
        if local.keys() != self.bundle.keys() or any(array is not self.bundle[name] for name, array in arrays.items()):
            self.bundle = Bundle(arrays, self._domains)
        self._buffers.end_run()
        self._matrix, self._changed = matrix, set()

    def _placed(self, name: str, matrix: Array) -> Any:
        values = self._local[name]
        if self._domains[name] == "corner" and _mirrors(matrix):  # Or the surface would be inside out.
            counts = self._local["faceVertexCounts"]
            ends = np.cumsum(counts)
            values = values[np.repeat(2 * ends - counts - 1, counts) - np.arange(len(values))]
        if not is_spatial(name, values):
            return values
        buffer = self._buffers.take((len(values),), vec3, get_device("cpu"))
        place(name, values, matrix, buffer.writable)
        held = name in self.bundle and self.bundle.domain(name) == self._domains[name]
        still = held and same_array(self.bundle[name].numpy(), buffer.frozen.numpy())
        return self.bundle[name] if still else buffer.frozen


def _mirrors(matrix: Array) -> bool:
    return bool(np.linalg.det(matrix[:3, :3]) < 0)
