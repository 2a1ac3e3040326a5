"""Write a volume as a NanoVDB file."""

import numpy as np

import treadle as wp
from treadle_nodes.formats.geometry import file_errors
from treadle_nodes.formats.staging import staged
from treadle_nodes.library.attributes import typed
from treadle_nodes.library.files import file_to_write
from treadle_ogn import Context, Inputs, Outputs

# In a grid's header: its checksum, where all ones means none, and its number with the file's count of grids.
_CHECKSUM, _NUMBERING = slice(8, 16), slice(24, 32)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    file = file_to_write(context, inputs.path, ".nvdb")
    with file_errors("write", file), staged(file) as draft:
        _alone(inputs.volume).save_to_nvdb(draft, inputs.compression)
    outputs.file = str(file)


def _alone(volume: wp.Volume) -> wp.Volume:
    """A grid without the others of the file that it came from."""
    info = volume.get_grid_info()
    if info.grid_count == 1:
        return volume
    data = volume.array().numpy()[: info.size_in_bytes].copy()
    data[_CHECKSUM], data[_NUMBERING] = 255, np.array([0, 1], "<u4").view(np.uint8)
    return wp.Volume(typed(data, wp.uint8), copy=False)
