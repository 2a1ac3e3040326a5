"""One picture of every variant of a wedge."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from treadle_nodes.formats import save

_TILE_WIDTH, _SMALLEST_TILE, _SHEET_WIDTH = 400, 96, 4800
_MOST_IN_ROW, _GAP = 8, 8
_PAPER, _BLANK, _INK, _ALARM = (24, 25, 28), (44, 46, 52), (225, 227, 232), (255, 130, 120)


@dataclass(frozen=True)
class Tile:
    caption: list[str]
    picture: Path | None
    note: str = ""
    """Shown where there is no picture."""
    failed: bool = False


def write_contact_sheet(path: Path, tiles: Sequence[Tile], row_length: int) -> None:
    """Rows of `row_length` tiles, where that gives a sensible shape."""
    count = len(tiles)
    columns = row_length if 1 < row_length <= _MOST_IN_ROW and count <= 100 else math.ceil(math.sqrt(count))
    width = min(max(_SHEET_WIDTH // columns, _SMALLEST_TILE), _TILE_WIDTH)
    height, type_size = width * 3 // 4, max(width // 26, 9)
    font, line = ImageFont.load_default(type_size), type_size * 4 // 3
    step_x, step_y = width + _GAP, height + line * max(len(tile.caption) for tile in tiles) + 2 * _GAP
    sheet = Image.new("RGB", (columns * step_x + _GAP, math.ceil(count / columns) * step_y + _GAP), _PAPER)
    letters = int(1.8 * width / type_size)
    for index, tile in enumerate(tiles):
        cell = Image.new("RGB", (width, step_y - _GAP), _PAPER)  # It also clips long text.
        cell.paste(_BLANK, (0, 0, width, height))
        pen = ImageDraw.Draw(cell)
        if picture := _open(tile.picture):
            scaled = ImageOps.contain(picture, (width, height), Image.Resampling.LANCZOS)
            cell.paste(scaled, ((width - scaled.width) // 2, (height - scaled.height) // 2), scaled)
        else:
            note = textwrap.fill(tile.note, letters - 2, max_lines=height // line - 2)
            pen.text((_GAP, _GAP), note, _ALARM if tile.failed else _INK, font)
        for row, text in enumerate(tile.caption):
            pen.text((0, height + _GAP // 2 + row * line), " ".join(text.split())[:200], _INK, font)
        sheet.paste(cell, (_GAP + index % columns * step_x, _GAP + index // columns * step_y))
    save(path, np.asarray(sheet))


def _open(path: Path | None) -> Image.Image | None:
    if path is None:
        return None
    try:
        with Image.open(path) as image:
            is_deep_grey = image.mode.startswith("I")
            return (Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if is_deep_grey else image).convert(
                "RGBA"
            )
    except (OSError, Image.DecompressionBombError):
        return None
