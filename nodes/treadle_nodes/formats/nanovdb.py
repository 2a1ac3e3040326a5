"""Volumes as NanoVDB files."""

from __future__ import annotations

import numpy as np

import treadle as wp
from treadle_nodes.formats.errors import Unfit
from treadle_nodes.formats.file_format import Source, Target
from treadle_nodes.formats.values import describe

# In a grid's header: its checksum, where all ones means none, and its number with the file's count of grids.
_CHECKSUM, _NUMBERING = slice(8, 16), slice(24, 32)


def read_nvdb(source: Source) -> list[wp.Volume]:
    try:
        grids = [wp.Volume.load_from_nvdb(source.path, "cpu")]
        while (following := grids[-1].load_next_grid()) is not None:
            grids.append(following)
    except wp.GeometryError as error:
        raise Unfit(str(error)) from None
    return grids


def write_nvdb(target: Target, volume: object) -> None:
    if not isinstance(volume, wp.Volume):
        raise Unfit(f"a .nvdb holds a volume, not {describe(volume)}")
    alone(volume).save_to_nvdb(target.path, target.compression)


def alone(volume: wp.Volume) -> wp.Volume:
    """A grid without the others of the file that it came from."""
    info = volume.get_grid_info()
    if info.grid_count == 1:
        return volume
    data = volume.array().numpy()[: info.size_in_bytes].copy()
    data[_CHECKSUM], data[_NUMBERING] = 255, np.array([0, 1], "<u4").view(np.uint8)
    return wp.Volume(wp.array(data, wp.uint8, device="cpu", copy=False), copy=False)
