"""The gradient of one number with respect to stored inputs, backwards through the frames from checkpoints."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from treadle.hosting import Cancellation
from treadle_ogn.base.errors import GraphError, NodeError
from treadle_ogn.definitions.node_types import Port
from treadle_ogn.engine.gradients.cells import Cell, Key, Numbers, is_real, sweep
from treadle_ogn.engine.gradients.traced_schedule import States, TracedSchedule, detached
from treadle_ogn.engine.gradients.traced_step import cells_of
from treadle_ogn.engine.schedule import Schedule
from treadle_ogn.engine.zones import SimulationRun
from treadle_ogn.geometry.arrays import describe
from treadle_ogn.model.expansion import INPUT_ROLES, interface, subgraph_text
from treadle_ogn.model.expression_nodes import inputs_read
from treadle_ogn.model.graph import Graph
from treadle_ogn.model.graph_reader import read_graph
from treadle_ogn.model.records import Node, split_address
from treadle_ogn.model.wiring import find_port

# A range of frames is cut into this many, and each part again, so n frames need about 16 log16(n) states.
CHECKPOINTS_PER_LEVEL = 16

_Weights = dict[tuple[SimulationRun, Key], Numbers]
"""The gradient of each part of each simulation's state."""


@dataclass(frozen=True)
class Gradient:
    """A loss, and by "node.input" its gradient: a float64 NumPy array of the value's shape."""

    loss: float
    inputs: Mapping[str, Numbers]


class Varied(NamedTuple):
    """Where a varied value is stored once subgraphs are expanded."""

    node: str
    port: Port
    value: Any


def find_varied(graph: Graph, nodes: Mapping[str, Node], address: str) -> Varied:
    name, port_name = split_address(address)
    node = graph.nodes.get(name) or nodes.get(name) or graph.node(name)
    port, key = find_port(node, "inputs", port_name), f"inputs.{port_name}"
    if port_name in node.wires:
        hint: str | None = f"vary an input of '{split_address(node.wires[port_name][0])[0]}'"
        raise GraphError("a wired input cannot be varied", hint=hint, node=name, key=key)
    if port_name in node.keyframes:
        raise GraphError("an input with keyframes cannot be varied", hint="remove them", node=name, key=key)
    if port_name in node.expressions:
        raise GraphError("an input with an expression cannot be varied", hint="remove it", node=name, key=key)
    if any(address in inputs_read(each) for each in nodes.values()):
        raise GraphError("an input that an expression reads cannot be varied", hint="use a wire", node=name, key=key)
    if node.role == "subgraph" and not node.bypass and port.type.kind == "real":
        inner = interface(read_graph(subgraph_text(node), graph.registry).nodes, INPUT_ROLES).get(port_name)
        if inner and f"{name}/{inner.name}" in nodes:
            return find_varied(graph, nodes, f"{name}/{inner.name}.value")
    value = node.values.get(port_name, port.default)
    if port.type.kind not in ("real", "any") or not is_real(value):
        hint = "write a whole number with a point, as in 2.0" if port.type.kind == "any" else None
        raise GraphError("only real numbers can be varied, and this input holds none", hint=hint, node=name, key=key)
    return Varied(name, port, value)


def differentiate(
    schedule: Schedule, loss: str, varied: Mapping[str, Varied], frame: float, cancellation: Cancellation | None
) -> Gradient:
    cells: dict[str, dict[Key, Cell]] = {}
    for at, each in enumerate(varied.values()):
        cells.setdefault(each.node, {}).setdefault((each.port.name, None), Cell(1 << at))
    by_address = {address: cells[each.node][each.port.name, None] for address, each in varied.items()}
    tracer = TracedSchedule(schedule, split_address(loss)[0], cells, cancellation)
    run = _BackwardRun(tracer, loss, frame, by_address, schedule.session.start)
    run.reverse(None, schedule.session.start, run.last + 1, {})
    schedule.set_time(frame)
    gradients = {}
    for address, each in varied.items():
        gradients[address] = np.full(np.shape(each.value), run.totals.get(by_address[address], 0.0), np.float64)
    return Gradient(run.loss, gradients)


class _BackwardRun:
    def __init__(self, tracer: TracedSchedule, loss: str, frame: float, varied: Mapping[str, Cell], start: int) -> None:
        self._tracer, self._output, self._frame, self._varied = tracer, loss, frame, varied
        self.last = max(math.floor(frame), start) if tracer.traced else start
        self.loss = math.nan
        self.totals: dict[Cell, Numbers] = {}

    def reverse(self, before: States | None, first: int, stop: int, weights: _Weights) -> _Weights:
        """From the weights of the states after the frames `first` to `stop - 1`, find those of `before`."""
        if stop - first == 1:
            return self._reverse_frame(before, first, weights)
        stride = math.ceil((stop - first) / CHECKPOINTS_PER_LEVEL)
        checkpoints = [(first, before)]
        for start in range(first + stride, stop, stride):
            for frame in range(start - stride, start):
                before = {zone: detached(state) for zone, state in self._tracer.advance(before, frame).items()}
            checkpoints.append((start, before))
        while checkpoints:
            start, before = checkpoints.pop()
            weights, stop = self.reverse(before, start, stop, weights), start
            if not weights:
                break
        return weights

    def _reverse_frame(self, before: States | None, frame: int, weights: _Weights) -> _Weights:
        after = self._tracer.advance(before, frame)
        seeds: Iterable[tuple[Cell, Numbers]]
        if frame == self.last:
            seeds = [self._seed()]
        else:
            seeds = [(cells_of(after[zone].values)[key], weight) for (zone, key), weight in weights.items()]
        reached = sweep(seeds)
        for cell in reached.keys() & set(self._varied.values()):
            self.totals[cell] = self.totals.get(cell, 0.0) + reached[cell]
        earlier = {zone: cells_of(state.values) for zone, state in (before or {}).items()}
        return {(zone, key): reached[x] for zone, cells in earlier.items() for key, x in cells.items() if x in reached}

    def _seed(self) -> tuple[Cell, Numbers]:
        name, port = split_address(self._output)
        values = self._tracer.evaluate(name, self._frame)
        if port not in values:
            raise NodeError("it did not run, because an execution wire did not fire", node=name)
        numbers = loss_numbers(self._output, values[port])
        self.loss, cell = numbers.item(), cells_of(values).get((port, None), Cell(0))
        for address, varied in self._varied.items():
            if not cell.inputs & varied.inputs:
                raise _unreached(self._output, address, self._frame, self._tracer.stopping(varied.inputs))
        return cell, np.ones(numbers.shape)


def loss_numbers(output: str, value: Any) -> Numbers:
    """A loss, which is a number or an array of one."""
    numbers = np.asarray(value.numpy() if hasattr(value, "numpy") else value if isinstance(value, float) else ())
    if numbers.size != 1 or not is_real(value):
        name, port = split_address(output)
        hint = "sum it into a float output of a Kernel node"
        raise GraphError(
            f"a loss is one real number, not {describe(value)}", hint=hint, node=name, key=f"outputs.{port}"
        )
    return numbers.astype(np.float64)


def _unreached(loss: str, address: str, frame: float, stops: Sequence[str]) -> GraphError:
    if stops:
        return NodeError(f"no gradient passes from {address} to {loss}: here it affects no real number", node=stops[0])
    return GraphError(f"at frame {frame:g}, {loss} does not depend on {address}")
