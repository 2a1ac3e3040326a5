"""Pass on one of several inputs."""

from typing import Any

import numpy as np

from treadle_nodes.library.values.elementwise import Formula, prepare
from treadle_nodes.library.values.operands import common_type, operand, outline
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
        outputs.value = _each_element(inputs, numbers, context)
    elif (value := getattr(inputs, f"input{numbers:.0f}")) is not None:
        outputs.value = value
    else:
        raise GraphError("this input has no value", hint="wire it", key=f"inputs.input{numbers:.0f}")


def _each_element(inputs: Inputs, picked: Any, context: Context) -> Any:
    # The result's type must not depend on which inputs the index happens to pick.
    numbers = [n for n in range(CHOICES) if getattr(inputs, f"input{n}") is not None or (picked == n).any()] or [0]
    index, choices = outline(inputs, "index"), [outline(inputs, f"input{number}") for number in numbers]
    work = common_type([index._replace(values=np.zeros(0, bool)), *choices])
    if work.kind == "b" and any(each.values.dtype.kind != "b" for each in choices):
        work = np.dtype(np.int32)
    tests = "".join(f"input{number} if wp.float64(index) < wp.float64({number + 1}) else " for number in numbers[:-1])
    formula = Formula(f"{tests}input{numbers[-1]}", own_types=("index",))
    return prepare(formula, [index, *choices], work).run(inputs, context)
