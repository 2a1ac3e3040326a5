"""Where a node runs, and how a Python node's inputs reach it there."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import treadle as wp
from treadle_ogn.definitions.launch_settings import DEVICE
from treadle_ogn.definitions.node_types import NodeType
from treadle_ogn.geometry.bundle import Bundle


def memory_type(node_type: NodeType) -> str:
    """A Python node runs on the `cpu`, on the engine's device (`cuda`), or leaves arrays wherever they are (`any`)."""
    if DEVICE in node_type.inputs:
        return "cuda"
    declared = node_type.raw.get("memoryType", node_type.metadata.get("memoryType"))
    return declared if declared in ("cpu", "cuda", "any") else "any" if node_type.role else "cpu"


class InputsOn(SimpleNamespace):
    """Inputs whose arrays cross to a device only if they are read. `vars` gives them as the wires carry them."""

    __slots__ = ("__device",)

    def __init__(self, device: wp.Device, values: dict[str, Any]) -> None:
        super().__init__(**values)
        self.__device = device

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if isinstance(value, wp.array):
            return value.to(self.__device)
        return value._read_on(self.__device) if isinstance(value, Bundle) and value else value
