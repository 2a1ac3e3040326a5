"""Read a file that holds one array."""

from typing import Any

import numpy as np

from treadle_nodes.formats import read_file
from treadle_nodes.formats.errors import Unfit, file_errors
from treadle_nodes.library.files import source_for
from treadle_nodes.library.values.operands import as_value
from treadle_ogn import Context, Inputs, Outputs
from treadle_ogn.toolkit import Array, chosen

TYPES: dict[str, Any] = {"file": None, "float": np.float32, "double": np.float64, "int": np.int32}


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    source = source_for(context, inputs.path)
    values = np.asarray(read_file(source, "array"))
    with file_errors("read", source.path):
        is_complex = values.dtype.kind == "c"
        values = np.stack([values.real, values.imag], axis=-1) if is_complex else values
        values = _converted(values, chosen(inputs, "type", TYPES) or values.dtype.newbyteorder("="))
    rank = values.ndim - (is_complex or (inputs.vectors and values.ndim > 1 and 2 <= values.shape[-1] <= 4))
    outputs.values, outputs.shape = as_value(values, rank), values.shape[:rank]
    outputs.count = len(values) if rank else 1


def _converted(values: Array, dtype: Any) -> Array:
    """Always a copy, since the file may change."""
    if dtype is np.int32 and values.size and not -(2**31) - 1 < values.min().item() <= values.max().item() < 2**31:
        raise Unfit("it holds numbers that do not fit an int")
    with np.errstate(over="ignore"):
        return np.array(values, dtype, order="C")
