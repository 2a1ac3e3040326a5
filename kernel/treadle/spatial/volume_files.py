"""Several named volumes in one file, each with the class by which other tools know it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from treadle.memory.api import array
from treadle.memory.host_memory import HostArray
from treadle.spatial.nanovdb import files
from treadle.spatial.nanovdb.building import label
from treadle.spatial.nanovdb.grid import Grid
from treadle.spatial.nanovdb.layout import HEADER
from treadle.spatial.openvdb import reading, writing
from treadle.spatial.volume import Volume
from treadle.types.api import uint8

_LEVEL_SET, _FOG = 1, 2
Named = Sequence[tuple[str, Volume]]
"""An empty name stands for the volume's own, or else the usual one for its class."""


def read_openvdb(content: bytes, warn: Callable[[str], None]) -> list[Volume]:
    grids = reading.read_grids(content, warn)
    return [Volume(array(data, uint8, device="cpu", copy=False), copy=False) for data in grids]


def openvdb_pieces(volumes: Named, codec: str, creator: str) -> list[bytes]:
    return writing.file_pieces([Grid(_labelled(*each)) for each in volumes], codec, creator)


def nanovdb_pieces(volumes: Named, codec: str) -> Sequence[bytes | memoryview]:
    grids = [_labelled(*each) for each in volumes]
    for index, data in enumerate(grids):
        header = data[: HEADER.itemsize].view(HEADER)
        header["grid_index"], header["grid_count"] = index, len(grids)
    return list(files.file_pieces(np.concatenate(grids), codec))


def _labelled(name: str, volume: Volume) -> HostArray:
    grid = Grid(volume.array().numpy()[: len(volume._grid.data)].copy())
    grid_class, is_vector = int(grid.header["grid_class"]), bool(grid.type.value.shape)
    if not grid_class and grid.type.value.kind == "f":
        background, least = grid.root["value"], grid.leaves["values"].min(initial=0)
        grid_class = _LEVEL_SET if least < 0 < background else _FOG if least == 0 == background else 0
    usual = "velocity" if is_vector else "distance" if grid_class == _LEVEL_SET else "density"
    label(grid.data, name or volume.get_grid_info().name or usual, grid_class)
    return grid.data
