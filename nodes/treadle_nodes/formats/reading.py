"""Reading a file in any format."""

from __future__ import annotations

import os
import stat
from pathlib import Path
from typing import Any

from treadle_nodes.formats.errors import Unfit, file_errors, geometry_errors
from treadle_nodes.formats.file_format import Source
from treadle_nodes.formats.registry import format_for
from treadle_ogn import Bundle

_LFS_POINTER = b"version https://git-lfs"


def load(path: str | os.PathLike[str], *, frame: float | None = None, prim_path: str = "") -> Bundle:
    """The geometry in a file, or a `FileError`. `frame` and `prim_path` matter only to formats such as USD."""
    geometry: Bundle = read_file(Source(Path(path), frame=lambda: frame, prim_path=prim_path), "geometry")
    return geometry


def read_file(source: Source, kind: str) -> Any:
    """What a file holds, by the reader that its extension names, or a `FileError`."""
    with file_errors("read", source.path):
        found = format_for(source.path, "read", kind)
        assert found.read
        check_has_content(source.path)
        with geometry_errors():
            value = found.read(source)
        if kind == "geometry" and not isinstance(value, Bundle):
            raise Unfit(f"the reader of {found.name} gave a {type(value).__name__}, not a Bundle")
        return value


def check_has_content(path: Path) -> None:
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
