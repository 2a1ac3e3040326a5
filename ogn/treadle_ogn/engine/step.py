"""One node inside an engine: gathering its inputs, running it, and keeping its results."""

from __future__ import annotations

import itertools
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import treadle as wp
from treadle.base import recording
from treadle.base.compile_clock import compile_clock
from treadle.hosting import SharedWrite, ordered_lines
from treadle.memory.devices import has_found_gpus, queued_work
from treadle.runtime.fused import FusedKernel
from treadle_ogn.base.errors import GraphError, NodeError, brief, located, suggest
from treadle_ogn.base.tracebacks import drop_tracebacks
from treadle_ogn.definitions.node_types import Port
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.launching.context import Context, Session
from treadle_ogn.launching.gpu_work import LateFault, Stopwatch
from treadle_ogn.launching.kernel_launch import BUILT_IN_PORTS
from treadle_ogn.launching.placement import InputsOn
from treadle_ogn.launching.queries import Queries, may_refit
from treadle_ogn.launching.readback import LateOutputs, Readback
from treadle_ogn.launching.relaunch import Relaunch, Relaunching
from treadle_ogn.launching.runners import Runner, runner_for
from treadle_ogn.model.keyframes import value_at
from treadle_ogn.model.records import ZONE_ROLES, Node, same_settings
from treadle_ogn.values.literals import same_value
from treadle_ogn.values.wire_values import UNWIRED, conform, element_value, from_node, from_stored

State = Literal["outdated", "ok", "failed", "blocked", "skipped", "bypassed"]

_HOLD_BUFFERS = (wp.array, Bundle)
_stamps = itertools.count(1)


class _Inputs:
    """What compute reads. Unlike a SimpleNamespace, it can take a dictionary without copying it."""


class Link(NamedTuple):
    """A wire, resolved."""

    input: str
    source: Step
    output: str


class Step:
    """A node's results. Each output has a stamp that changes with its value, so a rerun stops where nothing differs."""

    # Few steps set these. With over 30 attributes of its own, an object is larger and slower to read.
    _stopwatch: Stopwatch | None = None
    late_stopwatch: Stopwatch | None = None
    is_removed = False
    in_order: tuple[SharedWrite, ...] = ()
    compile_seconds = total_compile_seconds = 0.0

    def __init__(self, node: Node, session: Session) -> None:
        self.node = node
        self.bounds_zone = node.role in ZONE_ROLES
        self.context = Context(session, node)
        self.links: Sequence[Link] | None = None
        self.outdated = True
        """Something here or upstream has changed. Every step downstream of an outdated one is outdated too."""
        self.must_run = True
        self.state: State = "outdated"
        self.error: NodeError | None = None
        self.values: dict[str, Any] = {}
        self.stamps: dict[str, int] = {}
        self.seconds = self.total_seconds = 0.0
        self.runs = 0
        self._session = session
        self._seen: list[int | None] = []
        self._animated: dict[str, Any] = {}
        self._stored: dict[str, Any] = {}
        self._stored_is_current = False
        self._open_ports: list[Port] = []
        self._query_ports: list[Port] = []
        self._compute: Callable[[Any, Any, Context], None] | None = None
        self._time = (0.0, 0.0)
        self._relaunching = Relaunching()
        self._relaunch: Relaunch | None = None
        self.fused_groups: dict[object, dict[object, FusedKernel]] = {}
        """The groups that it has lately ended, each with a kernel for each choice of arrays to store."""
        self.fused_into: Step | None = None
        self.queries: dict[str, Queries] = {}

    @property
    def is_stale(self) -> bool:
        """Whether it might give other results from the same wires."""
        time_differs = self._time != (self._session.frame, self._session.fps)
        return self.must_run or (time_differs and bool(self.context._reads_time or self.node.keyframes))

    def adopt(self, node: Node) -> bool:
        """Follow an edit of the node. Returns whether it could change the results."""
        old, self.node, self.bounds_zone = self.node, node, node.role in ZONE_ROLES
        same_ports = old.definition is node.definition and old.inputs == node.inputs and old.outputs == node.outputs
        self.context._adopt(node, same_ports)
        if same_ports and same_settings(old, node):
            return False
        self.must_run, self._stored_is_current, self._compute = True, False, None
        if self.in_order:
            self.in_order = ()
        unchanged = [name for name in self._stored if same_ports and old.values.get(name) is node.values.get(name)]
        self._stored = {name: self._stored[name] for name in unchanged}
        return True

    def update(self) -> None:
        """Bring the results up to date, given that the sources' are."""
        seen = []
        for _, source, output in self.links or ():
            stamp = source.stamps.get(output)
            if stamp is None and source.error:
                return self.stop(source.error)
            seen.append(stamp)
        animated = {}
        if self.node.keyframes:
            tracks = self.node.keyframes.items()
            animated = {
                name: value_at(keys, self._session.frame) for name, keys in tracks if name not in self.node.wires
            }
        earlier, self._time = self._time, (self._session.frame, self._session.fps)
        if (
            (is_edited := self.must_run)
            or seen != self._seen
            or (self.context._reads_time and earlier != self._time)
            or (animated and not same_value(animated, self._animated))
        ):
            self.must_run, self._seen, self._animated = True, seen, animated
            if is_edited:
                self._relaunching.forget()
            if is_edited or not (self._relaunch and animated and self._run_again(self._relaunch)):
                self.run()
        self.outdated = self.must_run = False

    def repeat(self) -> bool:
        """`update`, in the usual case that only its wires bring news. If it gives up, call `update`."""
        relaunch = self._relaunch
        if relaunch is None or self.must_run or self._animated:
            return False
        seen = []
        for _, source, output in relaunch.links:
            seen.append(source.stamps.get(output))
        if seen == self._seen or None in seen:
            return False
        self.must_run = True  # It stays so if the launch is cancelled.
        if self._run_again(relaunch):
            self._seen, self.outdated, self.must_run = seen, False, False
        return not self.must_run

    def _run_again(self, relaunch: Relaunch) -> bool:
        if relaunch.links is not self.links or recording.state.tape is not None:
            return False
        started, stamps = perf_counter(), self.stamps
        earlier = {name: self.values[name] for name in relaunch.singles} if relaunch.singles else None
        self.values = {}
        if (values := relaunch.run(self)) is None:
            return False
        self.runs += 1
        if earlier:
            self._stamp(values, earlier, stamps)
        else:
            self.values, self.stamps = values, dict.fromkeys(values, next(_stamps))
        self.seconds = seconds = perf_counter() - started
        self.total_seconds += seconds
        return True

    def run(self, given: dict[str, Any] | None = None) -> None:
        """Run the node, with `given` in place of wires. Only cancellation and interrupts are raised."""
        context, node = self.context, self.node
        # Arrays from the node's own buffers are let go first, so that this run can reuse them.
        earlier = self.values
        if context._buffers._taken:
            earlier = {name: value for name, value in earlier.items() if type(value) not in _HOLD_BUFFERS}
        stamps, self.values, self.stamps, self.error = self.stamps, {}, {}, None
        context._begin()
        self._relaunch = inputs = None
        ordered_lines.lines.clear()
        queue, self.seconds, self.fused_into = self._session.queue, 0.0, None
        started, compiled = perf_counter() - queue.seconds, compile_clock.seconds
        try:
            compute = self._compute or (None if node.bypass and node.definition else self._runner().compute)
            self._compute, inputs = compute, self._gather(given)
            if inputs is None:
                self.state = "skipped"
                values = {name: False for name, port in node.outputs.items() if port.type.kind == "execution"}
            elif compute is None:
                self.state, values = "bypassed", self._passed_through(inputs)
            elif has_found_gpus():
                self.runs += 1
                self.state, values = "ok", self._run_among_gpus(inputs)
            else:
                self.runs += 1
                if self._query_ports:
                    self._add_queries(inputs)
                readable, outputs = _Inputs(), SimpleNamespace()
                readable.__dict__ = inputs
                compute(readable, outputs, context)
                self.state, values = "ok", self._collect(outputs.__dict__)
        except wp.Cancelled:
            raise
        except (Exception, SystemExit) as error:
            work = self._session.gpu_work
            if isinstance(error, wp.KernelError) and work.steps and not work.waits_for_each_node:
                raise LateFault from None
            self.state, self.error, values = "failed", node_error(node.name, error), {}
        seconds = perf_counter() - queue.seconds - started
        if compiling := compile_clock.seconds - compiled:
            seconds, self.compile_seconds = max(seconds - compiling, 0.0), compiling
            self.total_compile_seconds += compiling
            if self._stopwatch:
                self._stopwatch.is_clean = False
        if ordered_lines.lines:
            self.in_order = tuple(dict.fromkeys((*self.in_order, *ordered_lines.take())))
        self.seconds += seconds
        self.total_seconds += seconds
        if not (queue.waiting and queue.ends_with(self)):
            context._buffers.end_run()
        self._stamp(values, earlier, stamps)
        if context._launcher and queue.running is self:
            if inputs and self.state == "ok" and self._runner().only_launches:
                self._relaunch = self._relaunching.note_run(self, context._launcher, inputs)
            else:
                self._relaunching.forget()

    def take_readbacks(self) -> None:
        self.values |= {name: each.value() for name, each in self.values.items() if type(each) is Readback}

    def restart_stopwatch(self) -> None:
        """Leave out of its time on a GPU the launches that it has just waited for."""
        if self._stopwatch and self._stopwatch.is_running:
            self._stopwatch.start()

    def _add_queries(self, inputs: dict[str, Any]) -> None:
        for port in self._query_ports:
            with located(key=f"inputs.{port.name}"):
                inputs[port.name] = self._queried(port, inputs)

    def _run_among_gpus(self, inputs: dict[str, Any]) -> dict[str, Any]:
        runner, context, work = self._runner(), self.context, self._session.gpu_work
        queued, stopwatch = queued_work(), None
        outputs = SimpleNamespace() if work.waits_for_each_node else LateOutputs()
        if runner.memory_type != "cuda":
            context._device = wp.get_device("cpu")
        device = context._choose_device(SimpleNamespace(**inputs))
        if device.is_cuda:
            if self._stopwatch is None or self._stopwatch.device is not device:
                self._stopwatch = Stopwatch(device)
            stopwatch = self._stopwatch
            stopwatch.start()
        try:
            with wp.ScopedDevice(device):
                self._add_queries(inputs)
                readable = SimpleNamespace(**inputs) if runner.memory_type == "any" else InputsOn(device, inputs)
                runner.compute(readable, outputs, context)
        finally:
            if stopwatch:
                stopwatch.stop()
            if stopwatch or queued_work() != queued:
                work.steps[self] = stopwatch
                if work.waits_for_each_node:
                    wp.synchronize()
        values = self._collect(vars(outputs))
        return {name: value._read_on(None) if isinstance(value, Bundle) else value for name, value in values.items()}

    def show(self, values: dict[str, Any]) -> None:
        """Take these as the results, as the ends of a zone do."""
        self.state, self.error = "bypassed" if self.node.bypass else "ok", None
        self.outdated = self.must_run = False
        self._time = (self._session.frame, self._session.fps)
        self._stamp(values, self.values, self.stamps)

    def stop(self, error: NodeError) -> None:
        """Give no results, because of this node's error or another's."""
        self.context._begin()
        name = self.node.name
        if error.node and error.node.startswith(name + "/"):
            error = _seen_from_outside(name, error)
        self.state = "failed" if error.node == name else "blocked"
        self.error, self.values, self.stamps, self.seconds = error, {}, {}, 0.0
        self.outdated, self.must_run = False, True

    def _stamp(self, values: dict[str, Any], earlier: dict[str, Any], stamps: dict[str, int]) -> None:
        self.values, self.stamps = values, dict.fromkeys(values, next(_stamps))
        for name, old in earlier.items():
            fired = old is True and name in values and self.node.outputs[name].type.kind == "execution"
            if not fired and name in values and same_value(old, values[name]):
                self.stamps[name] = stamps[name]

    def check(self) -> NodeError | None:
        """Load and compile the node without running it; wired inputs read as their stored values."""
        try:
            if self.node.definition and self.node.bypass:
                return None
            if check := self._runner().check:
                check(SimpleNamespace(**self._stored_inputs()), self.context)
        except (Exception, SystemExit) as error:
            return node_error(self.node.name, error)
        return None

    def _runner(self) -> Runner:
        if self.node.definition is None:
            registry = self._session.registry
            hint = suggest(self.node.type, registry) or "install its package, or add its folder to TREADLE_NODE_PATH"
            if registry.errors:
                hint += f" (some node types failed to load: {registry.errors[0]})"
            raise GraphError(f"unknown node type {brief(self.node.type)}", hint=hint, key="type")
        return runner_for(self.node.definition)

    def _stored_inputs(self) -> dict[str, Any]:
        if not self._stored_is_current:
            node = self.node
            for name, port in node.inputs.items():
                if name not in self._stored:
                    self._stored[name] = from_stored(node.values.get(name, port.default), port)
            decided = BUILT_IN_PORTS.union(node.wires, node.keyframes, node.values)
            numeric = [port for port in node.inputs.values() if port.type.kind in ("bool", "integer", "real")]
            self._open_ports = [port for port in numeric if port.name not in decided]
            used = [] if node.role else [port for port in node.inputs.values() if "typeFrom" not in port.metadata]
            self._query_ports = [port for port in used if port.type._has_id]  # The others only pass a value on.
            self._stored_is_current = True
        return self._stored

    def _gather(self, given: dict[str, Any] | None) -> dict[str, Any] | None:
        """Every input's value; None if the node is not to run."""
        inputs = (self._stored if self._stored_is_current else self._stored_inputs()).copy()
        if self._animated or given:
            inputs |= self._animated | (given or {})
        ports = self.node.inputs
        gated = fired = False
        for name, source, output in self.links or ():
            if output not in source.values:
                return None
            value, port_type = source.values[output], ports[name].type
            if type(value) is port_type._python_type:
                inputs[name] = value
                continue
            if type(value) is Readback:
                value = value.value_now()
            if port_type.kind == "execution":
                gated, fired = True, fired or value
                inputs[name] = inputs[name] or value
                continue
            try:
                inputs[name] = conform(value, port_type)
            except GraphError as error:
                error.key, error.message = f"wires.{name}", f"{error.message} (from {source.node.name}.{output})"
                raise
        if gated:
            self._session.queue.flush()  # A kernel that turns out to fail must fire nothing.
            if not fired:
                return None
        geometry = inputs.get("geometry")
        if type(geometry) is Bundle:
            for port in self._open_ports:
                if (array := geometry._arrays.get(port.name)) is None:
                    continue
                if port.type.is_array and array.dtype is port.type.dtype:
                    inputs[port.name] = array
                elif (value := _single_attribute(port, geometry)) is not None:
                    inputs[port.name] = value
        return inputs

    def _queried(self, port: Port, inputs: dict[str, Any]) -> Any:
        """The mesh, grid or volume for a port; None if it is optional and there is nothing in it."""
        value = inputs[port.name]
        if port.type.base != "volume":
            name = "geometry" if value is UNWIRED else port.name
            link = next((link for link in self.links or () if link.input == name), None)
            queries = link.source.queries.setdefault(link.output, Queries()) if link else Queries()
            stamp = link.source.stamps[link.output] if link else 0
            geometry, device = inputs.get(name, UNWIRED), self.context._choose_device(SimpleNamespace(**inputs))
            if port.type.base == "mesh":
                from_file = inputs.get("codeProvider") == "file"
                code = self.context.read_text(inputs["codeFile"]) if from_file else inputs.get("codeStr", "")
                value = queries.mesh(geometry, stamp, may_refit(self.node, code), device)
            elif isinstance(cell_size := inputs.get(port.size or "radius"), int | float):
                value = queries.grid(geometry, stamp, cell_size, device)
            else:
                message = f"a grid's cell size comes from a number input named '{port.size or 'radius'}'"
                raise GraphError(message, hint="add that input, or name another with the port's size option")
        if value is None and not port.optional:
            lack = {"mesh": "this geometry has no faces", "hashGrid": "this geometry has no points"}
            raise GraphError(
                lack.get(port.type.base, "there is no volume"), hint="wire it, or give the port optional = true"
            )
        return value

    def _collect(self, assigned: dict[str, Any]) -> dict[str, Any]:
        ports, values = self.node.outputs, {}
        for name, port in ports.items():
            try:
                if name not in assigned:
                    values[name] = port.type.kind == "execution" or _unassigned(port)
                elif type(value := assigned.pop(name)) is port.type._python_type and value is not UNWIRED:
                    values[name] = value
                else:
                    values[name] = value if type(value) is Readback else from_node(value, port)
            except GraphError as error:
                error.key = f"outputs.{name}"
                raise
        for name in assigned:
            raise GraphError(f"compute set {brief(name)}, which is not an output", hint=suggest(name, ports))
        return values

    def _passed_through(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Each output takes the input of its name, else the geometry's attribute, else the first wire of its type."""
        node, assigned = self.node, {}
        geometry = inputs.get("geometry", UNWIRED)
        for name, port in node.outputs.items():
            choices = [inputs[name]] if name in inputs else []
            choices += [geometry[name]] if isinstance(geometry, Bundle) and name in geometry else []
            choices += [
                inputs[key] for key, each in node.inputs.items() if key in node.wires and each.type == port.type
            ]
            for value in [] if port.type.kind == "execution" else reversed(choices):
                with suppress(GraphError):
                    assigned[name] = from_node(value, port)
        return self._collect(assigned)


def node_error(name: str, error: BaseException) -> NodeError:
    """Any exception from a node, as that node's failure."""
    if isinstance(error, GraphError):
        message = f"{error.file}: {error.message}" if error.file else error.message
        failure = NodeError(message, hint=error.hint, node=name, key=error.key)
    elif isinstance(error, wp.TreadleError):
        failure = NodeError(getattr(error, "message", str(error)), hint=getattr(error, "hint", None), node=name)
    elif isinstance(error, OSError) and error.strerror:
        failure = NodeError(f"{error.filename}: {error.strerror}" if error.filename else error.strerror, node=name)
    elif isinstance(error, MemoryError):
        failure = NodeError(f"out of memory: {error}".removesuffix(": "), node=name)
    else:
        calls = traceback.extract_tb(error.__traceback__)
        place = f"{calls[-1].filename}, line {calls[-1].lineno}"
        failure = NodeError(f"{type(error).__name__}: {error} ({place})", node=name)
        failure.add_note("The node's calls (most recent last):\n" + "".join(calls.format()).rstrip())
    failure.cause = failure.__cause__ = error
    drop_tracebacks(error)
    return failure


def _seen_from_outside(name: str, error: NodeError) -> NodeError:
    """The failure of a node in a subgraph, as that of the node which holds it."""
    inner = ": ".join(filter(None, (f"in '{str(error.node).removeprefix(name + '/')}'", error.key)))
    failure = NodeError(error.message, hint=error.hint, node=name, key=inner)
    failure.cause, failure.frame = error.cause, error.frame
    return failure


def _unassigned(port: Port) -> Any:
    if port.type.kind == "any" and port.default is None:
        raise GraphError("this output has no value")
    return from_node(from_stored(port.default, port), port)


def _single_attribute(port: Port, geometry: Bundle) -> Any:
    """A single value reads only a lone element of the whole. An array input comes here if its type differs."""
    array = geometry[port.name]
    if not port.type.is_array:
        if geometry.domain(port.name) != "whole" or array.shape != (1,):
            return None
        with located(key=f"inputs.{port.name}"):
            return conform(element_value(array.numpy()[0]), port.type)
    message = f"the port takes {port.type}, but the geometry's '{port.name}' holds {array.dtype.__name__}"
    raise GraphError(message, key=f"inputs.{port.name}")
