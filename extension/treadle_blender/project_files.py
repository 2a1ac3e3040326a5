"""The files that the extension makes for a .blend, which belong in the folder `treadle` beside it."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable
from itertools import chain, count
from pathlib import Path
from typing import Any

import bpy

from . import helpers

_FOLDER = "treadle"

_moved: list[tuple[Any, str, str]] = []  # While a file is being saved: each holder, its property and the old path.
_saving_as = [""]


def new_path(name: str, suffix: str, is_taken: Callable[[str], bool] = lambda path: False) -> str:
    """A path, as Blender stores it, that nothing has yet. Until the .blend is saved it is in the user's own folder."""
    folder = f"//{_FOLDER}/" if bpy.data.is_saved else f"{_unsaved_folder()}/"
    paths = (folder + each for each in _names(name, suffix))
    return next(path for path in paths if not (Path(bpy.path.abspath(path)).exists() or is_taken(path)))


def bring_beside(blend: str) -> None:
    """Before a save: the graphs that were made before the first, and volumes that no engine will make again."""
    _saving_as[0] = blend
    if not blend:  # The start-up file.
        return
    results = [each for each in bpy.data.objects if not each.library and each.is_property_set("treadle")]
    copies: dict[str, str] = {}
    for result in results:
        if Path(result.treadle.graph).parent == _unsaved_folder():
            _bring(result.treadle, "graph", Path(blend), copies)
        for volume in () if result.treadle.enabled and result.treadle.graph else helpers.volumes_of(result):
            if Path(volume.filepath).parent == Path(bpy.app.tempdir):
                _bring(volume, "filepath", Path(blend), copies)


def settle() -> None:
    """After a save. If that was of a copy, or failed, this session goes on with the files that it had."""
    for holder, name, path in _moved if bpy.data.filepath != _saving_as[0] else ():
        setattr(holder, name, path)
    _moved.clear()


def _bring(holder: Any, name: str, blend: Path, copies: dict[str, str]) -> None:
    source = Path(given := getattr(holder, name))
    if given not in copies:
        folder = blend.parent / _FOLDER
        target = next(path for each in _names(source.stem, source.suffix) if not (path := folder / each).exists())
        try:
            folder.mkdir(exist_ok=True)
            shutil.copyfile(source, target)
        except OSError as error:
            print(f"Treadle: {source} cannot be copied to {folder}: {error.strerror}", file=sys.stderr)
            return
        copies[given] = f"//{_FOLDER}/{target.name}"
    _moved.append((holder, name, given))
    setattr(holder, name, copies[given])


def _names(name: str, suffix: str) -> chain[str]:
    stem = bpy.path.clean_name(name)
    return chain([stem + suffix], (f"{stem}_{number}{suffix}" for number in count(2)))


def _unsaved_folder() -> Path:
    return Path(bpy.utils.extension_path_user(__package__, path="unsaved"))
