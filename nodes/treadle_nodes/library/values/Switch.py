"""Pass on one of several inputs."""

from typing import Any

import numpy as np

from treadle_nodes.library.operands import Operand, aligned, as_value, common_type, gathered, operand
from treadle_ogn import Context, GraphError, Inputs, Outputs

CHOICES = 4


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    index = operand(inputs, "index")
    if index.element_shape:
        raise GraphError("an index is a number or a bool, not a vector", key="inputs.index")
    numbers = np.floor(index.values, dtype=np.float64)
    if (outside := numbers[~((numbers >= 0) & (numbers < CHOICES))]).size:
        raise GraphError(f"there is no input {outside[0]:g}", hint=f"use 0 to {CHOICES - 1}", key="inputs.index")
    if index.rank:
        outputs.value = _each_element(inputs, index._replace(values=numbers.astype(np.uint8)))
    elif (value := getattr(inputs, f"input{numbers:.0f}")) is not None:
        outputs.value = value
    else:
        raise GraphError("this input has no value", hint="wire it", key=f"inputs.input{numbers:.0f}")


def _each_element(inputs: Inputs, index: Operand) -> Any:
    # The result's type must not depend on which inputs the index happens to pick.
    numbers = [n for n in range(CHOICES) if getattr(inputs, f"input{n}") is not None or (index.values == n).any()] or [
        0
    ]
    choices = [operand(inputs, f"input{number}") for number in numbers]
    dtype = common_type([index._replace(values=np.zeros(0, bool)), *choices])
    if dtype.kind == "b" and any(each.values.dtype.kind != "b" for each in choices):
        dtype = np.dtype(np.int32)
    (_, *values), rank = aligned([index, *choices], dtype)
    picks = index.values.reshape(index.values.shape + (1,) * max(len(each.element_shape) for each in choices))
    result = np.select([picks == number for number in numbers], values, dtype.type(0))
    return as_value(result, rank, choices)


def gradient(inputs: Inputs, weights: dict[str, Any], context: Context) -> dict[str, Any]:
    index, weight = operand(inputs, "index"), weights["value"]
    numbers = np.floor(index.values, dtype=np.float64)
    if not index.rank:
        return {f"input{numbers:.0f}": weight}
    picks, gradients = numbers.reshape(numbers.shape + (1,) * (weight.ndim - index.rank)), {}
    known = [number for number in range(CHOICES) if getattr(inputs, f"input{number}") is not None]
    choices = [operand(inputs, f"input{number}") for number in known]
    for number, each, spread in zip(known, choices, aligned(choices, np.dtype(np.float64))[0], strict=True):
        gradients[each.name] = gathered(np.where(picks == number, weight, 0.0), each, spread)
    return gradients
