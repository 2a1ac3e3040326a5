"""One node of a scene on its way into the graph."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from treadle_nodes.omnigraph.building import Builder, wire
from treadle_nodes.omnigraph.scene import Feed, SceneNode, Source


class Translation:
    """Keeps track of which inputs were used, so that the others can be reported."""

    def __init__(self, builder: Builder, node: SceneNode) -> None:
        self.builder, self.node = builder, node
        self._unused = dict(node.inputs)

    def take(self, name: str, default: Any = None) -> Feed:
        """An input, with OmniGraph's default where the scene gives no value."""
        self._unused.pop(name, None)
        feed = self.node.inputs.get(name, Feed())
        return feed if feed.value is not None else replace(feed, value=default)

    def setting(self, name: str, default: Any = None) -> Any:
        """An input that decides how the node is converted, and so cannot follow a wire or time."""
        feed = self.take(name, default)
        if not feed.varies:
            return feed.value
        origin = next(self.upstream(name), None)
        value = origin.inputs.get("value", Feed()).value if origin and ".Constant" in origin.type else None
        value = feed.value if value is None else value
        self.note(f"{name} is fixed at {value!r}")
        return value

    def ignore(self, *names: str) -> None:
        """Inputs that change no result here."""
        for name in names:
            self._unused.pop(name, None)

    def unused(self) -> list[str]:
        return [name for name, feed in self._unused.items() if feed.varies or feed.value not in (None, "", [])]

    def upstream(self, *names: str) -> Iterator[SceneNode]:
        """The nodes behind the first of these inputs that has a wire, then behind theirs, and so on."""
        node, seen = self.node, {self.node.path}
        while sources := [source for name in names for source in node.inputs.get(name, Feed()).sources]:
            assert isinstance(sources[0], Source)
            if sources[0].node in seen or sources[0].node not in self.builder.scene.nodes:
                return
            seen.add(sources[0].node)
            yield (node := self.builder.scene.nodes[sources[0].node])

    def add(self, type: str, suffix: str = "", /, **inputs: Any) -> str:
        return self.builder.add(self.node, type, suffix, **inputs)

    def calculate(self, operation: str, *operands: Any) -> Feed:
        return self.builder.calculate(self.node, operation, *operands)

    def note(self, text: str) -> None:
        self.builder.note(self.node, text)

    def provide(self, **outputs: Feed) -> None:
        for port, feed in outputs.items():
            self.builder.provide(self.node, port, feed)

    def provide_own(self, *ports: str, **renamed: str) -> None:
        """These outputs are those of the node's counterpart."""
        for port, ours in ({port: port for port in ports} | renamed).items():
            self.builder.provide(self.node, port, wire(self.node.name, ours))

    def pass_execution(self) -> None:
        """For a counterpart with no execution ports: what this node drove is driven by what drove it."""
        self.provide(execOut=Feed(sources=self.take("execIn").sources))
