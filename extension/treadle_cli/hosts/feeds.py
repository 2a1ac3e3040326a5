"""Feeding an engine from a host's scene, which is asked for each frame as the graph comes to need it."""

from __future__ import annotations

import queue
import weakref
from collections.abc import Mapping
from functools import partial
from typing import Any

import treadle as wp
from treadle_blender.protocol import Message, Pipe, SharedMemory
from treadle_cli.hosts.axes import HostSpace
from treadle_cli.hosts.interface import value_for_graph
from treadle_cli.hosts.objects import HostObject
from treadle_ogn import Engine, Port
from treadle_ogn.hosting import frozen_array, original_normals


class Feeds:
    """The thread that reads the pipe puts each `sample` and `filled` in `samples`, and None once the host has gone."""

    def __init__(self, pipe: Pipe, memory: SharedMemory, *, reports_wants: bool) -> None:
        self.samples: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self.fetched: set[int] = set()
        """The frames whose samples this request has used."""
        self.wanted_normals: set[str] = set()
        """The inputs whose withheld normals it has tried to read."""
        self._pipe, self._memory, self._reports_wants = pipe, memory, reports_wants
        self._coming: int | None = None
        self._is_filling = False
        self._borrowed: list[weakref.ref[wp.array]] = []
        self._expiring: list[weakref.ref[wp.array]] = []
        self._engine: Engine | None = None
        self._supplied: dict[str, Any] = {}
        self._objects: dict[str, HostObject] = {}
        self._values: dict[str, Any] = {}
        self._frame: int | None = None
        self._space = HostSpace("Y")

    def apply(self, engine: Engine, ports: Mapping[str, Port], request: Message) -> None:
        """Supply the exposed `ports` that a request names. Only a new value or revision outdates anything."""
        if engine is not self._engine:
            self._engine, self._supplied = engine, {}
        self._space = HostSpace.of(request)
        given = {name: ("fixed", value) for name, value in request["values"].items()}
        given |= {name: ("sampled", revision) for name, revision in request["sampled"].items()}
        for name in self._supplied.keys() - (given.keys() & ports.keys()):
            engine.supply(name, None)
            del self._supplied[name]
        for name in given.keys() & ports.keys():
            (how, value), port = given[name], ports[name]
            if self._supplied.get(name) != (signature := (how, value, self._space, str(port.type))):
                fixed = how == "fixed"
                engine.supply(name, value_for_graph(port, value, self._space) if fixed else partial(self._at, port))
                self._supplied[name], self._frame = signature, None

    def expect(self, frame: int | None) -> None:
        """Begin a request, with the frame whose sample the host sends unasked, if it does."""
        self._coming = frame
        self.fetched.clear()
        self.wanted_normals.clear()

    def finish(self) -> None:
        """End a request. The host may then send a sample at any moment."""
        if self._coming is not None:
            self._receive()
        self._give_back()

    def look_at_streams(self) -> None:
        """Work that can be done after `finish`, while the host is busy with the answer."""
        for each in self._objects.values():
            each.look_at_streams()

    def owns_normals(self, array: wp.array) -> bool:
        """Whether these are a host's own normals, or unread ones that only follow its mesh as the graph moves it."""
        return any(each.owns_normals(original_normals(array)) for each in self._objects.values())

    def _at(self, port: Port, frame: int) -> Any:
        assert self._engine
        if frame != self._frame:
            self._fetch(frame)
        if port.name in self._objects:
            return self._objects[port.name].bundle(self._space, self._engine)
        value = self._values.get(port.name)
        return None if value is None else value_for_graph(port, value, self._space)

    def _fetch(self, frame: int) -> None:
        if (coming := self._coming) is not None:
            self._receive()
        if coming != frame:
            self._give_back()
            self._pipe.send("need", frame=frame)
            self._receive()
        self._frame = frame
        self.fetched.add(frame)

    def _receive(self) -> None:
        self._frame = self._coming = None
        self.look_at_streams()
        sample = self._next_message()
        self._is_filling = sample["filling"]
        self._objects = {name: self._objects.get(name) or self._new_object(name) for name in sample["objects"]}
        self._expiring += self._borrowed
        self._borrowed = [
            weakref.ref(array)
            for name, described in sample["objects"].items()
            for array in self._objects[name].take(described, self._memory, sample["size"])
        ]
        self._values = sample["values"]

    def _next_message(self) -> Message:
        if (message := self.samples.get()) is None:
            self.samples.put(None)
            raise wp.Cancelled("the host has gone")
        return message

    def _await_streams(self) -> None:
        if self._is_filling:
            self._next_message()
            self._is_filling = False

    def _new_object(self, name: str) -> HostObject:
        return HostObject(self._await_streams, partial(self.wanted_normals.add, name) if self._reports_wants else None)

    def _give_back(self) -> None:
        """The next sample may overwrite all but the last, so whatever still refers to an older one gets a copy."""
        self._await_streams()
        while self._expiring:
            if (array := self._expiring[-1]()) is not None:
                array.__dict__ = dict(vars(frozen_array(array.numpy().copy())))
            self._expiring.pop()
