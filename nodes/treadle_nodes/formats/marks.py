"""Telling the files that Treadle wrote from those of other tools."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path

from treadle_nodes.formats.staging import was_written_here

MARK = "Written by Treadle"
PRIM_WRITES = "treadlePrimWrites"
"""The key in `customLayerData` of a layer of prim writes."""

_HEAD = 512
_USD_SUFFIXES = (".usd", ".usda", ".usdc")
# Release 0.1 left no mark, but no other tool begins an OBJ file so, or writes a stage of just this form.
_PLAIN_OBJ = re.compile(rb"# Vertices: \d+\r?\n# Faces: \d+\r?\n(v |$)")
_PLAIN_STAGE = {
    "keys": [
        *("defaultPrim", "endTimeCode", "framesPerSecond", "metersPerUnit"),
        *("startTimeCode", "timeCodesPerSecond", "upAxis"),
    ],
    "prims": ["Geometry"],
    "custom": {},
}
# These have no room for a mark, so any file of the format may be ours.
_UNMARKED = {".npy": b"\x93NUMPY", ".nvdb": b"NanoVDB"}


def is_ours(path: Path) -> bool:
    """Whether replacing this file loses nothing that another tool or a person made, as far as can be told."""
    suffix = path.suffix.lower()
    try:
        if was_written_here(path):
            return True
        with path.open("rb") as file:
            head = file.read(_HEAD)
        if not head or suffix in _UNMARKED:
            return not head or head.startswith(_UNMARKED[suffix])
        if suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                return archive.comment == MARK.encode()
    except (OSError, zipfile.BadZipFile, ValueError, NotImplementedError):
        return False
    if suffix in _USD_SUFFIXES and not (head.startswith(b"#usda") and MARK.encode() in head):
        return _is_our_layer(path)
    return MARK.encode() in head or (suffix == ".obj" and bool(_PLAIN_OBJ.match(head)))


def _is_our_layer(path: Path) -> bool:
    from treadle_nodes.formats.usd_trial import outline_of

    outline = outline_of(path)
    custom = outline.get("custom", {})
    return custom.get("creator") == MARK or PRIM_WRITES in custom or outline == _PLAIN_STAGE
