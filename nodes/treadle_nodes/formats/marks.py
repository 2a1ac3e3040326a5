"""Telling the files that Treadle wrote from those of other tools."""

from pathlib import Path

MARK = "Written by Treadle"
PRIM_WRITES = "treadlePrimWrites"
"""The key in `customLayerData` of a layer of prim writes."""
NOTE = "treadleMadeFrom"
"""The key there of the record that a Write node keeps of its frames."""


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def begins_with_mark(path: Path) -> bool:
    return MARK.encode() in head_of(path)
