"""The graph that an import builds. What does not fit is noted, and spoils nothing else."""

from __future__ import annotations

import itertools
import json
import os
import re
import tomllib
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from treadle_nodes.omnigraph.scene import Feed, Scene, SceneNode, Source
from treadle_ogn import Graph, GraphError

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "multiply": np.multiply,
    "divide": np.divide,
    "subtract": np.subtract,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "sqrt": np.sqrt,
    "normalize": lambda a: a / (np.linalg.norm(a) or 1.0),
}
_HELPER_STEP = (40.0, 260.0)
_EXTRA_WIRE = "#"


def identifier(name: str, taken: Container[str] = ()) -> str:
    """The nearest thing to `name` that can name a node or a port, and is free."""
    name = re.sub(r"\W", "_", name)
    name = name if name.isidentifier() else "_" + name.encode("ascii", "ignore").decode()
    choices = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(choice for choice in choices if choice not in taken)


class Builder:
    """Nodes are added at once; their inputs are fed at the end, when every source exists."""

    def __init__(self, scene: Scene, path: Path) -> None:
        self.scene, self.path = scene, path
        self.graph = Graph.from_text("format = 2", path=path)
        self.notes = list(scene.notes)
        self.placeholders: dict[str, str] = {}
        self._feeds: list[tuple[str, Feed]] = []
        self._outputs: dict[Source, Feed] = {}
        self._helpers: dict[str, int] = {}
        self._kept_keyframes: dict[str, dict[str, Any]] = {}
        # Every node has its own name before a namesake in another graph, or a helper, takes one.
        self._taken = {node.name for node in scene.nodes.values()}
        first = {node.name: node for node in reversed(scene.nodes.values())}
        for node in scene.nodes.values():
            if first[node.name] is not node or not node.name.isidentifier():
                node.name = self._claim(f"{node.path.split('/')[-2]}_{node.name}")
                self.note(node, f"this is {node.path}, whose own name was taken")

    def note(self, node: SceneNode, text: str) -> None:
        self.notes.append(f"{node.name}: {text}.")

    def relative(self, file: str | Path) -> str:
        """A path as the graph stores it."""
        with suppress(ValueError):  # On another Windows drive.
            if os.path.isabs(file):
                real = Path(file).parent.resolve() / Path(file).name
                return Path(os.path.relpath(real, self.path.parent.resolve())).as_posix()
        return str(file)

    def add(self, node: SceneNode, type: str, suffix: str = "", /, **inputs: Any) -> str:
        """Add the node's counterpart or, with a suffix, a helper near it. An input is a `Feed` or a plain value."""
        name, position = node.name, node.position
        if suffix:
            name = self._claim(f"{node.name}_{suffix}")
            count = self._helpers[node.path] = self._helpers.get(node.path, 0) + 1
            position = position and (position[0] + count * _HELPER_STEP[0], position[1] + count * _HELPER_STEP[1])
        self.graph.add(type, name, position=position)
        if "convert" in self.graph.node(name).inputs:  # Its kernels and settings are in the stage's own units.
            self.graph.set(f"{name}.convert", False)
        self.feed(name, inputs)
        return name

    def add_placeholder(self, node: SceneNode) -> None:
        table = {"type": node.type} | ({"position": node.position} if node.position else {})
        self.graph.paste(_toml({"format": 1, "nodes": {node.name: table}}))
        self.placeholders[node.name] = node.type

    def feed(self, name: str, inputs: Mapping[str, Any]) -> None:
        for port, feed in inputs.items():
            self._feeds.append((f"{name}.{port}", feed if isinstance(feed, Feed) else Feed(feed)))

    def provide(self, node: SceneNode, port: str, feed: Feed, side: str = "outputs") -> None:
        """Say what stands for a port of the scene's node, for those that are connected to it."""
        self._outputs[Source(node.path, side, port)] = feed

    def calculate(self, node: SceneNode, operation: str, *operands: Any) -> Feed:
        """The result now if every operand is a plain value, or else that of a Math node."""
        feeds = [each if isinstance(each, Feed) else Feed(each) for each in operands]
        if not any(feed.varies for feed in feeds):
            with np.errstate(all="ignore"), suppress(TypeError, ValueError):
                return Feed(np.asarray(_OPERATIONS[operation](*(np.array(f.value, float) for f in feeds))).tolist())
        for index, feed in enumerate(feeds):
            if feed.keyframes and not feed.sources:  # Only a typed port takes keyframes.
                constant = self.add(node, "treadle.Constant", "keys", type=str(feed.type), value=feed)
                feeds[index] = wire(constant, "value")
        named = dict(zip("ab", feeds, strict=False))
        return wire(self.add(node, "treadle.Math", operation, operation=operation, **named), "result")

    def finish(self) -> Graph:
        feeds = [(address, self._resolved(address, feed)) for address, feed in self._feeds]
        for address, feed in feeds:  # A value can decide a port's type, so wires come after.
            self._store(address, feed)
        for address, feed in feeds:
            self._connect(address, [source for source in feed.sources if isinstance(source, str)])
        # A placeholder's keyframes, and several wires into one of its inputs, exist only in a graph's text.
        document = tomllib.loads(self.graph.to_text())
        for name in self.placeholders:
            table = document["nodes"][name]
            wires: dict[str, list[str]] = {}
            for port, source in table.get("wires", {}).items():
                wires.setdefault(port.partition(_EXTRA_WIRE)[0], []).append(source)
            table["wires"] = wires
            if name in self._kept_keyframes:
                table["keyframes"] = self._kept_keyframes[name]
        graph = Graph.from_text(_toml(document), path=self.path)
        graph.modified = True
        return graph

    @contextmanager
    def noting(self, what: str) -> Iterator[None]:
        try:
            yield
        except GraphError as error:
            self.notes.append(f"{what}: {error.message}.")

    def _claim(self, wanted: str) -> str:
        self._taken.add(name := identifier(wanted, self._taken))
        return name

    def _resolved(self, address: str, feed: Feed) -> Feed:
        """With its sources followed, through nodes that only pass them on, to outputs of the new graph."""
        ends: list[str] = []
        seen, waiting = set(), list(feed.sources)
        while waiting:
            if (source := waiting.pop(0)) in seen:
                continue
            seen.add(source)
            if isinstance(source, str):
                ends.append(source)
            elif (further := self._behind(source)) is None:
                self.notes.append(f"{address}: its wire is dropped: nothing stands for {source.node}.{source.port}.")
            else:
                waiting[:0] = further.sources
                if further.value is not None:
                    feed = replace(feed, value=further.value, keyframes=further.keyframes)
        return replace(feed, sources=tuple(ends))

    def _behind(self, source: Source) -> Feed | None:
        if source in self._outputs or not (node := self.scene.nodes.get(source.node)):
            return self._outputs.get(source)
        if node.name in self.placeholders:
            is_passed_on = source.side == "inputs" and node.inputs.get(source.port, Feed()).sources
            if not is_passed_on:
                return wire(node.name, identifier(source.port))
        return node.inputs.get(source.port) if source.side == "inputs" else None

    def _store(self, address: str, feed: Feed) -> None:
        name, _, port = address.partition(".")
        known = self.graph.node(name).inputs.get(port)
        if known and known.type.kind == "execution":
            return
        if feed.value is not None:
            with self.noting(f"{address}: its value is dropped"):
                self.graph.set(address, feed.value)
        if feed.keyframes and name in self.placeholders:
            self._kept_keyframes.setdefault(name, {})[port] = feed.keyframes
        elif feed.keyframes:
            blend = "linear" if known and known.type.kind == "real" else "step"  # as USD does
            with self.noting(f"{address}: only its first time sample is kept"):
                self.graph.set_keyframes(address, [(*key, blend) for key in feed.keyframes])

    def _connect(self, address: str, sources: list[str]) -> None:
        name, _, port = address.partition(".")
        known = self.graph.node(name).inputs.get(port)
        for index, source in enumerate(sources):
            with self.noting(f"{address}: its wire from {source} is dropped"):
                if index and name in self.placeholders:
                    self.graph.connect(source, f"{address}{_EXTRA_WIRE}{index}")
                elif index and not (known and known.type.kind == "execution"):
                    raise GraphError("only an execution input takes several wires")
                else:
                    self.graph.connect(source, address)


def wire(node: str, output: str) -> Feed:
    """What an output of the new graph gives."""
    return Feed(sources=(f"{node}.{output}",))


def _toml(document: Mapping[str, Any]) -> str:
    return "".join(f"{key} = {_inline(value)}\n" for key, value in document.items())


def _inline(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_inline(key)} = {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
