"""Running a kernel node again when nothing has changed but the values on its wires.

It repeats the node's last launch with new numbers and addresses, which costs a fraction of working the launch out.
At anything unexpected it gives up, and the node runs in the ordinary way, which also reports any error.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import treadle as wp
from treadle.memory.devices import CPU
from treadle.runtime.prepared import PreparedLaunch
from treadle.types.structs import coerce
from treadle_ogn.base.errors import GraphError
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.launching.buffers import start_output
from treadle_ogn.values.wire_values import conform, element_value

if TYPE_CHECKING:
    from treadle_ogn.engine.step import Step
    from treadle_ogn.launching.kernel_launch import KernelLauncher

_LARGEST_FLOAT = 3e38


class Relaunching:
    """A relaunch is prepared once, at the second run in a row that has the same layout."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._layout: object = None
        self._runs = 0

    def note_run(self, step: Step, launcher: KernelLauncher, inputs: dict[str, Any]) -> Relaunch | None:
        self._runs = self._runs + 1 if launcher.layout is self._layout else 1
        self._layout = launcher.layout
        if self._runs == 2 and (kernel := launcher.repeatable_kernel) and _may_relaunch(step, launcher):
            relaunch = Relaunch(step, launcher, kernel, inputs)
            return relaunch if relaunch.is_usable else None
        return None


def _may_relaunch(step: Step, launcher: KernelLauncher) -> bool:
    """Whether all that can change, short of an edit, goes straight into the kernel."""
    node, ports = step.node, launcher.input_ports
    changing = {*node.wires, *node.keyframes}
    types = [port.type for port in (*ports.values(), *launcher.output_ports)]
    plain = not any(each.base == "token" or each._has_id for each in types)
    return plain and changing <= {"geometry", *ports} and changing.isdisjoint(launcher.steering)


class Relaunch:
    """It keeps tuples in slots: in a large graph, much of a node's time goes in fetching its objects from memory."""

    __slots__ = ("_absent", "_arrays", "_fields", "_geometry", "_launch", "_numbers", "_passes_geometry", "_pool",
                 "_read_arrays", "_results", "_writes", "is_usable", "links", "singles")  # fmt: skip

    def __init__(self, step: Step, launcher: KernelLauncher, kernel: wp.Kernel, inputs: dict[str, Any]) -> None:
        layout, ports, pool = launcher.layout, launcher.input_ports, step.context._buffers
        self.links, self._pool = step.links or (), pool
        given = launcher.input_type(**launcher.members(inputs, CPU))
        prepared = PreparedLaunch(kernel, layout.dim, [given, layout.output_type(*(b.writable for b in pool._taken))])
        self.is_usable, self._launch = prepared.is_plain, prepared.code.repeater(prepared.shape)
        fields, (reads, writes) = prepared.fields, prepared.places
        arrays: list[Any] = list(prepared.arrays)
        wires = {link.input: link for link in self.links}
        self._geometry = wires.get("geometry")
        geometry = inputs["geometry"] if self._geometry else Bundle()
        open_names = [port.name for port in step._open_ports]
        attributes = [name for name in open_names if name in geometry]
        self.is_usable &= all(ports[name].type.is_array for name in attributes)
        self._absent = tuple(name for name in open_names if name not in geometry)
        read_arrays, numbers, written = [], [], []
        for name in [*(ports.keys() & {*wires, *step.node.keyframes}), *attributes]:
            (field, slot, flatten), kind = reads[name], ports[name].type
            source, output = wires[name][1:] if name in wires else (None, sys.intern(name))
            if kind.is_array:
                array = arrays[slot]
                self.is_usable &= array is inputs[name] and (name in wires or name in attributes)
                read_arrays.append((source, output, field, slot, array._array_type_, array._fields[1:]))
                fields[field] = arrays[slot] = None  # Holding it would keep its buffer from reuse.
            else:
                is_real = kind.dtype is wp.float32 or kind.dtype is wp.float64
                numbers.append((source, output, field, is_real, kind, flatten))
        self._passes_geometry = bool(self._geometry) and "geometry" in step.values
        self._results = {sys.intern(name): value for name, value in step.values.items()}
        for name, port, _, _, start in layout.writes:
            field, slot, _ = writes[name]
            fields[field] = arrays[slot] = self._results[name] = None
            original = reads[name].array if start == "copy" else None
            is_attribute = self._passes_geometry and port.type.is_array
            written.append((sys.intern(name), field, slot, start != "unset", original, is_attribute, port.domain))
        if self._passes_geometry:
            self._results["geometry"] = None
        self.singles = tuple(name for name, port, *_ in layout.writes if not port.type.is_array)
        self._fields, self._arrays = tuple(fields), tuple(arrays)
        self._read_arrays, self._numbers, self._writes = tuple(read_arrays), tuple(numbers), tuple(written)

    def run(self, step: Step) -> dict[str, Any] | None:
        """The node's outputs, or None if it gave up. The step must have let go of its last ones."""
        fields, arrays = list(self._fields), list(self._arrays)
        geometry: Any = None
        if self._geometry:
            geometry = self._geometry.source.values.get(self._geometry.output)
            if type(geometry) is not Bundle or (self._absent and not geometry._arrays.keys().isdisjoint(self._absent)):
                return None
        for source, name, field, slot, array_type, layout in self._read_arrays:
            array = (source.values if source else geometry._arrays).get(name)
            if type(array) is not wp.array or array._array_type_ is not array_type or array.device is not CPU:
                return None
            if array._fields[1:] != layout:
                return None
            fields[field], arrays[slot] = array._address, array
        results = self._results.copy()
        try:
            for source, name, field, is_real, kind, flatten in self._numbers:
                value = (source.values if source else step._animated).get(name)
                if is_real and type(value) is float and -_LARGEST_FLOAT < value < _LARGEST_FLOAT:
                    fields[field] = value
                else:
                    scalars: list[Any] = []
                    flatten(coerce(conform(value, kind), kind.dtype), scalars, [])
                    fields[field : field + len(scalars)] = scalars
            buffers = self._pool.retake()
            for at, (name, field, slot, is_filled, original, is_attribute, domain) in enumerate(self._writes):
                buffer = buffers[at]
                array = arrays[slot] = buffer.writable
                fields[field], results[name] = array._address, buffer.frozen
                if is_filled:
                    start_output(array, None if original is None else arrays[original])
                if is_attribute:
                    geometry = geometry.with_attribute(name, buffer.frozen, domain)
            self._launch(fields, arrays)
        except (GraphError, wp.KernelError, TypeError, ValueError, MemoryError):
            return None
        for name in self.singles:
            results[name] = element_value(results[name].numpy()[0])
        if self._passes_geometry:
            results["geometry"] = geometry
        return results
