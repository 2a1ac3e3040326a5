"""Plain arrays as .npy and .npz."""

from __future__ import annotations

import json
import zipfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import IO

import numpy as np

from treadle_nodes.formats.columns import port_name
from treadle_nodes.formats.errors import Unfit
from treadle_nodes.formats.file_format import Source, Target
from treadle_nodes.formats.marks import MARK
from treadle_nodes.formats.values import as_numpy
from treadle_ogn import Bundle
from treadle_ogn.geometry.arrays import Array
from treadle_ogn.toolkit import flatten


def write_array(file: IO[bytes], values: Array) -> None:
    # Given a real file, NumPy writes through C and loses the reason for a failure, such as a full disk.
    np.lib.format.write_array(SimpleNamespace(write=file.write), values, allow_pickle=False)


def read_npy(source: Source) -> Array:
    try:  # Mapping the file checks its header against its size before any memory is set aside.
        values = np.lib.format.open_memmap(source.path, "r")
    except OSError:
        raise
    except Exception as error:  # The header is Python text, which can be wrong in many ways.
        raise Unfit(f"it is not a whole .npy file of numbers ({error})") from None
    if values.dtype.kind not in "biufc" or values.real.itemsize > 8:
        raise Unfit(f"it holds {values.dtype}, not numbers of up to 64 bits")
    return values


def write_npy(target: Target, value: object) -> None:
    with target.path.open("wb") as file:
        write_array(file, as_numpy(value))


def write_npz(target: Target, value: object) -> None:
    """As `numpy.savez`, for which `file` and `allow_pickle` cannot be the names of arrays."""
    arrays = _named_arrays(value) if isinstance(value, Bundle) else {"value": as_numpy(value)}
    with zipfile.ZipFile(target.path, "w") as archive:
        archive.comment = target.mark.encode()
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_array(member, values)


def _named_arrays(geometry: Bundle) -> dict[str, Array]:
    layout, arrays = flatten(geometry)
    if geometry.instances or geometry.volumes:
        return arrays | {port_name("layout", arrays): np.array(json.dumps(layout))}
    return arrays | {name: geometry.strings(name).astype(str) for name in filter(geometry.is_string, geometry)}


def is_our_npz(path: Path) -> bool:
    with suppress(zipfile.BadZipFile, NotImplementedError), zipfile.ZipFile(path) as archive:
        return archive.comment == MARK.encode()
    return False
