"""The inputs by which a node type that is one kernel may steer its launch. docs/writing-nodes.md lists them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from treadle_ogn.base.errors import GraphError, brief, suggest
from treadle_ogn.definitions.node_types import Port
from treadle_ogn.geometry.domains import check_domain

DIMENSIONS = ("dim1", "dim2", "dim3", "dim4")
SHAPING = ("dimSource", "dimCount", "blockDim", *DIMENSIONS)
DEVICE = "device"
_NAMES = frozenset({"geometry", DEVICE, *SHAPING})
MOST_BLOCK_THREADS = 1024
OVER = {"point": "point", "face": "face", "corner": "corner", "curve": "curve", "voxel": "voxel", "once": "whole"}
"""What code may run over, each with its domain."""

Ports = Mapping[str, Port]
Dim = int | tuple[int, ...] | str
"""The sizes of a launch, or the domain that gives its one size."""


def is_setting(port: Port) -> bool:
    """Whether a port is for the node itself, so that its kernel does not see it."""
    if port.name in _NAMES:
        return True
    return port.type.base in ("execution", "string", "path") or bool(port.metadata.get("setting"))


def default_settings(inputs: Ports) -> dict[str, Any]:
    """What stands in for the settings that a type does not declare."""
    arrays = [name for name, port in inputs.items() if port.type.is_array]
    source = arrays[0] if arrays and "dim1" not in inputs else "explicit"
    return {"dimSource": source, "dimCount": sum(name in inputs for name in DIMENSIONS)}


class LaunchShape(NamedTuple):
    """Explicit sizes, or the name of the array input whose length is the size."""

    sizes: tuple[int, ...] = (1,)
    over: str | None = None
    block_dim: int = 0
    domain: str | None = None
    """If set, there is a thread for each of the geometry's elements on it."""


def domain_to_follow(inputs: Ports, values: Mapping[str, Any]) -> str | None:
    """The key in OVER that the settings choose, if any. An input of that name comes first."""
    source = values.get("dimSource", "")
    return source if source in OVER and not (source in inputs and inputs[source].type.is_array) else None


def read_shape(inputs: Ports, values: Mapping[str, Any], dim: Dim | None = None) -> LaunchShape:
    """`dim` takes the place of the settings that give the sizes."""
    values = default_settings(inputs) | {name: values[name] for name in SHAPING if name in values}
    if not 0 <= (block_dim := values.get("blockDim", 0)) <= MOST_BLOCK_THREADS:
        raise GraphError(f"a block has 1 to {MOST_BLOCK_THREADS} threads, not {block_dim}", key="inputs.blockDim")
    if isinstance(dim, str):
        return LaunchShape(block_dim=block_dim, domain=check_domain(dim))
    if dim is not None:
        return LaunchShape(dim if isinstance(dim, tuple) else (dim,), None, block_dim)
    if (source := values["dimSource"]) != "explicit":
        arrays = [name for name, port in inputs.items() if port.type.is_array and not is_setting(port)]
        if source not in arrays:
            hint = suggest(source, ["explicit", *arrays])
            raise GraphError(f"{brief(source)} is not an array input", hint=hint, key="inputs.dimSource")
        return LaunchShape(over=source, block_dim=block_dim)
    sizes = tuple(max(values.get(name, 1), 0) for name in DIMENSIONS[: max(values["dimCount"], 0)]) or (1,)
    if block_dim and len(sizes) > 3:
        raise GraphError("a tiled launch has three dimensions at most", key="inputs.dimCount")
    return LaunchShape(sizes, None, block_dim)


def rank_may_change(driven: set[str]) -> bool:
    """`driven` has the inputs with wires or keyframes."""
    return not driven.isdisjoint(("dimCount", "dimSource"))
