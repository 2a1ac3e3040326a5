"""A node's inputs as a kernel takes them."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

import treadle as wp
from treadle import hosting
from treadle_ogn.base.errors import GraphError, suggest
from treadle_ogn.definitions.node_types import Port
from treadle_ogn.geometry.arrays import frozen_array
from treadle_ogn.geometry.strings import token_id
from treadle_ogn.values.wire_values import UNWIRED


def refuse_volume_stores(kernel: wp.Kernel, types: tuple[Any, ...]) -> None:
    """A kernel reaches a volume by its id, so nothing else keeps it from changing one that a wire brought."""
    if store := hosting.find_indirect_store(kernel, types):
        hint = "it is another node's result; write the values to an array instead"
        raise wp.CompileError("an input volume is read-only", store.site and store.site.span, hint)


class KernelInputs:
    """The struct `Inputs` of some ports."""

    def __init__(self, ports: Mapping[str, Port]) -> None:
        self.ports = ports
        self.ranks = tuple(
            (sys.intern(name), port.ndim or 1 if port.type.is_array else 0) for name, port in ports.items()
        )
        """Each port's name and number of dimensions, which is 0 for a single value."""
        members = {name: _member(ports[name], rank) for name, rank in self.ranks}
        self.struct = hosting.make_struct("Inputs", members, read_only=True)
        self._converted: dict[str, tuple[Any, Any]] = {}

    def filled(self, values: Mapping[str, Any], device: wp.Device) -> Any:
        members = [
            self.array(name, values[name], UNWIRED, device) if rank else self.single(name, values[name])
            for name, rank in self.ranks
        ]
        return self.struct(*members)

    def array(self, name: str, value: Any, geometry: Any, device: wp.Device) -> wp.array:
        port = self.ports[name]
        if port.type.base == "token" and not isinstance(value, wp.array):
            value = frozen_array(np.array(list(map(token_id, value)), np.uint64))
        return _checked_array(value, port, geometry).to(device)

    def single(self, name: str, value: Any) -> Any:
        if (known := self._converted.get(name)) and known[0] is value:
            return known[1]
        port_type = self.ports[name].type
        if port_type._has_id:
            return 0 if value is None else value.id
        converted = hosting.coerce(token_id(value) if port_type.base == "token" else value, port_type.dtype)
        self._converted[name] = value, converted
        return converted


def _member(port: Port, rank: int) -> Any:
    return hosting.ArrayType(port.type.dtype, rank) if rank else port.type.dtype or wp.uint64


def _checked_array(array: wp.array, port: Port, geometry: Any) -> wp.array:
    key, ndim = f"inputs.{port.name}", port.ndim or 1
    if not array.size and not port.optional:
        if geometry is UNWIRED or port.name in geometry:
            raise GraphError("this array is empty", hint="wire it, or give the port optional = true", key=key)
        message = f"this array is empty, and the geometry has no attribute '{port.name}'"
        raise GraphError(message, hint=suggest(port.name, geometry), key=key)
    if array.ndim == ndim:
        return array
    if not array.size:
        return wp.zeros((0,) * ndim, dtype=port.type.dtype, device="cpu")
    message = f"the port takes a {ndim}-D array, but this one has shape {array.shape}"
    raise GraphError(message, hint=f"give the port ndim = {array.ndim}", key=key)
