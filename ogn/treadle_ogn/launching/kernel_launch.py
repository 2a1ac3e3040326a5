"""Running a kernel over a node's ports: launch shape, structs, output arrays and geometry.

The Kernel node, the types published from it and library nodes whose `compute` is a kernel all share these rules.
"""

from __future__ import annotations

import ast
import hashlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

import treadle as wp
from treadle import hosting
from treadle.base import recording
from treadle.ir.effects import indirect_store
from treadle.memory.devices import CPU
from treadle.runtime.fused import Stage
from treadle.types.patterns import ArrayType
from treadle_ogn.base.errors import GraphError, brief, suggest
from treadle_ogn.definitions.node_types import Port
from treadle_ogn.geometry.arrays import frozen_array
from treadle_ogn.launching.buffers import BufferPool, start_output
from treadle_ogn.launching.deferring import DeferredLaunch, Promise
from treadle_ogn.launching.fusion import LaunchQueue, stage_of
from treadle_ogn.launching.readback import LateOutputs, Readback
from treadle_ogn.model.records import Node
from treadle_ogn.values.wire_values import UNWIRED, element_value

DIMENSIONS = ("dim1", "dim2", "dim3", "dim4")
# These steer the launch, so the kernel does not see them.
BUILT_IN_PORTS = frozenset(
    ("execIn", "execOut", "geometry", "device", "dimSource", "dimCount", "codeProvider", "codeStr", "codeFile")
).union(DIMENSIONS, ["blockDim"])

MOST_BLOCK_THREADS = 1024

Shape = tuple[int, ...]


def load_kernel(code: str, filename: str, trust: bool) -> wp.Kernel:
    """The `compute` kernel that Kernel-node text defines."""
    hint = "write @wp.kernel above def compute(inputs: Inputs, outputs: Outputs):"
    try:
        names = hosting.load_source(code, filename=filename, names={"Inputs": Any, "Outputs": Any}, trust=trust)
    except wp.TrustError as error:
        if error.span and _is_bare_compute(code, error.span.line):
            raise wp.CompileError("compute is not a kernel", error.span, hint) from None
        raise
    kernel = names.get("compute")
    if not isinstance(kernel, wp.Kernel):
        problem = "the code defines no kernel named compute" if kernel is None else "compute is not a kernel"
        raise wp.CompileError(problem, hint=hint)
    return kernel


def _is_bare_compute(code: str, line: int) -> bool:
    """Whether the statement at a line defines compute with no decorator. Trust would not make that a kernel."""
    functions = [each for each in ast.parse(code.removeprefix("\ufeff")).body if isinstance(each, ast.FunctionDef)]
    return any(each.name == "compute" and each.lineno == line and not each.decorator_list for each in functions)


def refuse_volume_stores(kernel: wp.Kernel, types: tuple[Any, ...]) -> None:
    """A kernel reaches a volume by its id, so nothing else keeps it from changing one that a wire brought."""
    instance = kernel._instance(types)
    if instance.facts().writes_indirectly and (
        store := indirect_store(instance.for_launch((1,), None).lowered().program)
    ):
        hint = "it is another node's result; write the values to an array instead"
        raise wp.CompileError("an input volume is read-only", store.site and store.site.span, hint)


def default_dim_source(node: Node) -> str:
    """What sets the launch shape of a node type with no `dimSource` input."""
    arrays = [name for name, port in node.inputs.items() if port.type.is_array]
    return arrays[0] if arrays and "dim1" not in node.inputs else "explicit"


def default_dim_count(node: Node) -> int:
    """The launch rank of a node type with no `dimCount` input."""
    return sum(name in node.inputs for name in DIMENSIONS)


@lru_cache(maxsize=4096)
def token_id(token: str) -> int:
    """A token in a kernel: the same number in every process, and zero for the empty token."""
    return int.from_bytes(hashlib.blake2b(token.encode(), digest_size=8).digest(), "little") if token else 0


class LaunchLayout(NamedTuple):
    """All that stays the same while a kernel and the shapes of its inputs do."""

    dim: int | Shape = 0
    writes: Sequence[tuple[str, Port, Shape, Any, str]] = ()
    """Each output's name, port, shape and type, and how it starts: unset, as zeros or as a copy."""
    output_type: Any = None
    block_dim: int = 0

    def launch(self, kernel: wp.Kernel, inputs: Any, outputs: Any, device: wp.Device) -> None:
        if self.block_dim:
            wp.launch_tiled(kernel, self.dim, (inputs, outputs), device=device, block_dim=self.block_dim)
        else:
            wp.launch(kernel, self.dim, (inputs, outputs), device=device)


class KernelLauncher:
    """Launches kernels for one set of ports, keeping its structs between launches."""

    def __init__(self, node: Node, queue: LaunchQueue) -> None:
        self._queue = queue
        self._inputs = {name: port for name, port in node.inputs.items() if name not in BUILT_IN_PORTS}
        self._outputs = {name: port for name, port in node.outputs.items() if name not in BUILT_IN_PORTS}
        for port in (*self._inputs.values(), *self._outputs.values()):
            if port.type.dtype is None and not (port.type._has_id and port is self._inputs.get(port.name)):
                raise GraphError(f"a kernel cannot take {port.type}", key=port.name)
        self._array_inputs = [name for name, port in self._inputs.items() if port.type.is_array]
        self._all_inputs = node.inputs
        self._has_geometry = "geometry" in node.outputs
        self._dim_source, self._dim_count = default_dim_source(node), default_dim_count(node)
        members = {name: _member(port, port.ndim or 1, port.type.is_array) for name, port in self._inputs.items()}
        self._input_struct = hosting.make_struct("Inputs", members, read_only=True)()
        self._held: dict[str, Any] = {}
        self._compiled_for: tuple[Any, ...] = ()
        self._output_struct: Any = None
        self._facts: Any = None
        self._array_ranks = [(name, self._inputs[name].ndim or 1) for name in self._array_inputs]
        self._single_inputs = [name for name in self._inputs if name not in self._array_inputs]
        self._unpacked = [
            port for port in self._outputs.values() if not port.type.is_array or port.type.base == "token"
        ]
        self._needed_early: set[str] = set()
        sizes = [port.size for port in self._outputs.values() if port.size and port.size not in self._array_inputs]
        steering = ("dimSource", "dimCount", "blockDim", *DIMENSIONS, *sizes)
        self.steering = [name for name in steering if name in node.inputs]
        self._planned_for: list[Any] = []
        self._stage: Stage | None = None
        """Set while the planned launch could be fused with others."""
        self._asked: set[str] = set()
        self.layout = LaunchLayout()

    @property
    def input_ports(self) -> dict[str, Port]:
        return self._inputs

    @property
    def output_ports(self) -> Iterable[Port]:
        return self._outputs.values()

    @property
    def repeatable_kernel(self) -> wp.Kernel | None:
        """The last kernel, if it was launched on the CPU and is not one to fuse. With no outputs, none is launched."""
        was_launched = self._planned_for[1:2] == [CPU] and self.layout.writes
        return self._planned_for[0] if was_launched and not self._stage else None

    @property
    def input_type(self) -> Any:
        return type(self._input_struct)

    def members(self, values: dict[str, Any], device: wp.Device) -> dict[str, Any]:
        """The inputs as the kernel takes them."""
        for name in self._single_inputs:
            self._set_single(name, values[name])
        arrays = {name: self._converted(name, values[name], UNWIRED, device) for name in self._array_inputs}
        return {**vars(self._input_struct), **arrays}

    def gathers(self) -> list[hosting.Gather]:
        if not self._compiled_for:
            return []
        kernel, block_dim, *_ = self._compiled_for
        return hosting.find_gathers(kernel, [self.input_type, type(self._output_struct)], block_dim or None)

    def check(self, kernel: wp.Kernel, inputs: Any, device: wp.Device, rank_is_known: bool) -> None:
        """Compile with no data. If a wire gives the launch rank, any rank that compiles will do."""
        values = vars(inputs)
        launch = self._launch_shape(values)
        errors = []
        for rank in (
            [len(launch)] if rank_is_known or values.get("dimSource", "explicit") != "explicit" else range(1, 5)
        ):
            ranks = [self._static_rank(port, values, rank) for port in self._outputs.values()]
            try:
                return self._compile(kernel, ranks, device, _block_dim(values))
            except wp.CompileError as error:
                errors.append(error)
        raise errors[0]

    def launch(self, kernel: wp.Kernel, inputs: Any, outputs: Any, device: wp.Device, pool: BufferPool) -> None:
        # This runs for every node at every step, so it fills the structs directly: the launch checks them anyway.
        values, results, members = inputs.__dict__, outputs.__dict__, self._input_struct.__dict__
        geometry = values.get("geometry", UNWIRED)
        written: dict[str, Any] = {}
        try:
            key = [kernel, device, *map(values.get, self.steering)]
            for name, ndim in self._array_ranks:
                array = values[name]
                if type(array) is not wp.array or array.ndim != ndim or array.device is not device or not array.size:
                    array = self._converted(name, array, geometry, device)
                members[name] = array
                key.append(array.shape)
            for name in self._single_inputs:
                if type(value := values[name]) is float:
                    members[name] = value
                elif self._held.get(name, self) is not value:
                    self._set_single(name, value)
            if key != self._planned_for:
                self._planned_for = []
                self._plan(kernel, values, device)
                self._planned_for = key
            deferred = self._defer(self._stage, device, pool) if self._stage else None
            written = self._output_struct.__dict__
            for name, port, shape, dtype, start in self.layout.writes:
                if deferred:
                    results[name] = Promise(deferred, name, dtype)
                else:
                    buffer = pool.take(shape, dtype, device)
                    written[name], results[name] = buffer.writable, buffer.frozen
                    if start != "unset":
                        start_output(buffer.writable, members[name] if start == "copy" else None)
                # Lengths are checked first, so that a wrong one is not reported as the bad index that it causes.
                if geometry is not UNWIRED and self._has_geometry and port.type.is_array:
                    try:
                        geometry = geometry.with_attribute(name, results[name], port.domain)
                    except GraphError as error:
                        error.key = f"outputs.{name}"
                        raise
            if deferred:
                self._queue.add(deferred)
            elif self.layout.writes:
                self.layout.launch(kernel, self._input_struct, self._output_struct, device)
        finally:  # The structs must not keep arrays from being reused.
            for name in self._array_inputs:
                members[name] = None
            for name in written:
                written[name] = None
        for port in self._unpacked:
            if device.is_cuda and type(outputs) is LateOutputs and port.type.base != "token":
                results[port.name] = Readback(results[port.name], port, self._needed_early)
            else:
                results[port.name] = self._result(port, results[port.name], values)
        for name in self._needed_early:  # One wait brings them all.
            results[name] = getattr(outputs, name)
        if self._has_geometry:
            results["geometry"] = geometry

    def _defer(self, stage: Stage, device: wp.Device, pool: BufferPool) -> DeferredLaunch | None:
        members = vars(self._input_struct)
        may_change = any(members[name]._copies is None and members[name].size for name in self._array_inputs)
        if may_change or not self._queue.is_open or recording.state.tape is not None:
            return None
        deferred = DeferredLaunch(stage, self.layout, self._input_struct, device, pool, self._asked)
        self._asked = deferred.asked
        return deferred

    def _converted(self, name: str, value: Any, geometry: Any, device: wp.Device) -> wp.array:
        port = self._inputs[name]
        if port.type.base == "token":
            value = frozen_array(np.array(list(map(token_id, value)), np.uint64))
        return _checked_array(value, port, geometry).to(device)

    def _set_single(self, name: str, value: Any) -> None:
        port_type = self._inputs[name].type
        if port_type._has_id:
            setattr(self._input_struct, name, 0 if value is None else value.id)
        else:
            setattr(self._input_struct, name, token_id(value) if port_type.base == "token" else value)
            if port_type.kind != "real" or port_type.size:  # A float may be put in its place unseen.
                self._held[name] = value

    def _plan(self, kernel: wp.Kernel, values: dict[str, Any], device: wp.Device) -> None:
        """Work out all that stays the same while the kernel and the shapes do."""
        arrays = {name: getattr(self._input_struct, name) for name in self._array_inputs}
        launch = self._launch_shape(values)
        plans = [self._output_plan(port, values, arrays, launch) for port in self._outputs.values()]
        if (block_dim := _block_dim(values)) and len(launch) > 3:
            raise GraphError("a tiled launch has three dimensions at most", key="inputs.dimCount")
        self._compile(kernel, [len(shape) for shape, _ in plans], device, block_dim)
        writes = []
        for (name, port), (shape, source) in zip(self._outputs.items(), plans, strict=True):
            covered = (
                self._facts.rank == len(launch) and shape == launch and f"outputs.{name}" in self._facts.overwritten
            )
            start = "unset" if covered and not block_dim else "zeros" if source is None else "copy"
            writes.append((name, port, shape, port.type.dtype, start))
        dim = launch[0] if len(launch) == 1 else launch
        self.layout = LaunchLayout(dim, writes, type(self._output_struct), block_dim)
        may_fuse = self._facts.point_wise and not self._unpacked
        self._stage = stage_of(kernel, self.input_type, self.layout, launch) if may_fuse else None

    def _launch_shape(self, values: dict[str, Any]) -> Shape:
        source = values.get("dimSource", self._dim_source)
        if source == "explicit":
            count = min(max(values.get("dimCount", self._dim_count), 0), 4)
            return tuple(max(values.get(name, 1), 0) for name in DIMENSIONS[:count]) or (1,)
        if source not in self._array_inputs:
            hint = suggest(source, ["explicit", *self._array_inputs])
            raise GraphError(f"{brief(source)} is not an array input", hint=hint, key="inputs.dimSource")
        return (len(values[source]),)

    def _output_plan(
        self, port: Port, values: dict[str, Any], arrays: dict[str, wp.array], launch: Shape
    ) -> tuple[Shape, wp.array | None]:
        """An output's shape, and the array that it starts as a copy of."""
        if not port.type.is_array:
            return (1,), None
        if port.size is None and (twin := arrays.get(port.name)) is not None and twin.size:
            return twin.shape, twin if twin.dtype is port.type.dtype else None
        return (launch if port.size in (None, "launch") else (self._named_length(port, values),)), None

    def _static_rank(self, port: Port, values: dict[str, Any], launch_rank: int) -> int:
        twin = self._inputs.get(port.name)
        if port.size is None and port.type.is_array and twin and twin.type.is_array:
            return twin.ndim or 1
        return len(self._output_plan(port, values, {}, (1,) * launch_rank)[0])

    def _named_length(self, port: Port, values: dict[str, Any]) -> int:
        choices = [name for name, each in self._all_inputs.items() if _gives_length(each)]
        key = f"ports.outputs.{port.name}"
        if port.size not in choices:
            hint = suggest(port.size, ["launch", *choices])
            raise GraphError(f"its size, {brief(port.size)}, is not an array or integer input", hint=hint, key=key)
        value = values[port.size]
        length = value if isinstance(value, int) else len(value)
        if length < 0:
            raise GraphError(f"its size, {port.size}, is negative: {length}", key=key)
        return length

    def _compile(self, kernel: wp.Kernel, ranks: list[int], device: wp.Device, block_dim: int) -> None:
        key = (kernel, block_dim, device, *ranks)
        if key != self._compiled_for:
            members = {port.name: _member(port, rank) for port, rank in zip(self._outputs.values(), ranks, strict=True)}
            output_type = hosting.make_struct("Outputs", members)
            try:
                facts = hosting.compile_kernel(kernel, [self.input_type, output_type], device, block_dim or None)
            except wp.LaunchError:
                raise wp.CompileError("compute must take just (inputs: Inputs, outputs: Outputs)") from None
            if any(port.type.base == "volume" for port in self._inputs.values()):
                refuse_volume_stores(kernel, (self.input_type, output_type))
            self._facts = facts
            self._output_struct, self._compiled_for, self._planned_for = output_type(), key, []

    def _result(self, port: Port, array: wp.array, values: dict[str, Any]) -> Any:
        if port.type.base != "token":
            return array if port.type.is_array else element_value(array.numpy()[0])
        known = {0: ""}
        for name, source in self._inputs.items():
            if source.type.base == "token":
                known |= {
                    token_id(token): token for token in (values[name] if source.type.is_array else [values[name]])
                }
        try:
            tokens = tuple(known[number] for number in array.numpy().ravel().tolist())
        except KeyError as error:
            raise GraphError(f"{error} is not one of the node's input tokens", key=f"outputs.{port.name}") from None
        return tokens if port.type.is_array else tokens[0]


def _block_dim(values: dict[str, Any]) -> int:
    if not 0 <= (block_dim := values.get("blockDim", 0)) <= MOST_BLOCK_THREADS:
        raise GraphError(f"a block has 1 to {MOST_BLOCK_THREADS} threads, not {block_dim}", key="inputs.blockDim")
    return int(block_dim)


def _gives_length(port: Port) -> bool:
    return port.type.is_array or (port.type.kind == "integer" and not port.type.size)


def _member(port: Port, ndim: int, is_array: bool = True) -> Any:
    return ArrayType(port.type.dtype, ndim) if is_array else port.type.dtype or wp.uint64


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
