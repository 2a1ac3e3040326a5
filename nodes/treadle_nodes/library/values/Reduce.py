"""One value from a whole array."""

import math

import numpy as np

from treadle_nodes.library.attributes import chosen
from treadle_nodes.library.operands import as_value, operand
from treadle_ogn import Context, GraphError, Inputs, Outputs

REDUCTIONS = {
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
    outputs.result, outputs.count = as_value(reduction(result) if reduction in (np.any, np.all) else result, 0), count
