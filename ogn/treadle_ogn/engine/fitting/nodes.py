"""Running one node so that its run can be undone."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

import treadle as wp
from treadle_ogn.base.errors import GraphError
from treadle_ogn.engine.fitting.cells import Cell, Key, Numbers, Operation, Result, inputs_of, real_parts
from treadle_ogn.engine.fitting.kernels import NodeLaunch
from treadle_ogn.engine.step import Link, Step, node_error
from treadle_ogn.launching.context import Context, Inputs, Outputs, Session
from treadle_ogn.model.records import Node, split_address
from treadle_ogn.values.literals import same_value
from treadle_ogn.values.wire_values import UNWIRED

Backward = Callable[[dict[Key, Numbers]], Mapping[Key, Any]]


class _WatchedContext(Context):
    def _begin(self) -> None:
        super()._begin()
        self.launches: list[NodeLaunch] = []

    def launch(self, kernel: wp.Kernel, inputs: Inputs, outputs: Outputs) -> None:
        super().launch(kernel, inputs, outputs)
        launcher = self._kernel_launcher()
        given, results = dict(vars(inputs)), dict(vars(outputs))
        self.launches.append(NodeLaunch(kernel, launcher, launcher.layout, self._device, given, results))


class TracedStep(Step):
    """`varied` has a cell for each of the node's own inputs that is varied."""

    context: _WatchedContext

    def __init__(self, node: Node, session: Session, varied: Mapping[Key, Cell]) -> None:
        super().__init__(node, session)
        self.context = _WatchedContext(session, node)
        self.stops = 0
        """The varied inputs that have come into this node, and gone on in no real output."""
        self._varied = varied
        self._inputs: dict[str, Any] | None = None
        self._carried: dict[str, Any] = {}
        """The inputs as wires carry them, before any becomes a mesh or a grid."""
        self._result: Result | None = None

    def result(self, results: Mapping[str, Result]) -> Result:
        """The node's outputs, given its sources'. It runs only if they, or the time that it reads, have changed."""
        sources: Mapping[str, Any] = results
        wires = [(input, *split_address(wire)) for input, group in self.node.wires.items() for wire in group]
        self.links = [Link(input, sources[source], output) for input, source, output in wires]
        earlier = self.values
        self.update()
        if self.error:
            raise self.error
        if self._result is None or self.values is not earlier:
            cells = dict(self._varied)
            for input, source, output in wires:
                cells |= results[source].cells_as(output, input)
            self._result = Result(self.node, self.values, self._output_cells(cells) if cells else {})
        return self._result

    def _gather(self, given: dict[str, Any] | None) -> dict[str, Any] | None:
        self._inputs = super()._gather(given)
        self._carried = dict(self._inputs or {})
        return self._inputs

    def _output_cells(self, arriving: dict[Key, Cell]) -> dict[Key, Cell]:
        if self._inputs is None:
            return {}
        parts = dict(real_parts(self._carried))
        sources = {key: cell for key, cell in (arriving | self._from_geometry(arriving)).items() if key in parts}
        launch, rule = self._launch(), None if self.state == "bypassed" else self._runner().gradient
        passes_on = self.state == "bypassed" or self.node.role == "results"
        # A node that knows no gradient may pass an array on only because some number happens to be neutral.
        trusted = launch or rule or passes_on or all(isinstance(parts[key], wp.array) for key in sources)
        passed = _by_identity(parts, sources) if trusted else {}

        backward: Backward = _refuse
        if passes_on:
            backward = partial(_pass_back, {name: self._origin(name, parts) for name in self.values})
        elif launch:
            sources = self._launch_sources(launch, sources)
            backward = partial(launch.backward, list(sources))
        elif rule:
            backward = partial(self._apply, rule, self._inputs, self._session.frame)
        operation, bits = Operation(sources, partial(_named, self.node.name, backward)), inputs_of(sources.values())

        cells: dict[Key, Cell] = {}
        for key, part in real_parts(self.values):
            if isinstance(part, wp.array) and id(part) in passed:
                cell = passed[id(part)]
            elif passes_on:
                origin = self._origin(key[0], parts)
                cell = sources.get(origin) if origin else None
                cell = cell and Cell(cell.inputs, operation, key)
            else:
                # A launch sets each array output on the geometry too.
                cell = Cell(bits, operation, (key[1], None) if launch and key[1] else key) if bits else None
            if cell:
                cells[key] = cell
        self.stops |= inputs_of(arriving.values()) & ~inputs_of(cells.values())
        return cells

    def _from_geometry(self, arriving: Mapping[Key, Cell]) -> dict[Key, Cell]:
        """The cells of inputs that read the geometry's attribute of their name."""
        cells: dict[Key, Cell] = {}
        for port in self._open_ports:
            if self._carried[port.name] is not self._stored[port.name]:
                if (port.name, None) in self._varied:
                    hint = "store a value on it first, or vary what sets the attribute"
                    error = GraphError("it reads the geometry's attribute", hint=hint, key=f"inputs.{port.name}")
                    raise node_error(self.node.name, error)
                if cell := arriving.get(("geometry", port.name)):
                    cells[port.name, None] = cell if port.type.is_array else _only_element(cell)
        return cells

    def _launch(self) -> NodeLaunch | None:
        """The node's launch, if it did nothing else to its values."""
        if len(self.context.launches) != 1 or self._inputs is None:
            return None
        (launch,) = self.context.launches
        untouched = all(launch.inputs.get(name) is value for name, value in self._carried.items() if self._plain(name))
        made, given = dict(real_parts(launch.outputs)), dict(real_parts(self.values))
        return launch if untouched and all(same_value(made.get(key), part) for key, part in given.items()) else None

    def _plain(self, name: str) -> bool:
        return not self.node.inputs[name].type._has_id

    def _launch_sources(self, launch: NodeLaunch, cells: Mapping[Key, Cell]) -> dict[Key, Cell]:
        sources: dict[Key, Cell] = {}
        for name, port in launch.launcher.input_ports.items():
            if port.type.base == "mesh" and launch.inputs[name] is not None:
                wire = "geometry" if self._carried[name] is UNWIRED else name
                sources |= {
                    (name, each): cells[wire, each] for each in ("points", "velocities") if (wire, each) in cells
                }
            elif (name, None) in cells:
                sources[name, None] = cells[name, None]
        return sources

    def _origin(self, output: str, parts: Mapping[Key, Any]) -> Key | None:
        """The input that a single value was passed on from."""
        wired = [name for name, port in self.node.inputs.items() if port.type == self.node.outputs[output].type]
        names = [output, *(name for name in wired if name in self.node.wires)]
        return next(((name, None) for name in names if same_value(parts.get((name, None)), self.values[output])), None)

    def _apply(
        self, rule: Callable[..., Any], inputs: dict[str, Any], frame: float, weights: dict[Key, Numbers]
    ) -> dict[Key, Any]:
        nested: dict[str, Any] = {}
        for (name, attribute), weight in weights.items():
            nested[name] = weight if attribute is None else {**nested.get(name, {}), attribute: weight}
        session, context = self._session, Context(self._session, self.node)
        now, session.frame = session.frame, frame
        try:
            given = rule(SimpleNamespace(**inputs), nested, context)
        finally:
            session.frame = now
        gradients: dict[Key, Any] = {}
        for name, value in given.items():
            parts = value.items() if isinstance(value, Mapping) else [(None, value)]
            gradients |= {(name, attribute): part for attribute, part in parts}
        return gradients


def _by_identity(parts: Mapping[Key, Any], cells: Mapping[Key, Cell]) -> dict[int, Cell | None]:
    """The cell of each incoming array, and of its copies on other devices."""
    found: dict[int, Cell | None] = {}
    for key, part in parts.items():
        if isinstance(part, wp.array):
            for array in (part, *(part._copies or {}).values()):
                found[id(array)] = cells.get(key) or found.get(id(array))
    return found


def _only_element(cell: Cell) -> Cell:
    whole: Key = ("", None)
    return Cell(cell.inputs, Operation({whole: cell}, lambda weights: {whole: weights[whole][None]}), whole)


def _pass_back(origins: Mapping[str, Key | None], weights: dict[Key, Numbers]) -> dict[Key, Any]:
    gradients: dict[Key, Any] = {}
    for (name, _), weight in weights.items():
        if origin := origins[name]:
            gradients[origin] = gradients.get(origin, 0.0) + weight
    return gradients


def _refuse(weights: dict[Key, Numbers]) -> dict[Key, Any]:
    port, attribute = next(iter(weights))
    what = f"the attribute '{attribute}' of its output '{port}'" if attribute else f"its output '{port}'"
    raise GraphError(f"this node has no gradient, and the loss depends on {what}", hint="do its work in a Kernel node")


def _named(node: str, backward: Backward, weights: dict[Key, Numbers]) -> Mapping[Key, Any]:
    try:
        return backward(weights)
    except wp.Cancelled:
        raise
    except Exception as error:
        raise node_error(node, error) from error
