"""Sort an array, or the points of geometry."""

from types import SimpleNamespace

import numpy as np

import treadle as wp
from treadle_nodes.library.values.operands import Operand, as_value, operand
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import Array, realized, selected, topology_of, typed, vectors


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    geometry = inputs.geometry = realized(inputs.geometry)
    keys = _keys(inputs, context)
    values = keys if inputs.values is None else _as_list(operand(inputs, "values"))
    count = len(keys.values)
    if len(values.values) != count:
        raise GraphError(f"there are {len(values.values)} values, but {count} keys", key="inputs.values")
    if len(geometry) and (points := geometry.count("point") or 0) != count:
        raise GraphError(f"there are {count} keys, but {points} points", key="inputs.keys")
    outputs.order = order = _order(_column(keys, inputs.component), inputs.descending)
    outputs.keys = as_value(np.take(keys.values, order, axis=0), 1, [keys])
    outputs.values = outputs.keys if values is keys else as_value(values.values[order], values.rank, [values])
    topology_of(geometry, "inputs.geometry")
    outputs.geometry = selected(geometry, {"point": order})


def _keys(inputs: Inputs, context: Context) -> Operand:
    geometry = inputs.geometry
    if inputs.keys is not None or not (len(geometry) or "geometry" in context.node.wires):
        return _as_list(operand(inputs, "keys"))
    if inputs.attribute not in geometry and not geometry.count("point"):
        return operand(SimpleNamespace(attribute=vectors(geometry)), "attribute")
    if geometry.domain(inputs.attribute) != "point":
        raise GraphError(f"'{inputs.attribute}' is not on the points", key="inputs.attribute")
    if geometry.is_string(inputs.attribute):
        ranks = np.unique(geometry.strings(inputs.attribute), return_inverse=True)[1]
        return operand(SimpleNamespace(attribute=typed(ranks, wp.int32)), "attribute")
    return operand(SimpleNamespace(attribute=geometry[inputs.attribute]), "attribute")


def _as_list(given: Operand) -> Operand:
    if not given.values.ndim:
        raise GraphError("expected an array", key=f"inputs.{given.name}")
    return given._replace(rank=given.rank or 1)


def _column(keys: Operand, component: int) -> Array:
    if keys.rank != 1 or len(keys.element_shape) > 1:
        raise GraphError("keys must be a list of numbers or vectors", key=f"inputs.{keys.name}")
    if not keys.element_shape:
        return keys.values
    if not 0 <= component < keys.element_shape[0]:
        raise GraphError(f"a {keys.element_shape[0]}-vector has no component {component}", key="inputs.component")
    return keys.values[:, component]


def _order(column: Array, descending: bool) -> Array:
    if descending:
        column = -column if column.dtype.kind == "f" else ~column
    if column.dtype == np.float32:  # As integers in the same order. Adding zero makes -0 into 0.
        bits = np.where(np.isnan(column), np.int32(2**31 - 1), (column + np.float32(0)).view(np.int32))
        column = bits ^ (bits >> 31 & 2**31 - 1)
    if column.dtype == np.int32:  # With its index beside it each key is unique, so NumPy's fastest sort is stable.
        return np.sort(column.astype(np.int64) << 32 | np.arange(len(column))).astype(np.int32)
    return np.argsort(column, kind="stable").astype(np.int32)
