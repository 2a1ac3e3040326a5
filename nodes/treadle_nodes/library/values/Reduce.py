"""One value from a whole array."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from treadle_nodes.library.values.operands import as_value, operand
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import Array, chosen

REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": np.sum,
    "product": np.prod,
    "mean": np.mean,
    "median": np.median,
    "deviation": np.std,
    "minimum": np.min,
    "maximum": np.max,
    "any": np.any,
    "all": np.all,
}


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    reduction, given = chosen(inputs, "operation", REDUCTIONS), operand(inputs, "values")
    count, shape = math.prod(given.values.shape[: given.rank]), given.element_shape
    if not count and inputs.operation not in ("sum", "product", "any", "all"):
        raise GraphError(f"an empty array has no {inputs.operation}", key="inputs.values")
    # NumPy is many times faster, and adds in pairs, along an axis with no gaps.
    wide = np.float64 if given.values.dtype.kind == "f" else None
    components = np.ascontiguousarray(given.values.reshape(count, math.prod(shape)).T, wide)
    with np.errstate(all="ignore"):
        result = reduction(components, axis=1).reshape(shape)
    outputs.result, outputs.count = (
        as_value(reduction(result) if inputs.operation in ("any", "all") else result, 0),
        count,
    )


def gradient(inputs: Inputs, weights: dict[str, Any], context: Context) -> dict[str, Any]:
    given = operand(inputs, "values")
    if not given.values.size:
        return {}
    values = given.values.reshape(-1, *given.element_shape).astype(np.float64)
    return {"values": (_slopes(inputs.operation, values) * weights["result"]).reshape(given.values.shape)}


def _slopes(operation: str, values: Array) -> Any:
    """How the result changes with each value along the first axis."""
    count, ones = len(values), np.ones_like(values)
    if operation in ("sum", "mean"):
        return ones if operation == "sum" else ones / count
    if operation == "deviation":
        deviation = values.std(axis=0)
        return (values - values.mean(axis=0)) / np.where(deviation == 0, np.inf, count * deviation)
    if operation == "product":  # Of all the others, with no division, since some may be zero.
        before, after = (np.cumprod(np.concatenate([ones[:1], each[:-1]]), axis=0) for each in (values, values[::-1]))
        return before * after[::-1]
    places = {"minimum": (0, 0), "maximum": (-1, -1), "median": ((count - 1) // 2, count // 2)}[operation]
    ordered = np.sort(values, axis=0)
    first, second = (values == ordered[place] for place in places)  # Ties share it.
    return (first / first.sum(axis=0).clip(1) + second / second.sum(axis=0).clip(1)) / 2
