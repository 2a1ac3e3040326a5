"""A volume in another place. Its voxels stay as they are, and only the map from them to the world changes."""

from collections.abc import Callable

import numpy as np

from treadle.memory.api import array
from treadle.memory.host_memory import HostArray
from treadle.spatial.nanovdb.building import NO_CHECKSUM, set_transform
from treadle.spatial.nanovdb.grid import Grid, set_bits
from treadle.spatial.volume import Volume
from treadle.types.api import uint8

_HAS_STATISTICS = 4 | 8 | 16
"""A header's flags for least and greatest values, means and deviations."""


def moved_volume(volume: Volume, matrix: HostArray, change: Callable[[HostArray], HostArray] | None = None) -> Volume:
    """A copy under a 4 x 4 matrix for column vectors. `change` takes a list of values to what they become."""
    grid = Grid(volume._grid.data.copy())
    header, linear = grid.data[: grid.header.itemsize].view(grid.header.dtype), matrix[:3, :3]
    old = header["double"][0].copy()
    set_transform(header, grid.root["box"], linear @ old["matrix"], linear @ old["translation"] + matrix[:3, 3])
    header["voxel_size"] = np.linalg.norm(linear @ old["matrix"], axis=0)
    header["checksum"], header["grid_index"], header["grid_count"] = NO_CHECKSUM, 0, 1
    if change:
        header["flags"] &= ~np.uint32(_HAS_STATISTICS)
        root = grid.data[grid.root_at :][: grid.type.root.itemsize].view(grid.type.root)
        for values in (root["value"], grid.tiles["value"], grid.leaves["values"]):
            values[...] = change(values.reshape(-1, *grid.type.value.shape)).reshape(values.shape)
        for nodes in (grid.uppers, grid.lowers):
            values, is_value = nodes["slots"]["value"], ~set_bits(nodes["children"])
            values[is_value] = change(values[is_value])
    return Volume(array(grid.data, uint8, device=volume.device), copy=False)
