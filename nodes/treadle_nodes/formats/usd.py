"""USD as a format. Its library takes a good part of a second to import, so that waits until it is needed."""

from __future__ import annotations

from pathlib import Path

from treadle_nodes.formats.file_format import Animation, Source, Target
from treadle_nodes.formats.marks import MARK, NOTE, PRIM_WRITES, head_of
from treadle_ogn import Bundle

LAYER_SUFFIXES, PACKAGE_SUFFIX = (".usdc", ".usda", ".usd"), ".usdz"
SUFFIXES = (*sorted(LAYER_SUFFIXES), PACKAGE_SUFFIX)

# Release 0.1 left no mark, but no other tool writes a stage of just this form.
_PLAIN_STAGE = {
    "keys": [
        *("defaultPrim", "endTimeCode", "framesPerSecond", "metersPerUnit"),
        *("startTimeCode", "timeCodesPerSecond", "upAxis"),
    ],
    "prims": ["Geometry"],
    "custom": {},
}


def read(source: Source) -> Bundle:
    from treadle_nodes.formats.usd_read import read_usd

    return read_usd(source)


def animate(target: Target) -> Animation:
    from treadle_nodes.formats.usd_write import UsdWriter

    return UsdWriter(target)


def side_files(path: Path) -> list[Path]:
    from treadle_nodes.formats.usd_stages import stage_files

    return stage_files(path.parent.resolve() / path.name)


def is_ours(path: Path) -> bool:
    if (head := head_of(path)).startswith(b"#usda") and MARK.encode() in head:
        return True
    from treadle_nodes.formats.usd_trial import outline_of

    outline = outline_of(path)
    custom = outline.get("custom", {})
    return custom.get("creator") == MARK or PRIM_WRITES in custom or outline == _PLAIN_STAGE


def note_of(path: Path) -> str:
    if head_of(path).startswith(b"#usda"):
        from treadle_nodes.formats.usd_written import custom_data_of

        return str(custom_data_of(path).get(NOTE, ""))
    from treadle_nodes.formats.usd_trial import outline_of

    return str(outline_of(path).get("custom", {}).get(NOTE, ""))
