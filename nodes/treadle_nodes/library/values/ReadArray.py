"""Read a NumPy .npy file."""

from pathlib import Path

import numpy as np

from treadle_nodes.formats.geometry import Array, Unfit, file_errors
from treadle_nodes.library.attributes import chosen
from treadle_nodes.library.files import file_to_read
from treadle_nodes.library.operands import as_value
from treadle_ogn import Context, Inputs, Outputs

TYPES = {"file": None, "float": np.float32, "double": np.float64, "int": np.int32}


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    file = file_to_read(context, inputs.path)
    with file_errors("read", file):
        values = _numbers(file)
        is_complex = values.dtype.kind == "c"
        values = np.stack([values.real, values.imag], axis=-1) if is_complex else values
        values = _converted(values, chosen(inputs, "type", TYPES) or values.dtype.newbyteorder("="))
    rank = values.ndim - (is_complex or (inputs.vectors and values.ndim > 1 and 2 <= values.shape[-1] <= 4))
    outputs.values, outputs.shape = as_value(values, rank), values.shape[:rank]
    outputs.count = len(values) if rank else 1


def _numbers(file: Path) -> Array:
    try:  # Mapping the file checks its header against its size before any memory is set aside.
        values = np.lib.format.open_memmap(file, "r")
    except OSError:
        raise
    except Exception as error:  # The header is Python text, which can be wrong in many ways.
        raise Unfit(f"it is not a whole .npy file of numbers ({error})") from None
    if values.dtype.kind not in "biufc" or values.real.itemsize > 8:
        raise Unfit(f"it holds {values.dtype}, not numbers of up to 64 bits")
    return values


def _converted(values: Array, dtype: np.dtype) -> Array:
    """Always a copy, since the file may change."""
    if dtype is np.int32 and values.size and not -(2**31) - 1 < values.min().item() <= values.max().item() < 2**31:
        raise Unfit("it holds numbers that do not fit an int")
    with np.errstate(over="ignore"):
        return np.array(values, dtype, order="C")
