"""A kernel's single-value outputs on a GPU, which ride on the frame's one wait unless a node needs them sooner."""

from __future__ import annotations

from typing import Any

import treadle as wp
from treadle.hosting import read_later
from treadle_ogn.definitions.node_types import Port
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.geometry.normals import LateNormals
from treadle_ogn.launching.gpu_work import LateFault
from treadle_ogn.launching.plans import Promise
from treadle_ogn.values.wire_values import element_value, from_node


class Readback:
    """Stands for a value until the engine has waited. One that is read sooner adds its port to `needed_early`."""

    def __init__(self, array: wp.array, port: Port, needed_early: set[str]) -> None:
        self._port, self._needed_early, self._fetch = port, needed_early, read_later(array)

    def value(self) -> Any:
        return from_node(element_value(self._fetch()[0]), self._port)

    def value_now(self) -> Any:
        """The node's later runs then read it at once, so that an unchanged number reruns nothing downstream."""
        self._needed_early.add(self._port.name)
        try:
            return self.value()
        except wp.KernelError:
            raise LateFault from None


class LateOutputs:
    """A node's outputs, in which a launch may leave a `Readback`. The node itself never sees one."""

    def __getattribute__(self, name: str) -> Any:
        value = object.__getattribute__(self, name)
        return value.value_now() if type(value) is Readback else value


def in_memory(value: Any) -> Any:
    """A wire's value, with nothing in it still to come."""
    if type(value) is Readback:
        return value.value_now()
    for each in value._arrays.values() if type(value) is Bundle else (value,):
        needed = each.points if type(each) is LateNormals else each
        if type(needed) is Promise:
            needed.load()
    return value
