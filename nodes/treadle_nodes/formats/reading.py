"""Reading geometry from a file in any format."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from pathlib import Path

from treadle_nodes.formats.geometry import Geometry, Unfit, file_errors
from treadle_nodes.formats.obj import read_obj
from treadle_nodes.formats.ply import read_ply
from treadle_nodes.formats.stl import read_stl

_PARSERS = {".obj": read_obj, ".ply": read_ply, ".stl": read_stl}
_USD_SUFFIXES = (".usd", ".usda", ".usdc", ".usdz")
_LFS_POINTER = b"version https://git-lfs"


def read_geometry(
    path: Path,
    *,
    frame: Callable[[], float | None] = lambda: None,
    prim_path: str = "",
    watch: Callable[[Path], object] = lambda file: None,
) -> Geometry:
    """Read an OBJ, PLY, STL or USD file, or raise `FileError`.

    `frame` is called only if the answer can matter. `watch` is told of every other file that a USD stage uses or lacks.
    """
    suffix = path.suffix.lower()
    with file_errors("read", path):
        if suffix not in (*_PARSERS, *_USD_SUFFIXES):
            raise Unfit(f"the extension must be one of {', '.join((*_PARSERS, *_USD_SUFFIXES))}")
        _check_has_content(path)
        if suffix in _PARSERS:
            return _PARSERS[suffix](path.read_bytes())
        from treadle_nodes.formats.usd_read import read_usd  # USD takes a good part of a second to import

        return read_usd(path.absolute(), frame, prim_path, watch)


def side_files(path: Path) -> list[Path]:
    """The other files that reading this one depends on. Only USD has any: an OBJ's materials are not read."""
    if path.suffix.lower() not in _USD_SUFFIXES or not os.path.isfile(path):
        return []
    from treadle_nodes.formats.usd_stages import stage_files

    return stage_files(path.parent.resolve() / path.name)


def side_files_like(target: Path) -> Callable[[Path], list[Path]] | None:
    """`side_files`, if this file could be one of them."""
    return side_files if Path(os.path.realpath(target)).suffix.lower() in _USD_SUFFIXES else None


def _check_has_content(path: Path) -> None:
    if "\0" in str(path):
        raise Unfit("its name holds a null character")
    if not stat.S_ISREG(path.stat().st_mode):  # a pipe or a device might never end
        raise Unfit("it is a folder" if path.is_dir() else "it is not a regular file")
    with path.open("rb") as file:
        start = file.read(len(_LFS_POINTER))
    if not start:
        raise Unfit("the file is empty")
    if start == _LFS_POINTER:
        raise Unfit("it is a Git LFS pointer; fetch the real file with 'git lfs pull'")
