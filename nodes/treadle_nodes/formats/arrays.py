"""Plain arrays as .npy, .npz and .png."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from types import SimpleNamespace
from typing import IO

import numpy as np

from treadle_nodes.formats.geometry import Array, Unfit, as_bytes
from treadle_nodes.formats.marks import MARK


def write_npy(file: IO[bytes], values: Array) -> None:
    # Given a real file, NumPy writes through C and loses the reason for a failure, such as a full disk.
    np.lib.format.write_array(SimpleNamespace(write=file.write), values, allow_pickle=False)


def write_npz(file: IO[bytes], arrays: Mapping[str, Array]) -> None:
    """As `numpy.savez`, for which `file` and `allow_pickle` cannot be the names of arrays."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = MARK.encode()
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_npy(member, values)


def write_png(file: IO[bytes], pixels: Array) -> None:
    """Rows from the top, of grey, grey and alpha, RGB or RGBA."""
    from PIL import Image, PngImagePlugin

    if not (pixels.ndim == 2 or (pixels.ndim == 3 and 2 <= pixels.shape[2] <= 4)) or not pixels.size:
        raise Unfit(f"a .png needs a 2-D array of numbers or of 2- to 4-vectors, not an array of shape {pixels.shape}")
    is_deep_grey = pixels.dtype == np.uint16 and pixels.ndim == 2
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Comment", MARK)
    Image.fromarray(pixels if is_deep_grey else as_bytes(pixels)).save(file, format="PNG", pnginfo=notes)
